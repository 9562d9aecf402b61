"""`foothill info`."""

import pytest
from commands import command, command_json

import foothill
from foothill.acl import toolkit
from foothill.cli import abilities
from foothill.npu.device import build

WITH_THE_DEVICE = {"npu_device", "triton_on_npu"}


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def lacking(advice):
    """What cannot be done, apart from the GPU. Each must give the advice, in both forms."""
    needs = command_json("info")["needs"]
    del needs["gpu_back_end"]
    text = command("info")
    for name, found in needs.items():
        assert f"{'no ' if found else 'yes'}  {abilities.TITLES[name]}\n" in text
        assert not found or (advice in " ".join(found) and advice in text)
    return {name for name, found in needs.items() if found}


def test_the_facts():
    facts = command_json("info")
    assert facts["isa"] in facts["supported_isas"]
    assert facts["threads"] == foothill.get_num_threads()
    assert facts["products"]["950"]["normf"] == "not listed"
    text = command("info")
    assert all(facts[key] in text for key in ("isa", "triton", "compiler", "python_library"))
    assert "Atlas A2" in text


@pytest.mark.parametrize(
    ("package", "version", "advice", "lost"),
    [
        ("triton", "3.6.0+git1", "", set()),
        ("triton", None, "pip install triton==3.6.0", {"triton_on_npu"}),
        ("triton", "3.7.0", "in place of 3.7.0", {"triton_on_npu"}),
        ("torch", None, "pip install 'foothill[torch]'", {"torch_npu_calls", *WITH_THE_DEVICE}),
        ("torch", "2.6.0+cpu", "install 2.7.1", {"torch_npu_calls", *WITH_THE_DEVICE}),
    ],
)
def test_packages(package, version, advice, lost, monkeypatch):
    installed = {"torch": "2.7.1", "triton": "3.6.0", package: version}
    monkeypatch.setattr(abilities, "version_of", installed.get)
    assert lacking(advice) == lost


@pytest.mark.parametrize(
    ("triton", "gpus", "lacks"),
    [("3.7.0", ["H100"], []), ("3.3.1", ["H100"], ["Triton"]), (None, [], ["Triton", "GPU"])],
)
def test_the_gpu_back_end(triton, gpus, lacks, monkeypatch):
    monkeypatch.setattr(abilities, "version_of", {"torch": "2.7.1", "triton": triton}.get)
    for word, need in zip(lacks, abilities.needs(gpus)["gpu_back_end"], strict=True):
        assert word in need


@pytest.fixture
def tested_triton(monkeypatch):
    monkeypatch.setattr(abilities, "version_of", {"torch": "2.7.1", "triton": "3.6.0"}.get)


@pytest.mark.usefixtures("tested_triton")
def test_compilers(monkeypatch):
    monkeypatch.setenv("CXX", "sh -c 'exec c++ \"$@\" -std=c++17' sh")
    assert lacking("install g++ 10 or later") == WITH_THE_DEVICE
    monkeypatch.setenv("CXX", "absent++")
    assert lacking("install g++") == {"c_programs", *WITH_THE_DEVICE}
    monkeypatch.setattr(build, "is_compiled", lambda: True)
    assert lacking("there is no absent++") == {"c_programs"}


@pytest.mark.usefixtures("tested_triton")
def test_a_python_with_no_shared_library(monkeypatch):
    monkeypatch.setattr(toolkit, "python_library", lambda: None)
    assert lacking("--enable-shared") == {"c_programs"}


@pytest.mark.usefixtures("tested_triton")
def test_a_cache_that_the_device_would_refuse(tmp_path):
    (cache := tmp_path / "foothill/npu").mkdir(parents=True)
    cache.chmod(0o777)
    assert lacking("another user can write") == WITH_THE_DEVICE


def test_the_version():
    assert command("--version") == f"foothill {foothill.__version__}\n"

"""The `foothill npu` command, its options, npu-smi and the cache."""

import os
import shutil
import signal
import stat
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from commands import command_fails
from launching import foothill_npu, run
from support import refused

from foothill.npu.device import activation, build, options, smi


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("", "no command"),
        ("--product 350 true", "--product is '350'; on the npu device it must be a2, a3, 950 or"),
        ("--devices 0 true", "--devices is '0'; it must be a whole number from 1 to 64"),
        ("--devices many true", "--devices is 'many'"),
        ("--memory -1G true", "--memory is '-1G'; it must be a size"),
        ("--memory 999999999T true", "--memory is '999999999T'"),
        ("--limits loud true", "refuse, warn or off"),
        ("--gpus 2 true", "npu has no option --gpus"),
    ],
)
def test_a_wrong_option(arguments, words):
    command_fails(f"npu {arguments}", words)


@pytest.mark.parametrize(
    ("given", "size"), [("64G", 2**36), ("1.5 GiB", 3 * 2**29), ("512mb", 2**29), (4096, 4096)]
)
def test_sizes(given, size):
    assert options.read({"memory": given}).memory == size


@pytest.mark.parametrize(("listed", "count"), [("5,1", 2), ("", 0), ("-1", 0), ("0,8,1", 1)])
def test_visible_devices(listed, count, monkeypatch):
    monkeypatch.setenv("ASCEND_RT_VISIBLE_DEVICES", listed)
    assert options.visible_count(8) == count
    monkeypatch.setenv("ASCEND_RT_VISIBLE_DEVICES", "all")
    command_fails("npu true", "ASCEND_RT_VISIBLE_DEVICES is 'all'")


def test_a_visible_device_that_does_not_exist_is_named(monkeypatch, capsys):
    monkeypatch.setenv("ASCEND_RT_VISIBLE_DEVICES", "7,8")
    assert options.visible_count(8) == options.visible_count(8) == 1
    assert capsys.readouterr().err.count("no device 8, which leaves 1 of 8 visible") == 1
    monkeypatch.setenv("ASCEND_RT_VISIBLE_DEVICES", "8,9")
    command_fails("npu true", "leaves none", "--devices")
    assert options.visible_count(16) == 2


def test_the_command_keeps_its_options_status_and_signals():
    script = 'echo "$@" "$FOOTHILL_PRODUCT"; npu-smi info; exit 7'
    done = foothill_npu("--devices", 3, "sh", "-c", script, "sh", "--devices", "--help", status=7)
    assert done.stdout.startswith("--devices --help \n")
    assert done.stdout.count("910B") == 3
    foothill_npu("sh", "-c", "kill -PIPE $$", status=-signal.SIGPIPE)
    assert "cannot run absent" in foothill_npu("absent", status=2).stderr
    assert "try `foothill npu python train.py`" in foothill_npu("train.py", status=2).stderr


def test_ascend_s_home_is_set_unless_the_user_has_set_it(monkeypatch):
    monkeypatch.delenv("ASCEND_HOME_PATH", raising=False)
    assert os.path.isdir(activation.variables({})["ASCEND_HOME_PATH"])
    monkeypatch.setenv("ASCEND_HOME_PATH", "/opt/mine")
    assert activation.variables({})["ASCEND_HOME_PATH"] == "/opt/mine"


def test_npu_smi(monkeypatch):
    monkeypatch.setenv("FOOTHILL_PRODUCT", "inference")
    assert smi.answer(["info", "-l"])[0].endswith("Total Count : 8")
    assert len(smi.answer(["info", "-m"])) == 9
    assert smi.answer(["info", "-t", "board", "-i", "7"])[-1].endswith("Chip Name : 310P3")
    with refused("it answers `npu-smi info`"):
        smi.answer(["set"])


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache, and a quick compiler that counts its runs in `runs`, and waits for `hold`."""
    (compiler := tmp_path / "c++").write_text(
        f"""#!/bin/sh
        while [ "$1" != -o ]; do shift; done
        echo half > "$2"
        echo run >> {tmp_path}/runs
        while [ -e {tmp_path}/hold ]; do sleep 0.05; done
        echo whole >> "$2"
        """
    )
    compiler.chmod(0o700)
    monkeypatch.setenv("CXX", str(compiler))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "foothill/npu"


def test_eight_ranks_compile_once(cache, tmp_path, capsys):
    """Each opens the lock for itself, so threads contend for it as processes do."""
    mask = os.umask(0)
    try:
        with ThreadPoolExecutor(8) as pool:
            found = list(pool.map(lambda _: activation.variables({}), range(8)))
    finally:
        os.umask(mask)
    assert found == found[:1] * 8
    assert (tmp_path / "runs").read_text() == "run\n"
    (line,) = capsys.readouterr().err.splitlines()
    assert "compiling the npu device" in line
    for path in [cache.parent, *cache.parent.rglob("*")]:
        assert path.is_symlink() or not path.stat().st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def test_a_killed_build_leaves_a_sound_cache(cache, tmp_path):
    (tmp_path / "hold").touch()
    command = [sys.executable, "-m", "foothill", "npu", "true"]
    with subprocess.Popen(command, start_new_session=True) as builder:
        while not (tmp_path / "runs").exists():
            assert builder.poll() is None
            time.sleep(0.05)
        os.killpg(builder.pid, signal.SIGKILL)
    (tmp_path / "hold").unlink()
    library = build.library()
    assert library.read_bytes().startswith(b"half\nwhole\n")
    assert {path.name for path in cache.iterdir()} == {"lock", library.name}


def test_a_damaged_cache_is_mended(cache, capsys):
    sound = (library := build.library()).read_bytes()
    library.write_bytes(sound[:7])
    assert build.library().read_bytes() == sound
    assert "the cached one is damaged" in capsys.readouterr().err


def test_a_python_finds_the_device_after_the_cache_is_deleted(cache):
    environment = activation.variables({})
    shutil.rmtree(cache)
    program = "from importlib import metadata; print(*metadata.entry_points(name='torch_npu'))"
    assert "torch.backends" in run(sys.executable, "-c", program, **environment).stdout
    assert run(sys.executable, "-c", program).stdout == "\n"


@pytest.mark.parametrize("name", ["torchair", "sgl_kernel_npu"])
def test_the_packages_for_serving_come_only_with_the_device(name, tmp_path):
    (tmp_path / f"{name}.py").touch()
    program = f"from importlib.util import find_spec; print(find_spec('{name}').origin)"
    environment = activation.variables({}) | {"PYTHONPATH": tmp_path}
    assert "foothill/npu/site" in run(sys.executable, "-c", program, **environment).stdout
    assert str(tmp_path) in run(sys.executable, "-c", program, PYTHONPATH=tmp_path).stdout


def test_a_python_without_foothill_stops():
    environment = activation.variables({})
    done = run(sys.executable, "-S", "-c", "import torch_npu", status=1, **environment)
    assert "cannot import foothill" in done.stderr


def test_a_cache_that_cannot_be_used(cache, tmp_path, monkeypatch):
    cache.mkdir(parents=True)
    cache.chmod(0o777)
    command_fails("npu true", "another user can write", "XDG_CACHE_HOME")
    # Root could write to a folder that is merely read-only.
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "c++"))
    command_fails("npu true", "cannot write", "set XDG_CACHE_HOME")


def test_a_compiler_that_is_missing_or_fails(cache, monkeypatch):
    monkeypatch.setenv("CXX", "absent++")
    command_fails("npu true", "there is no absent++", "install g++")
    monkeypatch.setenv("CXX", "sh -c 'echo too old >&2; exit 1'")
    with refused("could not compile", "C++20"):
        build.library()
    (log,) = cache.glob("*.log")
    assert log.read_text().endswith("too old\n")
    monkeypatch.setenv("FOOTHILL_NPU_CXXFLAGS", "-fabsent")
    with refused("could not compile", "check FOOTHILL_NPU_CXXFLAGS"):
        build.library()
    assert not list(cache.glob("*.so"))


def test_an_unsupported_pytorch(tmp_path):
    (tmp_path / "torch").mkdir()
    (tmp_path / "torch/__init__.py").touch()
    (tmp_path / "torch/version.py").write_text("__version__ = '2.6.0+cpu'")
    done = run(sys.executable, "-m", "foothill", "npu", "true", status=2, PYTHONPATH=tmp_path)
    (line,) = done.stderr.splitlines()
    assert "does not support PyTorch 2.6.0+cpu; install 2.7.1" in line

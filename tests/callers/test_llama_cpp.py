"""The recipes of docs/guides/llama_cpp.md, as they are written. Each builds for minutes."""

import os
import re
from pathlib import Path

import pytest
from launching import run
from support import ROOT

pytestmark = pytest.mark.slow


@pytest.fixture
def follow(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = str(ROOT / ".venv/bin")

    def follow(heading):
        page = (ROOT / "docs/guides/llama_cpp.md").read_text("utf-8")
        (recipe,) = re.findall(rf"^## {heading}\n.*?^```sh\n(.*?)^```", page, re.S | re.M)
        return run("bash", "-ec", recipe, PATH=path + os.pathsep + os.environ["PATH"])

    return follow


def test_whisper_cpp(follow):
    assert "using CANN0 backend" in follow("whisper.cpp").stderr
    assert "going to the park" in Path("cpu.txt").read_text()
    assert Path("npu.txt").read_text() == Path("cpu.txt").read_text()


def test_llama_cpp(follow):
    done = follow("llama.cpp")
    assert re.search(r"offloaded (\d+)/\1 layers", done.stderr)
    assert "four, five, six, seven" in done.stdout
    assert re.search(r"([1-9]\d+)/\1 tests passed", done.stdout)
    assert "foothill:" not in done.stderr

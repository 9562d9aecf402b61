"""The manual's snippets print what they say. `make manual` checks its links."""

import doctest
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def shell(line):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return subprocess.run(
        line, shell=True, env={**os.environ, "PATH": path}, capture_output=True, text=True
    )


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if re.search("^(>>> |[$] |```cpp)", page.read_text(), re.M)],
    ids=lambda page: page.name,
)
def test_manual(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("examples").symlink_to(ROOT / "examples")
    names = {}
    for language, text in BLOCK.findall(page.read_text()):
        if language == "python":
            snippets = doctest.DocTestParser().get_doctest(text, names, page.name, str(page), 0)
            assert doctest.DocTestRunner().run(snippets, clear_globs=False).failed == 0
            names = snippets.globs
        elif language == "console":
            for session in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
                line, _, printed = session.partition("\n")
                done = shell(line)
                assert done.stdout + done.stderr == printed
        elif language == "c":
            Path("main.c").write_text(text)
        elif language == "cpp":
            Path("snippet.cpp").write_text(text)
            assert shell("foothill cc snippet.cpp && ./a.out").returncode == 0


@pytest.mark.parametrize("name", ["adding_a_kernel_operator.md", "adding_a_call.md"])
def test_the_excerpts_of_the_source_are_real(name):
    blocks = BLOCK.findall((ROOT / "docs/internals" / name).read_text())
    excerpts = [text for language, text in blocks if language != "sh"]
    assert excerpts
    for text in excerpts:
        path, _, excerpt = text.removeprefix("# ").partition("\n")
        for piece in re.split(r"^ *\.\.\.\n", excerpt, flags=re.MULTILINE):
            assert piece.strip("\n") in (ROOT / path).read_text()


def test_the_readme_shows_the_program_that_it_runs():
    program = (ROOT / "examples/missing_wait.py").read_text()
    assert ("python", program) in BLOCK.findall((ROOT / "README.md").read_text())

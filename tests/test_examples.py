"""The examples pass their own checks, and the manual's snippets print what they say."""

import doctest
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch_npu_page
from launching import ON_DEVICE, python_on_device, run_with_a_model

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize(
    "command",
    [
        "smollm2_activations.py",
        "unet3d_training.py --small",
        pytest.param("smollm2_perplexity.py", marks=pytest.mark.slow),
        pytest.param("mamba2_training.py --small", marks=pytest.mark.slow),
    ],
)
def test_example(command):
    script, *arguments = command.split()
    run_with_a_model(sys.executable, ROOT / "examples" / script, *arguments)


@pytest.mark.slow
def test_serving():
    run_with_a_model(*ON_DEVICE, ROOT / "examples/smollm2_serving.py")


@pytest.mark.parametrize("ranks", [1, 2])
def test_deepseek(ranks, tmp_path):
    def start(rank):
        program, store = ROOT / "examples/deepseek_v3.py", f"file://{tmp_path}/ranks"
        return python_on_device(
            program, store, RANK=rank, WORLD_SIZE=ranks, GLOO_SOCKET_IFNAME="lo"
        )

    with ThreadPoolExecutor(ranks) as pool:
        assert all("within 1%" in done.stdout for done in pool.map(start, range(ranks)))


def test_the_page_of_calls_is_up_to_date():
    page = (ROOT / "docs/torch_npu_calls.md").read_text()
    assert page == torch_npu_page.page() + "\n", "run `make generate`"


PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def shell(line):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return subprocess.run(
        line, shell=True, env={**os.environ, "PATH": path}, capture_output=True, text=True
    )


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if re.search("^(>>>|[$]) ", page.read_text(), re.M)],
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
        elif language == "cpp":
            Path("snippet.cpp").write_text(text)
            assert shell("foothill cc snippet.cpp && ./a.out").returncode == 0


@pytest.mark.parametrize("name", ["adding_a_kernel_operator.md", "adding_a_call.md"])
def test_the_excerpts_of_the_source_are_real(name):
    blocks = BLOCK.findall((ROOT / "docs" / name).read_text())
    excerpts = [text for language, text in blocks if language != "sh"]
    assert excerpts
    for text in excerpts:
        path, _, excerpt = text.removeprefix("# ").partition("\n")
        for piece in re.split(r"^ *\.\.\.\n", excerpt, flags=re.MULTILINE):
            assert piece.strip("\n") in (ROOT / path).read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [heading.replace(" ", "-") for heading in headings]

"""The examples pass their own checks, and the manual's snippets print what they say."""

import doctest
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
MODEL_UNAVAILABLE = 77


@pytest.mark.parametrize(
    "command",
    [
        "smollm2_activations.py",
        "smollm2_perplexity.py",
        "mamba2_training.py --small",
        "unet3d_training.py --small",
    ],
)
def test_example(command):
    script, *arguments = command.split()
    done = subprocess.run(
        [sys.executable, ROOT / "examples" / script, *arguments], capture_output=True, text=True
    )
    if done.returncode == MODEL_UNAVAILABLE:
        pytest.skip(f"the hub refused the model: {done.stderr.strip().splitlines()[-1]}")
    assert done.returncode == 0, done.stdout + done.stderr


PAGES = [p for p in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if ">>>" in p.read_text()]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_manual(page):
    text = page.read_text().replace("\n```\n", "\n\n")
    snippets = doctest.DocTestParser().get_doctest(text, {}, page.name, str(page), 0)
    assert doctest.DocTestRunner().run(snippets).failed == 0

"""Runs programs, most of them under `foothill npu`."""

import os
import subprocess
import sys

import pytest
from support import thorough

ON_DEVICE = sys.executable, "-m", "foothill", "npu", sys.executable
MODEL_UNAVAILABLE = 77


def run(*command, status=0, **environment):
    """Returns the finished process."""
    done = subprocess.run(
        list(map(str, command)),
        env={**os.environ, **{name: str(value) for name, value in environment.items()}},
        capture_output=True,
        text=True,
        timeout=thorough(3600, 600),
    )
    assert status is None or done.returncode == status, done.stdout + done.stderr
    return done


def foothill_npu(*arguments, **options):
    return run(sys.executable, "-m", "foothill", "npu", *arguments, **options)


def python_on_device(*arguments, **options):
    return run(*ON_DEVICE, *arguments, **options)


def run_with_a_model(*command):
    done = run(*command, status=None)
    if done.returncode == MODEL_UNAVAILABLE:
        pytest.skip(f"the hub refused the model: {done.stderr.strip().splitlines()[-1]}")
    assert done.returncode == 0, done.stdout + done.stderr

"""Runs programs under `foothill npu`."""

import os
import subprocess
import sys

from support import thorough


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
    return foothill_npu(sys.executable, *arguments, **options)

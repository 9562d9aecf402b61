"""Prepares the FILE of `foothill npu --report`, which foothill_startup.report then fills."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timezone
from pathlib import Path

from foothill.core import files
from foothill.core.errors import AclError, describe
from foothill.golden.files import safely
from foothill_startup import report

_START_OF_A_REPORT = re.compile(rb'\s*\{\s*"format":\s*[0-9]+,\s*"started":')


@contextmanager
def _failures_explained(name: str | Path) -> Iterator[None]:
    try:
        yield
    except OSError as failure:
        raise AclError(f"the report {name} cannot be written: {safely.reason(failure)}") from None


def cleared(name: str) -> Path:
    """Removes an earlier run's report, and returns a path that holds in any folder."""
    if not os.path.basename(name) or name.startswith("-"):
        raise AclError(f"--report is {describe(name)}; it must name a file, such as report.json")
    with _failures_explained(name):
        if os.path.exists(name):
            if not os.path.isfile(name):
                raise AclError(f"the report {name} exists, and is not a file")
            with open(name, "rb") as file:
                start = file.read(100)
            if start and not _START_OF_A_REPORT.match(start):
                raise AclError(f"{name} is not a report, and would be lost; name a new file")
        (path := Path(os.path.realpath(name))).unlink(missing_ok=True)
    return path


def start(path: Path) -> dict[str, str]:
    """Writes an empty report, and returns the environment that leads a program to it."""
    started = datetime.now(timezone.utc).isoformat()
    with _failures_explained(path):
        files.replace(path, lambda draft: draft.write_text(report.empty(started)))
    return {report.VARIABLE: f"{started} {path}"}

"""A bad file gets one line. An output appears whole, or not at all."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from foothill.errors import AclError


def _reason(failure: Exception) -> str:
    if isinstance(failure, OSError) and failure.strerror:
        return failure.strerror.lower()
    if isinstance(failure, KeyError):
        return f"it lacks {failure}"
    return next(iter(str(failure).strip().splitlines()), type(failure).__name__)[:200]


@contextmanager
def reading(path: Path | str) -> Iterator[None]:
    try:
        yield
    except AclError:
        raise
    except Exception as failure:  # on a damaged file, parsers raise anything
        raise AclError(f"{path} cannot be read: {_reason(failure)}") from None


def _check_replaceable(path: Path, written_files: Callable[[Path], set[Path]] | None) -> None:
    if not path.exists():
        return
    if not (path.is_dir() if written_files else path.is_file()):
        raise AclError(f"{path} exists, and is not a {'folder' if written_files else 'file'}")
    if written_files:
        if Path.cwd().is_relative_to(path):
            raise AclError(f"{path} holds the current folder; name a new folder")
        ours: set[Path] = set()
        with suppress(AclError), reading(path):
            ours = written_files(path)
        if other := next((f for f in path.rglob("*") if not f.is_dir() and f not in ours), None):
            raise AclError(
                f"{path} holds {other.relative_to(path)}, which would be lost; name a new folder"
            )


@contextmanager
def writing(
    target: Path, written_files: Callable[[Path], set[Path]] | None = None
) -> Iterator[Path]:
    """Yields a path to make, which then takes the target's place.

    A folder is replaced only if `written_files` claims every file in it.
    """
    try:
        path = Path(os.path.realpath(target))
        _check_replaceable(path, written_files)
        path.parent.mkdir(parents=True, exist_ok=True)
        workshop = Path(tempfile.mkdtemp(prefix=".foothill-", dir=path.parent))
        draft, old = workshop / f"new{target.suffix}", workshop / "old"
        try:
            yield draft
            if path.is_dir():
                path.rename(old)
            draft.replace(path)
        finally:
            if old.exists() and not path.exists():
                old.rename(path)
            shutil.rmtree(workshop, ignore_errors=True)
    except OSError as failure:
        raise AclError(f"{target} cannot be written: {_reason(failure)}") from None

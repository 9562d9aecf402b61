"""The per-user folder that holds the compiled device."""

import fcntl
import hashlib
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from foothill.core import files
from foothill.core.errors import AclError

_DRAFT = "draft-"


def key(*facts: object) -> str:
    """A short name that changes when any of the facts does."""
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:16]


def _root() -> Path:
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(base, "foothill", "npu").absolute()


@contextmanager
def _failures_explained() -> Iterator[None]:
    try:
        yield
    except OSError as failure:
        raise AclError(
            f"cannot write the npu device's cache, {_root()} ({failure.strerror}); "
            "set XDG_CACHE_HOME to a writable folder"
        ) from None


def folder() -> Path:
    """Makes the folder. Code is loaded from it, so nobody else may be able to write there."""
    root = _root()
    with _failures_explained():
        root.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        root.mkdir(mode=0o700, exist_ok=True)
        status = root.stat()
    if status.st_uid != os.geteuid() or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        raise AclError(
            f"another user can write to the npu device's cache, {root}; delete it, or set "
            "XDG_CACHE_HOME to a folder of your own"
        )
    return root


@contextmanager
def writing() -> Iterator[Path]:
    """Holds the cache's lock, and gives a temporary folder for the compiler.

    Ranks start together, so the caller should first look whether another has done the work.
    """
    root = folder()
    with _failures_explained(), open(root / "lock", "w", opener=_for_owner) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for abandoned in root.glob(f"{_DRAFT}*"):
            shutil.rmtree(abandoned, ignore_errors=True)
        with tempfile.TemporaryDirectory(prefix=_DRAFT, dir=root) as drafts:
            yield Path(drafts)


def _for_owner(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def put(path: Path, content: bytes, mode: int = 0o600) -> None:
    def write(draft: Path) -> None:
        draft.write_bytes(content)
        draft.chmod(mode)

    files.replace(path, write)

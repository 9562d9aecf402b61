"""A bad file gets one line. An output appears whole or not at all, and nothing is lost to it."""

import itertools
import json
import os
import shutil
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from foothill.core.errors import AclError


def reason(failure: Exception) -> str:
    if isinstance(failure, OSError) and failure.strerror:
        return failure.strerror.lower()
    if isinstance(failure, KeyError):
        return f"it lacks {failure}"
    if isinstance(failure, json.JSONDecodeError):
        return f"it is not valid JSON at line {failure.lineno}, column {failure.colno}"
    return next(iter(str(failure).strip().splitlines()), type(failure).__name__)[:200]


@contextmanager
def reading(path: Path | str) -> Iterator[None]:
    try:
        yield
    except AclError:
        raise
    except Exception as failure:  # on a damaged file, parsers raise anything
        raise AclError(f"{path} cannot be read: {reason(failure)}") from None


class _Termination:
    """Within the block, SIGTERM and SIGHUP end the process only after the clean-up has run.

    `signal.pthread_sigmask` cannot do this. It covers only the calling thread, so an OpenMP or BLAS
    thread would take the signal, and it could not cut a long write short.
    """

    def __init__(self) -> None:
        self.interrupts = False  # whether it may cut the work in hand short
        self._received: int | None = None
        self._taken: list[int] = []

    def _receive(self, number: int, _: object) -> None:
        self._received = number
        if self.interrupts:
            self.interrupts = False
            raise SystemExit(128 + number)

    def __enter__(self) -> "_Termination":
        if threading.current_thread() is threading.main_thread():
            fatal = signal.SIGTERM, signal.SIGHUP
            self._taken = [number for number in fatal if signal.getsignal(number) == signal.SIG_DFL]
        for number in self._taken:
            signal.signal(number, self._receive)
        return self

    def __exit__(self, *_: object) -> None:
        for number in self._taken:
            signal.signal(number, signal.SIG_DFL)
        if self._received:
            signal.raise_signal(self._received)


def _replace(path: Path, write: Callable[[Path], object], suffix: str, keep: Path | None) -> None:
    """Has `write` make a draft, which takes the place of `path`. What was there moves to `keep`."""
    with _Termination() as termination:
        # Beside the nearest folder that exists, so that a failure leaves no new one behind.
        home = next(folder for folder in path.parents if folder.exists())
        workshop = Path(tempfile.mkdtemp(prefix=".foothill-", dir=home))
        draft, old = workshop / f"new{suffix}", keep or workshop / "old"
        try:
            termination.interrupts = True
            write(draft)
            termination.interrupts = False
            path.parent.mkdir(parents=True, exist_ok=True)
            if keep or path.is_dir():
                path.rename(old)
            draft.replace(path)
        finally:
            termination.interrupts = False
            if old.exists() and not path.exists():
                old.rename(path)
            shutil.rmtree(workshop, ignore_errors=True)


@contextmanager
def _writing(target: Path) -> Iterator[Path]:
    """Yields where the target really lies."""
    try:
        yield Path(os.path.realpath(target))
    except OSError as failure:
        raise AclError(f"{target} cannot be written: {reason(failure)}") from None


def write_file(
    target: Path, write: Callable[[Path], object], is_ours: Callable[[Path], bool]
) -> Path | None:
    """An earlier file that foothill did not write is kept under a new name, which is returned."""
    with _writing(target) as path:
        keep = None
        if path.exists():
            if not path.is_file():
                raise AclError(f"{path} exists, and is not a file")
            counts = itertools.chain([""], itertools.count(2))
            names = (path.with_name(f"{path.stem}.old{count}{path.suffix}") for count in counts)
            keep = next(name for name in names if not os.path.lexists(name))
            with suppress(AclError), reading(path):
                keep = None if is_ours(path) or not path.stat().st_size else keep
        _replace(path, write, target.suffix, keep)
    return keep


def write_folder(
    target: Path, write: Callable[[Path], object], written_files: Callable[[Path], set[Path]]
) -> None:
    """An earlier folder is replaced only if `written_files` claims every file in it."""
    with _writing(target) as path:
        if path.exists():
            if not path.is_dir():
                raise AclError(f"{path} exists, and is not a folder")
            if Path.cwd().is_relative_to(path):
                raise AclError(f"{path} holds the current folder; name a new folder")
            ours: set[Path] = set()
            with suppress(AclError), reading(path):
                ours = written_files(path)
            if other := next((file for file in files_under(path) if file not in ours), None):
                lost = other.relative_to(path)
                raise AclError(f"{path} holds {lost}, which would be lost; name a new folder")
        _replace(path, write, "", None)


def is_metadata(name: str) -> bool:
    """Whether it is one of the files that macOS leaves beside those that it copies."""
    return Path(name).name.startswith("._") or name == ".DS_Store"


def files_under(folder: Path) -> list[Path]:
    """The files at any depth. A link counts as a file."""
    found = (path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    return sorted(path for path in found if not is_metadata(path.name))

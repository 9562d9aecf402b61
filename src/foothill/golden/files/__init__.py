"""Reads the forms that name tensors on the command line, and writes results."""

import functools
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from foothill.core.errors import AclError, listing
from foothill.golden import spelling
from foothill.golden.files import numpy_files, pytorch_files, raw_files, safely, safetensors_files
from foothill.golden.files.archive import Archive
from foothill.golden.stored import Stored, Tensors

_READERS: dict[str, Callable[[Path], Archive | Stored]] = {
    ".npy": numpy_files.read_npy,
    ".npz": numpy_files.read_npz,
    ".safetensors": safetensors_files.read,
    ".pt": pytorch_files.read,
    ".pth": pytorch_files.read,
}
_WRITERS = {".npz": numpy_files.write_npz, ".safetensors": safetensors_files.write}

ARCHIVE_SUFFIXES = (".npz", ".safetensors", ".pt", ".pth")


class Source(NamedTuple):
    """[NAME=]PATH[:TYPE[:SHAPE]]"""

    name: str | None
    path: Path
    details: Sequence[str] = ()


class Contents(NamedTuple):
    tensors: Archive
    is_single: bool  # one tensor was asked for, or the format holds no more


def parse(text: str) -> Source:
    """A path may hold `=` and `:` itself, so the longest reading that exists is taken."""
    name, equals, rest = text.partition("=")
    readings: list[tuple[str | None, str]] = [(None, text)]
    if equals and re.fullmatch(r"\s*\w[\w.-]*\s*", name):
        readings.append((name.strip(), rest))
    for given_name, place in readings:
        for count in range(3):
            path, *details = place.rsplit(":", count)
            if path and os.path.exists(path := os.path.expanduser(path)):
                return Source(given_name, Path(path), details)
    if equals and not (name.strip() and rest.strip()):
        raise AclError(f"{text!r} must have the form NAME=FILE, with no space beside the =")
    path, *details = readings[-1][1].rsplit(":", 2)
    has_type = any(map(spelling.known_type, details))
    raise AclError(f"{(path if has_type else readings[-1][1])!r} does not exist")


def _open(path: Path) -> Archive | Stored:
    with safely.reading(path):
        if path.is_dir():
            return raw_files.read_folder(path)
        if not path.is_file():
            raise ValueError("it is not an ordinary file")
        reader = _READERS.get(path.suffix.lower())
        if reader and not path.stat().st_size:
            raise ValueError("it is empty")
        return (reader or raw_files.read_dump)(path)


def _name_of_the_one_wanted(archive: Archive, name: str | None) -> str:
    if len(archive) > 1 and not name:
        raise AclError(
            f"{archive.path} holds several tensors; give each type with --type NAME=TYPE"
        )
    if not name or list(archive) == ["arr_0"]:  # np.savez's name for an unnamed array
        return next(iter(archive))
    if not (held := archive.find(name)):
        raise AclError(f"{archive.path} does not hold {name}; it holds {listing(archive, 'and')}")
    return held


def read(source: Source) -> Contents:
    name, path, details = source
    content = _open(path)
    if not content:
        raise AclError(f"{path} holds no tensors")
    if isinstance(content, Archive):
        if not name and not details:
            return Contents(content, False)
        held = _name_of_the_one_wanted(content, name)
        name, content = name or held, content[held]
    if details:
        dtype = spelling.type_name(f"the type after {path}", details[0])
        shape = spelling.shape(f"the shape after {path}", details[1]) if details[1:] else None
        content = content.typed(dtype, shape)
    return Contents(Archive(path, {name or path.stem: lambda: content}), True)


def read_types(assignments: Sequence[str]) -> dict[str, str]:
    """The --type options, by name."""
    pairs = (spelling.assignment("--type", text) for text in assignments)
    return {name: spelling.type_name(f"the type of {name}", given) for name, given in pairs}


def give_types(archives: Sequence[Archive], types: dict[str, str]) -> None:
    """Applies each type in every archive that has the name."""
    for name, dtype in types.items():
        found = [(each, held) for each in archives if (held := each.find(name))]
        if not found:
            names = listing([held for each in archives for held in each] or ["nothing"], "and")
            raise AclError(f"--type names {name}; the files hold {names}")
        for archive, held in found:
            archive.amend(held, functools.partial(Stored.typed, dtype=dtype))


def _is_as_written(path: Path, suffix: str) -> bool:
    archive = _READERS[suffix](path)
    assert isinstance(archive, Archive)
    is_ours = bool(archive) and not archive.is_annotated
    return is_ours and all(each.is_as_written() for each in archive.values())


def write(path: Path, tensors: Tensors) -> Path | None:
    """Returns where someone else's file of that name has been moved."""
    suffix = path.suffix.lower()
    if writer := _WRITERS.get(suffix):
        return safely.write_file(
            path, lambda draft: writer(draft, tensors), lambda old: _is_as_written(old, suffix)
        )
    if suffix in (*_READERS, ".bin"):
        raise AclError(f"the output is {path}; it must be {listing([*_WRITERS, 'a folder'])}")
    safely.write_folder(
        path, lambda draft: raw_files.write_folder(draft, tensors), raw_files.written_files
    )
    return None

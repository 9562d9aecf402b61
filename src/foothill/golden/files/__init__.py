"""Reads the forms that name tensors on the command line, and writes results."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from foothill.errors import AclError, listing
from foothill.golden import spelling
from foothill.golden.files import numpy_files, pytorch_files, raw_files, safely, safetensors_files
from foothill.golden.stored import Stored, Tensors

_READERS: dict[str, Callable[[Path], Tensors | Stored]] = {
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
    tensors: Tensors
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
    path, *details = readings[-1][1].rsplit(":", 2)
    has_type = any(map(spelling.known_type, details))
    raise AclError(f"{(path if has_type else readings[-1][1])!r} does not exist")


def _read_path(path: Path) -> Tensors | Stored:
    with safely.reading(path):
        if path.is_dir():
            return raw_files.read_folder(path)
        if not path.is_file():
            raise ValueError("it is not an ordinary file")
        return _READERS.get(path.suffix.lower(), raw_files.read_dump)(path)


def by_key(tensors: Tensors) -> dict[str, str]:
    """Each tensor's name, under the key that all its spellings share."""
    names: dict[str, str] = {}
    for name, each in tensors.items():
        if (other := names.setdefault(spelling.key(name), name)) != name:
            raise AclError(f"{each.origin} holds {other} and {name}, which name the same tensor")
    return names


def read(source: Source) -> Contents:
    name, path, details = source
    content = _read_path(path)
    if not content:
        raise AclError(f"{path} holds no tensors")
    if isinstance(content, dict):
        if not name and not details:
            return Contents(content, False)
        if len(content) > 1 and not name:
            raise AclError(f"{path} holds several tensors; give each type with --type NAME=TYPE")
        is_nameless = not name or list(content) == ["arr_0"]  # np.savez's name for an unnamed array
        held = next(iter(content)) if is_nameless else by_key(content).get(spelling.key(name or ""))
        if not held:
            raise AclError(f"{path} does not hold {name}; it holds {listing(content, 'and')}")
        name, content = name or held, content[held]
    if details:
        dtype = spelling.type_name(f"the type after {path}", details[0])
        shape = spelling.shape(f"the shape after {path}", details[1]) if details[1:] else None
        content = content.typed(dtype, shape)
    return Contents({name or path.stem: content}, True)


def give_types(groups: Sequence[Tensors], assignments: Sequence[str]) -> None:
    """Applies --type NAME=TYPE to each group that has the name."""
    for text in assignments:
        name, given = spelling.assignment("--type", text)
        dtype = spelling.type_name(f"the type of {name}", given)
        found = [(each, held) for each in groups if (held := by_key(each).get(spelling.key(name)))]
        if not found:
            names = listing([held for each in groups for held in each] or ["nothing"], "and")
            raise AclError(f"--type names {name}; the files hold {names}")
        for tensors, held in found:
            tensors[held] = tensors[held].typed(dtype)


def write(path: Path, tensors: Tensors) -> None:
    suffix = path.suffix.lower()
    if suffix not in _WRITERS and suffix in (*_READERS, ".bin"):
        raise AclError(f"the output is {path}; it must be {listing([*_WRITERS, 'a folder'])}")
    writer = _WRITERS.get(suffix)
    with safely.writing(path, None if writer else raw_files.written_files) as draft:
        (writer or raw_files.write_folder)(draft, tensors)

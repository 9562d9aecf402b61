"""Reads the forms that name tensors on the command line, and writes results."""

import functools
import os
import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from foothill.core.errors import AclError, listing
from foothill.golden import spelling
from foothill.golden.files import numpy_files, pytorch_files, raw_files, safely, safetensors_files
from foothill.golden.files.archive import UNNAMED, Archive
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

FOLDER_RULE = "a folder's tensors are its .bin and .npy files"


class Source(NamedTuple):
    """[NAME=]PATH[:TYPE[:SHAPE]]"""

    name: str | None
    path: Path
    details: Sequence[str] = ()


class Contents(NamedTuple):
    tensors: Archive
    is_single: bool  # one tensor was asked for, or the format holds no more
    order: Sequence[str]  # all the names in the file, in the order in which they were written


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


def _open(path: Path, has_type: bool) -> Archive | Stored:
    with safely.reading(path):
        if path.is_dir():
            return raw_files.read_folder(path)
        if not path.is_file():
            raise ValueError("it is not an ordinary file")
        if not (reader := _READERS.get(path.suffix.lower())):
            return raw_files.read_dump(path)
        if not path.stat().st_size:
            raise ValueError("it is empty")
        try:
            return reader(path)
        except Exception:
            if has_type:  # a raw dump may have any name, even one like this
                with suppress(AclError):
                    return raw_files.read_dump(path)
            raise


def _name_of_the_one_wanted(archive: Archive, name: str | None) -> str:
    if len(archive) > 1 and not name:
        raise AclError(
            f"{archive.path} holds several tensors; give each type with --type NAME=TYPE"
        )
    if not name or list(archive) == [f"{UNNAMED}0"]:
        return next(iter(archive))
    if not (held := archive.find(name)):
        raise AclError(f"{archive.path} does not hold {name}; it holds {listing(archive, 'and')}")
    return held


def read(source: Source, naming: Callable[[Archive], Sequence[str]] = list) -> Contents:
    """`naming` gives names to tensors that were saved as a sequence."""
    name, path, details = source
    content = _open(path, bool(details))
    if isinstance(content, Archive):
        if not content:
            others = [file.name for file in content.unread_files]
            why = f"; {FOLDER_RULE}, and not {spelling.some_of(others)}" if others else ""
            raise AclError(f"{path} holds no tensors{why}")
        if content.places() and not (name and (name in content or content.places() == [0])):
            content = content.renamed(naming(content))
        order = content.recorded or list(content)
        if not name and not details:
            return Contents(content, False, order)
        if name:
            refuse_unread(content, [name], content)
        held = _name_of_the_one_wanted(content, name)
        name, tensor = name or held, content[held]
    else:
        name, tensor = name or path.stem, content
        order = [name]
    if details:
        dtype = spelling.type_name(f"the type after {path}", details[0])
        shape = spelling.shape(f"the shape after {path}", details[1]) if details[1:] else None
        tensor = tensor.typed(dtype, shape)
    return Contents(Archive(path, {name: lambda: tensor}), True, order)


def may_hold_tensors(path: Path) -> bool:
    return path.suffix.lower() in (*_READERS, ".raw")


def refuse_unread(archive: Archive, wanted: Collection[str], held: Collection[str]) -> None:
    """Refuses a file that its folder does not read, if it has the name of a tensor that is wanted.

    Beside a tensor that is `held` already, a log or a picture of the same name does no harm.
    """
    wanted_keys, held_keys = set(map(spelling.key, wanted)), set(map(spelling.key, held))
    for path in archive.unread_files:
        key = spelling.key(name := path.name.partition(".")[0])
        if key in wanted_keys and (key not in held_keys or may_hold_tensors(path)):
            raise AclError(
                f"{path} would be ignored, since {FOLDER_RULE}; "
                f"give it as {name}={path}, save it in one of those forms, or move it away"
            )


def read_types(assignments: Sequence[str]) -> dict[str, str]:
    """The --type options, by name."""
    types: dict[str, str] = {}
    for name, given in (spelling.assignment("--type", text) for text in assignments):
        dtype = spelling.type_name(f"the type of {name}", given)
        if types.setdefault(name, dtype) != dtype:
            raise AclError(f"--type gives {name} twice, as {types[name]} and as {dtype}")
    return types


def give_types(archives: Sequence[Archive], types: dict[str, str]) -> None:
    """Applies each type in every archive that has the name."""
    for name, dtype in types.items():
        found = [(archive, held) for archive in archives if (held := archive.find(name))]
        if not found:
            names = listing(
                [held for archive in archives for held in archive] or ["nothing"], "and"
            )
            raise AclError(f"--type names {name}; the files hold {names}")
        for archive, held in found:
            archive.amend(held, functools.partial(Stored.typed, dtype=dtype))


def _is_as_written(path: Path, suffix: str) -> bool:
    archive = _READERS[suffix](path)
    assert isinstance(archive, Archive)
    is_ours = bool(archive) and not archive.is_annotated
    return is_ours and all(tensor.is_as_written() for tensor in archive.values())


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

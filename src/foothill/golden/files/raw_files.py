"""Raw dumps, little-endian and row-major, and folders of them. The record is a file beside them."""

import functools
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from foothill.core.errors import AclError
from foothill.golden import stored
from foothill.golden.files import disguises, numpy_files, safely
from foothill.golden.files.archive import Archive, with_record
from foothill.golden.stored import Stored, Tensors

RECORD = "tensors.json"


def _bytes_of(path: Path) -> Stored:
    return Stored(np.fromfile(path, np.uint8), None, str(path), is_dump=True)


def read_dump(path: Path) -> Stored:
    checksum = None
    with suppress(AclError), safely.reading(path):  # a dump need not have a record beside it
        checksum = recorded_checksums(path.parent).get(path)
    dump = replace(_bytes_of(path), recorded_checksum=checksum)
    if (cause := disguises.why_not_a_dump(dump.array.data)) and not dump.is_as_written():
        raise AclError(f"{path} is not a raw dump: {cause}")
    return dump


_READERS = {".bin": read_dump, ".npy": numpy_files.read_npy}


def tensor_files(folder: Path) -> dict[str, list[Path]]:
    """The folder's dumps, by the name of the tensor that each holds."""
    found: dict[str, list[Path]] = {}
    for file in sorted(folder.iterdir()):
        if file.suffix.lower() in _READERS and not safely.is_metadata(file.name) and file.is_file():
            found.setdefault(file.stem, []).append(file)
    return found


def _read_only_file(files: list[Path]) -> Stored:
    if len(files) > 1:
        raise AclError(f"{files[0]} and {files[1]} name the same tensor; remove one")
    with safely.reading(files[0]):
        return _READERS[files[0].suffix.lower()](files[0])


def read_folder(path: Path) -> Archive:
    held = tensor_files(path)
    readers = {name: functools.partial(_read_only_file, files) for name, files in held.items()}
    with safely.reading(record := path / RECORD):
        text = record.read_bytes() if record.exists() else None
    archive = with_record(path, readers, text, record)
    others = set(path.iterdir()).difference([record], *held.values())
    archive.unread_files = sorted(other for other in others if not other.name.startswith("."))
    return archive


def write_folder(path: Path, tensors: Tensors, attributes: Mapping[str, Any] | None = None) -> None:
    path.mkdir(parents=True)
    for name, tensor in tensors.items():
        # Unlike ndarray.tofile, this reports a full disk.
        (path / f"{name}.bin").write_bytes(tensor.array.reshape(-1).view(np.uint8).data)
    (path / RECORD).write_text(stored.record(tensors, attributes))


def recorded_checksums(path: Path) -> dict[Path, int]:
    """The checksum of each file that write_folder put there."""
    entries = stored.from_json((path / RECORD).read_bytes())["tensors"]
    return {path / f"{stored.plain_name(n)}.bin": entry["crc32"] for n, entry in entries.items()}


def written_files(path: Path) -> set[Path]:
    """The files that write_folder put there, and that nobody has changed since."""
    sums = recorded_checksums(path)
    kept = (file for file in sums if file.is_file() and _bytes_of(file).checksum() == sums[file])
    return {*kept, *[path / RECORD] * stored.is_unedited((path / RECORD).read_bytes())}

"""Raw dumps, little-endian and row-major, and folders of them. The record is a file beside them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from foothill.golden import stored
from foothill.golden.files import numpy_files
from foothill.golden.stored import Stored, Tensors

RECORD = "tensors.json"


def read_dump(path: Path) -> Stored:
    return Stored(np.fromfile(path, np.uint8), None, str(path), is_dump=True)


def read_folder(path: Path) -> Tensors:
    tensors, readers = {}, {".bin": read_dump, ".npy": numpy_files.read_npy}
    for file in sorted(path.iterdir()):
        if file.is_file() and (reader := readers.get(file.suffix.lower())):
            if file.stem in tensors:
                raise ValueError(f"it has two files for {file.stem}")
            tensors[file.stem] = reader(file)
    if not (path / RECORD).exists():
        return tensors
    text = (path / RECORD).read_bytes()
    if lost := [name for name in stored.from_json(text)["tensors"] if name not in tensors]:
        raise ValueError(f"its {RECORD} lists {lost[0]}, and {lost[0]}.bin is missing")
    return stored.with_record(tensors, text)


def write_folder(path: Path, tensors: Tensors, attributes: Mapping[str, Any] | None = None) -> None:
    path.mkdir(parents=True)
    for name, each in tensors.items():
        # Unlike ndarray.tofile, this reports a full disk.
        (path / f"{name}.bin").write_bytes(each.array.reshape(-1).view(np.uint8).data)
    (path / RECORD).write_text(stored.record(tensors, attributes))


def written_files(path: Path) -> set[Path]:
    """Those that write_folder put there, and that nobody has changed since."""
    entries = stored.from_json((path / RECORD).read_bytes())["tensors"]
    sums = {
        path / f"{stored.plain_name(name)}.bin": each["crc32"] for name, each in entries.items()
    }
    kept = (file for file in sums if file.is_file() and read_dump(file).checksum() == sums[file])
    return {path / RECORD, *kept}

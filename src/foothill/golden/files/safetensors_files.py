""".safetensors. The record is in its metadata."""

import functools
import json
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

from foothill.core import dtypes
from foothill.core.errors import AclError
from foothill.golden import spelling, stored
from foothill.golden.files.archive import Archive, with_record
from foothill.golden.stored import Stored, Tensors

_KEY = "foothill"

# The format allows a header of 100 MB, which must hold the tensors' own entries too.
_LONGEST_RECORD = 99_000_000


def read(path: Path) -> Archive:
    # The library checks the file, but its NumPy loader lacks the 8-bit floats.
    with safetensors.safe_open(path, "numpy") as checked:
        names, metadata = checked.keys(), checked.metadata() or {}
    with path.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        start = file.tell()

    def read_tensor(name: str) -> Stored:
        entry = header[name]
        if not (dtype := spelling.known_type(entry["dtype"])):
            raise ValueError(f"{name} is {entry['dtype']}, which no operator uses")
        begin, end = entry["data_offsets"]
        data = np.fromfile(path, np.uint8, end - begin, offset=start + begin)
        return Stored(data.view(dtypes.storage(dtype)).reshape(entry["shape"]), dtype, str(path))

    readers = {name: functools.partial(read_tensor, name) for name in sorted(names)}
    archive = with_record(path, readers, metadata.get(_KEY), f"the record in {path}")
    archive.unread_metadata = sorted(metadata.keys() - {_KEY})
    archive.is_annotated |= bool(archive.unread_metadata)
    return archive


def write(path: Path, tensors: Tensors) -> None:
    arrays = {name: tensor.array for name, tensor in tensors.items()}
    if len(record := stored.record(tensors)) > _LONGEST_RECORD:
        raise AclError(
            "the tolerances are too large for safetensors; write a .npz file or a folder"
        )
    path.write_bytes(safetensors.numpy.save(arrays, {_KEY: record}))

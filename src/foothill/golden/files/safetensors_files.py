""".safetensors. The record is in its metadata."""

import json
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

from foothill import dtypes
from foothill.golden import spelling, stored
from foothill.golden.stored import Stored, Tensors

_KEY = "foothill"


def read(path: Path) -> Tensors:
    # The library's NumPy loader lacks the 8-bit floats.
    content, tensors = path.read_bytes(), {}
    for name, entry in sorted(safetensors.deserialize(content), key=lambda pair: pair[0]):
        if not (dtype := spelling.known_type(entry["dtype"])):
            raise ValueError(f"{name} is {entry['dtype']}, which no operator uses")
        array = np.frombuffer(entry["data"], dtypes.STORAGE[dtype]).reshape(entry["shape"])
        tensors[name] = Stored(array, dtype, str(path))
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    return stored.with_record(tensors, (header.get("__metadata__") or {}).get(_KEY))


def write(path: Path, tensors: Tensors) -> None:
    arrays = {name: each.array for name, each in tensors.items()}
    path.write_bytes(safetensors.numpy.save(arrays, {_KEY: stored.record(tensors)}))

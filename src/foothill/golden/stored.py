"""A tensor as a file holds it, and the record that says what the file's format cannot."""

import json
import math
import re
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from foothill.catalog.tolerance import Tolerance
from foothill.core import dtypes
from foothill.core.errors import AclError
from foothill.core.tensor import Shape
from foothill.golden import spelling

# Of records, manifests and every command's JSON. A release reads all versions up to its own.
FORMAT = 1

# NumPy's files have no names for these.
FOREIGN_TYPES = (dtypes.BFLOAT16, dtypes.HIFLOAT8, dtypes.E5M2, dtypes.E4M3FN)

# The fields of a tolerance that a record keeps under "narrower".
_NARROWER = "floors", "period", "relative"


@dataclass(frozen=True)
class Stored:
    array: NDArray[Any]
    dtype: str | None  # None for bare bits
    origin: str = ""  # its file, for messages
    is_dump: bool = False  # bytes, whose shape is unknown too
    tolerance: Tolerance | None = None
    recorded_checksum: int | None = None

    def may_be(self, dtype: str) -> bool:
        """Whether the file could be holding that type's bits."""
        if self.dtype == dtype or (self.is_dump and self.dtype is None):
            return True
        are_bits = self.dtype is None or (
            self.dtype in dtypes.INTEGERS and dtype not in dtypes.INTEGERS
        )
        return are_bits and self.array.itemsize == dtypes.SIZES[dtype]

    def typed(self, dtype: str, shape: Shape | None = None) -> "Stored":
        if not self.may_be(dtype):
            held = self.dtype or f"{self.array.itemsize}-byte elements"
            raise AclError(f"{self.origin} holds {held}; it cannot be read as {dtype}")
        size, length = dtypes.SIZES[dtype], self.array.nbytes
        held_bytes = f"has {length} bytes" if length else "is empty"
        if not self.is_dump:
            if shape not in (None, self.array.shape):
                held, given = map(spelling.shape_text, (self.array.shape, shape or ()))
                raise AclError(f"{self.origin} has shape {held}, and not {given}")
            return replace(self, array=self.array.view(dtypes.storage(dtype)), dtype=dtype)
        if shape is None and length % size:
            raise AclError(f"{self.origin} has {length} bytes; {dtype} takes a multiple of {size}")
        if shape is not None and length != (needed := math.prod(shape) * size):
            wanted = f"{spelling.shape_text(shape)} {dtype}"
            raise AclError(f"{self.origin} {held_bytes}; {wanted} takes {needed}")
        try:
            array = self.array.view(dtypes.storage(dtype)).reshape(-1 if shape is None else shape)
        except ValueError as failure:  # too many dimensions, or an empty shape that overflows
            raise AclError(f"{self.origin} cannot have that shape: {failure}") from None
        return replace(self, array=array, dtype=dtype, is_dump=shape is None)

    def require_type(self, name: str) -> str:
        if self.is_dump and not self.array.size:
            how = f"{self.origin}:{self.dtype or 'float16'}:0x4096"
            raise AclError(f"{self.origin} is empty; if that is meant, give its shape, as in {how}")
        if self.dtype:
            return self.dtype
        if self.is_dump:
            how = f"{self.origin}:float16:64x4096"
            raise AclError(f"{self.origin} has no type or shape; give them, as in {how}")
        example = dtypes.BFLOAT16 if self.array.itemsize == 2 else dtypes.E4M3FN
        raise AclError(
            f"{self.origin} does not say the type of {name}; give it, as in --type {name}={example}"
        )

    def checksum(self) -> int:
        return zlib.crc32(self.array.reshape(-1).view(np.uint8).data)

    def is_as_written(self) -> bool:
        """Whether foothill wrote it, and its bytes are still the same."""
        return self.recorded_checksum == self.checksum()

    def has_changed(self) -> bool:
        return self.recorded_checksum is not None and not self.is_as_written()

    def describe(self) -> dict[str, Any]:
        entry: dict[str, Any] = {"dtype": self.dtype, "shape": list(self.array.shape)}
        return entry | ({"tolerance": self.tolerance.summary()} if self.tolerance else {})


Tensors: TypeAlias = dict[str, Stored]


def of_array(array: NDArray[Any], origin: str = "") -> Stored:
    native = np.asarray(array, array.dtype.newbyteorder("="), order="C")
    return Stored(native, dtypes.numpy_name(native.dtype), origin)


def as_json(content: Mapping[str, Any]) -> str:
    return json.dumps({"format": FORMAT, **content}, indent=1, allow_nan=False) + "\n"


def as_sealed_json(content: Mapping[str, Any]) -> str:
    """With a checksum of its own, so that a user's edit is not taken for foothill's writing."""
    return as_json({**content, "seal": zlib.crc32(as_json(content).encode())})


def is_unedited(text: str | bytes) -> bool:
    """The first release wrote no seal."""
    content = from_json(text)
    seal = content.pop("seal", None)
    return seal in (None, zlib.crc32(as_json(content).encode()))


def from_json(text: str | bytes) -> dict[str, Any]:
    content: dict[str, Any] = json.loads(text)
    if (version := content["format"]) not in range(1, FORMAT + 1):
        raise ValueError(
            f"its format is {version!r}; this foothill reads the numbers up to {FORMAT}"
        )
    return content


def plain_name(name: str) -> str:
    """A name from a file, which is about to become part of a path."""
    if not re.fullmatch(r"\w[\w.-]*", name):
        raise ValueError(f"{name!r} is not a plain name")
    return name


def _entry(tensor: Stored) -> dict[str, Any]:
    entry = {**tensor.describe(), "crc32": tensor.checksum()}
    if not (allowed := tensor.tolerance):
        return entry
    # The first release knows only `floors` inside "tolerance", but passes over keys beside it.
    if allowed.period or allowed.relative:
        entry["narrower"] = {name: getattr(allowed, name) for name in _NARROWER}
    elif allowed.floors:
        entry["tolerance"]["floors"] = allowed.floors
    return entry


def record(tensors: Tensors, attributes: Mapping[str, Any] | None = None) -> str:
    entries = {name: _entry(each) for name, each in tensors.items()}
    return as_sealed_json({"tensors": entries} | ({"attributes": attributes} if attributes else {}))


def _recorded_tolerance(entry: Mapping[str, Any], place: Path | str) -> Tolerance | None:
    if "tolerance" not in entry:
        return None
    narrower = {
        name: value for name, value in entry.get("narrower", {}).items() if name in _NARROWER
    }
    try:
        return Tolerance(**entry["tolerance"], **narrower)
    except AclError as refusal:
        raise AclError(f"{place} has a bad tolerance: {refusal}") from None


def recorded(tensor: Stored, entry: Mapping[str, Any], place: Path | str) -> Stored:
    """Applies an entry of the record at `place`. A type that the file itself names outranks it."""
    dtype = spelling.type_name(f"a type in {place}", entry["dtype"])
    tensor = replace(tensor, recorded_checksum=entry.get("crc32"))
    if not tensor.may_be(dtype):
        return tensor
    shape = entry.get("shape") if tensor.is_dump else None
    if tensor.is_dump and not (isinstance(shape, list) and all(type(n) is int for n in shape)):
        raise AclError(
            f'{place} must give {tensor.origin} a "shape" of whole numbers, as in [8, 256]'
        )
    return replace(
        tensor.typed(dtype, None if shape is None else tuple(shape)),
        tolerance=_recorded_tolerance(entry, place),
    )

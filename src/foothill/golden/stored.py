"""A tensor as a file holds it, and the record that says what the file's format cannot."""

import base64
import json
import math
import re
import zlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from foothill.catalog.tolerance import Tolerance
from foothill.core import dtypes
from foothill.core.errors import AclError, listing
from foothill.core.tensor import Shape
from foothill.golden import spelling

# The format version of records. A release reads all versions up to its own. Version 2 adds each
# element's leeway.
FORMAT = 2

# The format version of manifests, every command's JSON, and records that hold no tolerance.
_FIRST_FORMAT = 1

_RECORD_KEYS = "format", "tensors", "attributes", "seal"
_ENTRY_KEYS = "dtype", "shape", "crc32", "tolerance", "narrower", "leeway"

# NumPy's files have no names for these.
FOREIGN_TYPES = (dtypes.BFLOAT16, dtypes.HIFLOAT8, dtypes.E5M2, dtypes.E4M3FN)


class Floors(NamedTuple):
    """What a record of format 1 holds in place of a leeway."""

    # The top 16 bits of float64 values, in base64, each for an equally long run of the elements.
    packed: str
    # If not 0, they cover only this many elements, and then repeat.
    period: int
    # If not 0, an integer may be off by 1, plus its floor, plus this share of its magnitude.
    relative: float


@dataclass(frozen=True)
class Stored:
    array: NDArray[Any]
    dtype: str | None  # None for bare bits
    origin: str = ""  # its file, for messages
    is_dump: bool = False  # bytes, whose shape is unknown too
    tolerance: Tolerance | None = None
    recorded_checksum: int | None = None
    floors: Floors | None = None  # if the tolerance is of format 1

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
    return json.dumps({"format": _FIRST_FORMAT, **content}, indent=1, allow_nan=False) + "\n"


def as_sealed_json(content: Mapping[str, Any]) -> str:
    """JSON that includes its own checksum, the seal, so that a user's edit can be detected."""
    return as_json({**content, "seal": zlib.crc32(as_json(content).encode())})


def is_unedited(text: str | bytes) -> bool:
    """Whether the seal matches. The first release wrote none, so its records count as unedited."""
    content = from_json(text)
    seal = content.pop("seal", None)
    return seal in (None, zlib.crc32(as_json(content).encode()))


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    content = {}
    for key, value in pairs:
        if key in content:
            raise ValueError(f"it gives {key!r} twice")
        content[key] = value
    return content


def from_json(text: str | bytes) -> dict[str, Any]:
    content: dict[str, Any] = json.loads(text, object_pairs_hook=_without_repeats)
    if (version := content["format"]) not in range(1, FORMAT + 1):
        raise ValueError(
            f"its format is {version!r}; this foothill reads the numbers up to {FORMAT}"
        )
    return content


def _refuse_other_keys(keys: Iterable[str], known: Iterable[str], where: str, advice: str) -> None:
    if others := [repr(key) for key in keys if key not in known]:
        raise ValueError(
            f"it has {listing(others, 'and')} {where}, where nothing reads it; {advice}"
        )


def read_record(text: str | bytes) -> dict[str, Any]:
    """A key that is not understood could change what the tensors mean, so it is refused."""
    content = from_json(text)
    advice = 'an operator\'s attributes go under "attributes", and its tensors under "tensors"'
    _refuse_other_keys(content, _RECORD_KEYS, "at the top", advice)
    for key in ("tensors", "attributes"):
        if not isinstance(content.get(key, {}), dict):
            raise ValueError(f'its "{key}" must be an object that is keyed by name')
    for name, entry in content["tensors"].items():
        advice = 'give only "dtype" and "shape", of a dense row-major NAME.bin'
        if not isinstance(entry, dict):
            raise ValueError(f"its entry for {name} is not an object; {advice}")
        _refuse_other_keys(entry, _ENTRY_KEYS, f"in the entry for {name}", advice)
    return content


def plain_name(name: str) -> str:
    """A name from a file, which is about to become part of a path."""
    if not re.fullmatch(r"\w[\w.-]*", name):
        raise ValueError(f"{name!r} is not a plain name")
    return name


def in_base64(data: bytes) -> Any:
    return base64.b64encode(data).decode()


def from_base64(text: Any) -> bytes:
    return base64.b64decode(text, validate=True)


def record(
    tensors: Tensors,
    attributes: Mapping[str, Any] | None = None,
    attach: Callable[[bytes], Any] = in_base64,
) -> str:
    """`attach` stores a leeway, and returns what the record holds in its place."""
    entries = {}
    for name, tensor in tensors.items():
        entries[name] = {**tensor.describe(), "crc32": tensor.checksum()}
        if tensor.tolerance and tensor.tolerance.leeway:
            entries[name]["leeway"] = attach(tensor.tolerance.leeway)
    version = FORMAT if any(tensor.tolerance for tensor in tensors.values()) else _FIRST_FORMAT
    content = {"format": version, "tensors": entries}
    return as_sealed_json(content | ({"attributes": attributes} if attributes else {}))


def _floors(entry: Mapping[str, Any]) -> Floors:
    given = {**entry["tolerance"], **entry.get("narrower", {})}
    floors = Floors(given.get("floors", ""), given.get("period", 0), given.get("relative", 0))
    is_count = isinstance(floors.period, int) and 0 <= floors.period < 2**63
    if len(from_base64(floors.packed)) % 2 or not (is_count and 0 <= floors.relative < math.inf):
        raise AclError("its floors are damaged")
    return floors


def _with_tolerance(
    tensor: Stored, entry: Mapping[str, Any], version: int, fetch: Callable[[Any], bytes]
) -> Stored:
    if "tolerance" not in entry:
        return tensor
    bounds = {name: value for name, value in entry["tolerance"].items() if name != "floors"}
    return replace(
        tensor,
        tolerance=Tolerance(**bounds, leeway=fetch(entry.get("leeway", ""))),
        floors=_floors(entry) if version == _FIRST_FORMAT else None,
    )


def _refuse_another_description(tensor: Stored, dtype: str, shape: Any, place: Path | str) -> None:
    if not tensor.may_be(dtype) or shape not in (None, list(tensor.array.shape)):
        held = f"{spelling.shape_text(tensor.array.shape)} {tensor.dtype or 'bits'}"
        described = dtype if shape is None else f"{shape} {dtype}"
        raise AclError(f"{tensor.origin} holds {held}, but {place} says {described}")


def recorded(
    tensor: Stored,
    entry: Mapping[str, Any],
    place: Path | str,
    version: int,
    fetch: Callable[[Any], bytes] = from_base64,
) -> Stored:
    """Applies an entry of the record at `place`.

    A file's own type and shape outrank foothill's record, since results may be written over a copy.
    `fetch` is the inverse of the `attach` that wrote the record.
    """
    dtype = spelling.type_name(f"a type in {place}", entry["dtype"])
    tensor = replace(tensor, recorded_checksum=entry.get("crc32"))
    if "crc32" not in entry and not tensor.is_dump:
        _refuse_another_description(tensor, dtype, entry.get("shape"), place)
    if not tensor.may_be(dtype):
        return tensor
    shape = entry.get("shape") if tensor.is_dump else None
    if tensor.is_dump and not (isinstance(shape, list) and all(type(n) is int for n in shape)):
        raise AclError(
            f'{place} must give {tensor.origin} a "shape" of whole numbers, as in [8, 256]'
        )
    tensor = tensor.typed(dtype, None if shape is None else tuple(shape))
    try:
        return _with_tolerance(tensor, entry, version, fetch)
    except AclError as refusal:
        raise AclError(f"{place} has a bad tolerance: {refusal}") from None

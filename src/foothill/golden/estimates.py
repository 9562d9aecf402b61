"""Tolerances for golden values whose inputs are unknown: with no record, or one of format 1."""

import base64
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from foothill.catalog.tolerance import EXACT, Range, Ranges, Tolerance
from foothill.core import dtypes
from foothill.golden import leeway, spelling
from foothill.golden.stored import Floors, Stored
from foothill.reference import accuracy
from foothill.reference.pieces import pieces
from foothill.reference.rounding import Float64, from_type

# For stepwise rounding, the first release recorded that any code may stand for any other. A right
# kernel's codes are within a 32nd of int8's largest, and one more.
_ALL_STEPS, STEPWISE_STEPS = 255, 5

# Format 1 recorded a worst-case bound for this output. It is too loose for long sums, so
# `_narrowed` tightens it.
_LONG_SUMS = spelling.key("grad_input")


def _median_size(array: NDArray[Any], dtype: str) -> float:
    sizes = np.abs(from_type(array.reshape(-1)[:: array.size // 2**20 | 1], dtype))
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    return 2 * float(np.median(sizes / 2)) if sizes.size else 0  # halved, so as not to overflow


def _without_a_record(name: str, array: NDArray[Any], dtype: str) -> Tolerance:
    """The terms of each sum are unknown, so the values' median magnitude stands in for theirs."""
    if name == "x" or (dtype not in (*dtypes.FLOATS, dtypes.FLOAT64, *dtypes.QUANTIZED)):
        return EXACT
    slack = accuracy.ROW_SLACK * (2**-29 if dtype == dtypes.FLOAT64 else 1)
    rate = accuracy.MISROUNDED_RATE if dtype in dtypes.QUANTIZED else 1
    return Tolerance(1, slack * _median_size(array, dtype), rate, checks_ties=True)


def _narrowed(floors: Float64, values: Float64, median: float) -> Float64:
    """A long float32 sum is right to 2^-13 of the values around it, unless its terms all cancel."""
    sizes = np.abs(np.where(np.isfinite(values), values, 0))
    nearby = np.maximum(np.sqrt(np.square(sizes).mean(-1, keepdims=True)), median)
    return np.asarray(np.minimum(floors, floors / 1024 + 2**-13 * np.maximum(sizes, nearby)))


def _recorded_ranges(
    name: str, array: NDArray[Any], dtype: str, recorded: Tolerance, floors: Floors
) -> Iterator[Range]:
    tops = np.frombuffer(base64.b64decode(floors.packed), "<u2").astype(np.uint64)
    table = (tops << np.uint64(48)).view(np.float64) if tops.size else np.array([recorded.floor])
    covered, median, first = floors.period or array.size, _median_size(array, dtype), 0
    for place in pieces(array.shape):
        values = from_type(array[place], dtype)
        positions = np.arange(first, first := first + values.size).reshape(values.shape)
        slack = np.minimum(table[positions % covered // -(-covered // table.size)], recorded.floor)
        if floors.relative:
            slack = np.floor(1 + slack + floors.relative * np.abs(values))
        elif name == _LONG_SUMS:
            slack = _narrowed(slack, values, median)
        yield Range.around(place, values, slack)


def has_open_bound(tensor: Stored) -> bool:
    """Whether its record would let any value of the type pass for any other."""
    if not (tensor.floors and tensor.tolerance) or tensor.floors.relative:
        return False
    return tensor.array.itemsize == 1 and tensor.tolerance.steps >= _ALL_STEPS


@np.errstate(all="ignore")
def tolerance_of(name: str, tensor: Stored, dtype: str) -> Tolerance:
    """What the record gives, as far as it can be trusted, and else an estimate."""
    name, recorded, floors = spelling.key(name), tensor.tolerance, tensor.floors
    if not recorded:
        return _without_a_record(name, tensor.array, dtype)
    if not floors or recorded == EXACT:
        return recorded
    if has_open_bound(tensor):
        recorded = replace(recorded, steps=STEPWISE_STEPS)
    if not (recorded.floor or floors.relative):
        return replace(recorded, checks_ties=True)
    ranges = Ranges(_recorded_ranges(name, tensor.array, dtype, recorded, floors), cancels=True)
    own = leeway.tolerance_from(ranges, tensor.array, dtype).leeway
    uniform = frozenset([] if floors.relative else ["steps"])
    return replace(recorded, leeway=own, uniform=uniform, checks_ties=True)

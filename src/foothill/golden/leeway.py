"""Each element's own leeway: how far it may lie from its golden value, and on which side.

An element has one 16-bit word. Its top two bits say whether the element may be higher and whether
it may be lower. The rest are the exponent and first three mantissa bits of a float64, rounded up,
which gives the distance in units of the golden value's power of two. In a narrow type, few elements
are near a tie and the other words are 0, so zlib packs them well.
"""

import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from foothill.catalog.tolerance import Ranges, Tolerance
from foothill.core import dtypes
from foothill.core.errors import AclError
from foothill.golden import steps
from foothill.reference.accuracy import MISROUNDED_RATE, ROW_SLACK
from foothill.reference.rounding import Float64, from_type, to_type

_HIGHER, _LOWER = 2**15, 2**14
_DROPPED_BITS = np.uint64(49)

# ROW_SLACK, counted in float32 steps. It caps the steps that a summary shows.
_MOST_STEPS = int(ROW_SLACK * 2**24)


def _words(golden: Float64, below: Float64, above: Float64) -> NDArray[Any]:
    distances = np.ldexp(np.maximum(below, above), -np.frexp(golden)[1])
    tops = (distances.view(np.uint64) + np.uint64(2**49 - 1)) >> _DROPPED_BITS
    return np.asarray(tops.astype(np.uint16) + _HIGHER * (above > 0) + _LOWER * (below > 0))


def _rounded_end(end: Float64, golden: Float64, dtype: str) -> NDArray[Any]:
    """Rounds one end of a range to `dtype`. A NaN gives no leeway, and the result stays finite."""
    largest = dtypes.LARGEST.get(dtype) or float(dtypes.float_limits(dtype).max)
    end = np.where(np.isnan(end), golden, end)
    return to_type(end if dtype == dtypes.INT8 else np.clip(end, -largest, largest), dtype)


@np.errstate(all="ignore")
def tolerance_from(ranges: Ranges, array: NDArray[Any], dtype: str) -> Tolerance:
    """Lets each element of `array` be the rounding of any value in its range."""
    words, most_steps, floor = np.zeros(array.shape, "<u2"), 1, 0.0
    for place, *ends in ranges.pieces:
        codes = array[place]
        golden = from_type(codes, dtype)
        low, high = (_rounded_end(end, golden, dtype) for end in ends)
        # Compare each end with the golden value, not with the other end: if a kernel computed the
        # golden value, both ends may agree and still differ from it.
        bits = steps.bits(codes)
        is_free = np.isfinite(golden) & ((steps.bits(low) != bits) | (steps.bits(high) != bits))
        codes, golden, low, high = (values[is_free] for values in (codes, golden, low, high))
        below = np.maximum(golden - from_type(low, dtype), 0.0)
        above = np.maximum(from_type(high, dtype) - golden, 0.0)
        piece = np.zeros(is_free.shape, words.dtype)
        piece[is_free] = _words(golden, below, above)
        words[place] = piece
        spans = np.maximum(steps.between(low, codes, dtype), steps.between(high, codes, dtype))
        if ranges.cancels:
            widest = np.maximum(below, above)
            floor = float(widest.max(where=(spans > 1) & np.isfinite(widest), initial=floor))
        else:
            most_steps = int(spans.max(initial=most_steps))
    rate = 1.0
    if dtype in dtypes.QUANTIZED:  # it matters only once `--steps` has replaced the leeway
        rate = min(MISROUNDED_RATE + np.count_nonzero(words) / max(words.size, 1), 1)
    packed = zlib.compress(words.reshape(-1).data, 1)
    return Tolerance(min(most_steps, _MOST_STEPS), floor, float(rate), packed)


def unpacked(leeway: bytes, size: int) -> NDArray[np.uint16]:
    """Decompresses a leeway to one word for each of `size` elements."""
    reader = zlib.decompressobj()
    try:
        data = reader.decompress(leeway, 2 * size + 1)
    except zlib.error:
        data = b""
    if len(data) != 2 * size or not reader.eof:
        raise AclError("its recorded leeway is damaged, or is for another shape")
    return np.frombuffer(data, "<u2")


@np.errstate(all="ignore")
def allows(words: NDArray[np.uint16], expected: Float64, actual: Float64) -> NDArray[np.bool_]:
    tops = (words & (_LOWER - 1)).astype(np.uint64)
    distances = np.ldexp((tops << _DROPPED_BITS).view(np.float64), np.frexp(expected)[1])
    is_open_side = words & np.where(actual > expected, _HIGHER, _LOWER) > 0
    return np.asarray(is_open_side & (np.abs(actual - expected) <= distances))

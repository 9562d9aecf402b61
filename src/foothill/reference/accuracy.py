"""Judges a result against float64 values. Each operator's record says how much slack it gets."""

import math
from typing import NamedTuple

import numpy as np

from foothill.core import dtypes, tensor
from foothill.core.float_mode import standard_floats
from foothill.core.tensor import Array
from foothill.reference.rounding import Float64, nearest, ulp, values_of

# For the operators that normalise rows: the slack as a share of a value's terms, and the share of
# codes that may differ at all.
ROW_SLACK, MISROUNDED_RATE = 2**-18, 1 / 10_000


class Verdict(NamedTuple):
    elements: int
    outside: int  # elements that are further off than the operator's slack allows
    misrounded: int  # elements that are not the rounding of the float64 value
    worst_error: float
    largest_value: float
    worst_ulps: float

    @property
    def passed(self) -> bool:
        return self.outside == 0

    @property
    def is_rarely_misrounded(self) -> bool:
        return self.misrounded <= math.ceil(self.elements * MISROUNDED_RATE)

    @property
    def relative_error(self) -> float:
        return self.worst_error / (self.largest_value or 1)

    def merged(self, other: "Verdict") -> "Verdict":
        counts = (a + b for a, b in zip(self[:3], other[:3], strict=True))
        return Verdict._make([*counts, *map(max, self[3:], other[3:])])


def dtype_of(result: Array) -> str:
    dtype = tensor.read_listed("result", result, dtypes.FLOAT32).spec.dtype
    return dtypes.HIFLOAT8 if dtype == dtypes.UINT8 else dtype


@standard_floats
def judge(result: Array, exact: Float64, slack: Float64 | float) -> Verdict:
    """Each element must be the rounding of some value within `slack` of the exact one."""
    dtype, values = dtype_of(result), values_of(result)
    if values.shape != exact.shape:
        raise ValueError(f"the result has shape {values.shape}, not {exact.shape}")
    best = nearest(exact, dtype)
    off = (values != best) & ~(np.isnan(values) & np.isnan(best))
    near, room = exact[off], np.broadcast_to(slack, exact.shape)[off]
    inside = (nearest(near - room, dtype) <= values[off]) & (
        values[off] <= nearest(near + room, dtype)
    )
    finite = np.isfinite(best) & np.isfinite(exact)
    errors = np.abs(values - exact)
    ulps = 0.0 if dtype in dtypes.QUANTIZED else errors / ulp(exact, dtype)
    worst = (
        np.max(np.where(finite, measure, 0), initial=0) for measure in (errors, np.abs(exact), ulps)
    )
    return Verdict(exact.size, int((~inside).sum()), int(off.sum()), *map(float, worst))

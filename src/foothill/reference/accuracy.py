"""The manual's accuracy clauses, as checks of a result against float64.

Each check takes the result and then the operator's own arguments.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from foothill import reference
from foothill.core import dtypes, tensor
from foothill.core.float_mode import standard_floats
from foothill.core.tensor import Array
from foothill.reference.rounding import Float64, nearest, ulp, values_of

# AddRmsNormQuant: the slack in q as a share of its terms, and the codes that may differ.
CODE_SLACK, MISROUNDED_RATE = 2**-18, 1 / 10_000


def stepwise_slack(dtype: str) -> float:
    """In CODE_SLACK's place: each rounding to the input type may fall the other way."""
    return max(4 * float(ulp(np.ones(()), dtype)), CODE_SLACK)


def upsample_slack(terms: Any, dtype: str) -> Any:
    """As a share of the terms' magnitudes. In float64 the reference rounds as often as a kernel."""
    return terms * (2**-52 if dtype == dtypes.FLOAT64 else 2**-24)


def segsum_slack(length: int, magnitudes: Any) -> Any:
    underflow = length**2 * 2.0**-152  # each product may round to float32's smallest step
    return length * 2**-23 * magnitudes + underflow


class Verdict(NamedTuple):
    elements: int
    outside: int  # of the accuracy clause
    misrounded: int  # not the rounding of the float64 value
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


def _dtype_of(result: Array) -> str:
    dtype = tensor.read_listed("result", result, dtypes.FLOAT32).spec.dtype
    return dtypes.HIFLOAT8 if dtype == dtypes.UINT8 else dtype


@standard_floats
def _judge(result: Array, exact: Float64, slack: Float64 | float) -> Verdict:
    """Each element must be the rounding of some value within `slack` of the exact one."""
    dtype, values = _dtype_of(result), values_of(result)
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
    worst = (np.max(np.where(finite, each, 0), initial=0) for each in (errors, np.abs(exact), ulps))
    return Verdict(exact.size, int((~inside).sum()), int(off.sum()), *map(float, worst))


@standard_floats
def add_rms_norm_quant(
    results: Sequence[Array],
    x1: Array,
    x2: Array,
    gamma: Array,
    scales1: Array,
    zero_points1: Array = None,
    **options: Any,
) -> Verdict:
    """Counts the codes. A wrong element of x counts as outside the clause."""
    *qs, x = reference.add_rms_norm_quant(
        x1, x2, gamma, scales1, zero_points1, **options, rounded=False
    )
    verdict = Verdict(0, _judge(results[2], values_of(x), 0).outside, 0, 0, 0, 0)
    beta = values_of(0.0 if options.get("beta") is None else options["beta"])
    pairs = (scales1, zero_points1), (options.get("scales2"), options.get("zero_points2"))
    is_stepwise = options.get("rounding") == "stepwise"
    slack = stepwise_slack(_dtype_of(x1)) if is_stepwise else CODE_SLACK
    for codes, q, (scales, zero_points) in zip(results[:2], qs, pairs, strict=True):
        if q is not None:
            exact, power = values_of(q), -1 if options.get("div_mode", True) else 1
            shift = beta * values_of(scales) ** power
            offset = values_of(0.0 if zero_points is None else zero_points)
            terms = np.abs(exact - shift - offset) + np.abs(shift) + np.abs(offset)
            verdict = verdict.merged(_judge(codes, exact, slack * terms.reshape(exact.shape)))
    return verdict


def upsample_nearest3d(result: Array, *args: Any, **options: Any) -> Verdict:
    exact = reference.upsample_nearest3d(*args, **options, rounded=False)
    return _judge(result, values_of(exact), 0)


def upsample_nearest3d_backward(
    result: Array, grad_out: Array, *args: Any, **options: Any
) -> Verdict:
    grad = values_of(grad_out)
    exact, magnitudes, terms = (
        reference.upsample_nearest3d_backward(each, *args, **options)
        for each in (grad, np.abs(grad), np.ones_like(grad))
    )
    return _judge(result, exact, upsample_slack(terms, _dtype_of(result)) * magnitudes)


def exp_segsum(result: Array, x: Array) -> Verdict:
    exact = values_of(reference.exp_segsum(x, rounded=False))
    return _judge(result, exact, ulp(exact, dtypes.FLOAT32))


@standard_floats
def exp_segsum_backward(result: Array, grad_output: Array, output: Array) -> Verdict:
    exact = values_of(reference.exp_segsum_backward(grad_output, output, rounded=False))
    sizes = (np.abs(values_of(each)).astype(np.float32) for each in (grad_output, output))
    magnitudes = reference.exp_segsum_backward(*sizes, rounded=False)
    return _judge(result, exact, segsum_slack(exact.shape[-1], magnitudes))


def _judge_norm(result: Array, exact: Array) -> Verdict:
    # Half an ulp before the rounding makes one after it.
    return _judge(result, values_of(exact), ulp(values_of(exact), dtypes.FLOAT32) / 2)


def normf(result: Array, n: Any, a: Array) -> Verdict:
    return _judge_norm(result, reference.normf(n, a, rounded=False))


def norm(result: Array, a: Array, axis: int = -1) -> Verdict:
    return _judge_norm(result, reference.norm(a, axis, rounded=False))

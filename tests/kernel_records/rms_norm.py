"""Samples, refusals and formulas for RMSNorm, with and without the residual add."""

from collections.abc import Iterator, Sequence
from typing import Any

from foothill import reference
from foothill.catalog.arrays import normal
from foothill.catalog.record import Arguments
from foothill.catalog.rms_norm import within_row_slack
from foothill.core.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, FLOATS
from foothill.core.errors import MISSING
from foothill.core.float_mode import standard_floats
from foothill.core.tensor import Array, Shape
from foothill.ops.rms_norm import AddRmsNorm, add_rms_norm
from foothill.reference.accuracy import Verdict, judge
from foothill.reference.rounding import to_type, values_of
from kernel_records.record import KernelRecord, Refusal, Samples, extend


@standard_floats
def _reference_with_add(x1: Array, x2: Array, gamma: Array, **options: Any) -> tuple[Array, ...]:
    """y and rstd in float64, and the sum in float32."""
    x = to_type(values_of(x1) + values_of(x2), FLOAT32)
    return *reference.rms_norm(x, gamma, **options, rounded=False), x


def _accuracy_with_add(results: Sequence[Array], **arguments: Any) -> Verdict:
    *exact, x = _reference_with_add(**arguments)
    verdict = within_row_slack(results, exact, arguments["gamma"])
    return verdict._replace(outside=verdict.outside + judge(results[2], values_of(x), 0).outside)


def _call(shape: Shape, row_rank: int, dtype: str, gamma_type: str | None = None) -> Arguments:
    return {
        "x": normal(shape, dtype, 1),
        "gamma": normal(shape[-row_rank:], gamma_type or dtype, 2),
    }


def _samples() -> Samples:
    for dtype in FLOATS:
        yield dtype, _call((3, 67, 531), 1, dtype)
    yield "two axes", _call((70, 3, 7), 2, BFLOAT16, FLOAT32) | {"epsilon": 0.01}
    yield "wide", _call((3, 40_003), 1, FLOAT16)


def _small_samples(n: int) -> Samples:
    yield "two axes", _call((n + 1, 1, n, 3 * n), 2, FLOAT32)
    yield "bfloat16", _call((n, n + 30), 1, BFLOAT16, FLOAT32) | {"epsilon": 0.01}


def _refusals() -> Iterator[Refusal]:
    call = _call((2, 8), 1, FLOAT32)
    yield Refusal(call | {"x": normal((2, 8), FLOAT64)}, ["is float64"])
    yield Refusal(call | {"gamma": normal(4)}, ["gamma has shape (4,)", "trailing"])
    yield Refusal(call | {"gamma": normal((3, 2, 8))}, ["gamma", "trailing"])
    yield Refusal(call | {"epsilon": -1}, ["epsilon is -1"])
    yield Refusal(call | {"gamma": None}, ["gamma is missing"], MISSING)


def _with_add(arguments: Arguments) -> Arguments:
    x, rest = arguments["x"], {name: value for name, value in arguments.items() if name != "x"}
    return {"x1": x, "x2": normal(x.shape, x.dtype.name, 3), **rest}


def _refusals_with_add() -> Iterator[Refusal]:
    yield from (refusal._replace(arguments=_with_add(refusal.arguments)) for refusal in _refusals())
    call = _with_add(_call((2, 8), 1, FLOAT32))
    yield Refusal(call | {"x2": normal((1, 8))}, ["x2 has shape (1, 8)"])


def _formula(x: Any, gamma: Any, epsilon: float = 1e-6) -> tuple[Any, Any]:
    rstd = (x.square().mean(tuple(range(-gamma.ndim, 0)), keepdim=True) + epsilon).rsqrt()
    return x * rstd * gamma, rstd


RECORDS = [
    extend(
        "rms_norm",
        samples=_samples,
        small_samples=_small_samples,
        refusals=_refusals,
        formula=_formula,
    ),
    KernelRecord(
        add_rms_norm,
        AddRmsNorm,
        reference=_reference_with_add,
        accuracy=_accuracy_with_add,
        samples=lambda: [(name, _with_add(call)) for name, call in _samples()][-3:],
        small_samples=lambda n: [(name, _with_add(call)) for name, call in _small_samples(n)],
        refusals=_refusals_with_add,
        formula=lambda x1, x2, **rest: (*_formula(x1 + x2, **rest), x1 + x2),
    ),
]

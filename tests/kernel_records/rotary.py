"""Samples, refusals and formulas for rotary embedding and its gradient."""

from collections.abc import Iterator

from foothill.catalog.arrays import normal
from foothill.catalog.record import Arguments
from foothill.catalog.rotary import as_backward, backward_formula, formula
from foothill.core.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, FLOATS
from foothill.core.errors import MISSING
from foothill.core.tensor import Shape
from kernel_records.record import Refusal, Samples, extend


def _call(shape: Shape, table: Shape, dtype: str, table_type: str | None = None) -> Arguments:
    cos, sin = (normal(table, table_type or dtype, seed) for seed in (1, 2))
    return {"x": normal(shape, dtype), "cos": cos, "sin": sin}


def _samples() -> Samples:
    for dtype in FLOATS:
        yield dtype, _call((3, 5, 37, 2 * 83), (1, 37, 2 * 83), dtype)
    interleaved = {"mode": "interleave"}
    yield "interleave", _call((3, 67, 4, 150), (67, 1, 150), BFLOAT16, FLOAT32) | interleaved
    yield "wide", _call((3, 40_002), (40_002,), FLOAT32, FLOAT16) | interleaved


def _small_samples(n: int) -> Samples:
    yield "half", _call((n + 1, 1, n, 2 * n), (n, 2 * n), FLOAT32)
    yield "interleave", _call((n, n + 1, 2 * n), (n, 1, 2 * n), FLOAT32) | {"mode": "interleave"}
    yield "bfloat16", _call((n, 2 * n + 60), (2 * n + 60,), BFLOAT16, FLOAT32)


def _refusals() -> Iterator[Refusal]:
    call = _call((2, 3, 8), (3, 8), FLOAT32)
    yield Refusal(call | {"x": normal((2, 3, 8), FLOAT64)}, ["is float64"])
    yield Refusal(_call((2, 7), (7,), FLOAT32), ["has shape (2, 7)", "even"])
    yield Refusal(call | {"cos": normal((3, 4))}, ["cos has shape (3, 4)", "last size"])
    yield Refusal(call | {"sin": normal((2, 8))}, ["sin has shape (2, 8)", "broadcast"])
    yield Refusal(call | {"sin": normal((3, 8), FLOAT16)}, ["sin is float16", "like cos"])
    yield Refusal(call | {"mode": "neox"}, ["mode is 'neox'", "interleave"])
    yield Refusal(call | {"sin": None}, ["sin is missing"], MISSING)


RECORDS = [
    extend(
        "rotary",
        samples=_samples,
        small_samples=_small_samples,
        refusals=_refusals,
        formula=formula,
    ),
    extend(
        "rotary_backward",
        samples=lambda: [(name, as_backward(call)) for name, call in _samples()][-3:],
        small_samples=lambda n: [(name, as_backward(call)) for name, call in _small_samples(n)][:2],
        refusals=lambda: [
            refusal._replace(arguments=as_backward(refusal.arguments)) for refusal in _refusals()
        ][:3],
        formula=backward_formula,
    ),
]

"""Samples, refusals and formulas for SwiGLU and its gradient."""

from collections.abc import Iterator
from typing import Any

from foothill.catalog.arrays import normal
from foothill.catalog.record import Arguments
from foothill.catalog.swiglu import formula, shape_of_y
from foothill.core.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, FLOATS
from foothill.core.errors import MISSING
from kernel_records.record import Refusal, Samples, extend


def _with_gradient(call: Arguments) -> Arguments:
    return {"grad_y": normal(shape_of_y(call), call["x"].dtype.name, 1), **call}


def _samples() -> Samples:
    for dtype in FLOATS:
        yield dtype, {"x": normal((3, 67, 2 * 277), dtype)}
    yield "middle axis", {"x": normal((70, 6, 7), BFLOAT16), "axis": 1}
    yield "wide", {"x": normal((3, 2 * 40_003), FLOAT16)}


def _small_samples(n: int) -> Samples:
    yield "middle axis", {"x": normal((n + 1, 1, 2 * n, n + 2), FLOAT32), "axis": -2}
    yield "bfloat16", {"x": normal((n, 2 * n + 60), BFLOAT16)}


def _refusals() -> Iterator[Refusal]:
    yield Refusal({"x": normal((2, 8), FLOAT64)}, ["x is float64"])
    yield Refusal({"x": normal((3, 8)), "axis": 0}, ["x has shape (3, 8)", "axis 0", "even"])
    yield Refusal({"x": normal((2, 8)), "axis": 2}, ["axis is 2"])
    yield Refusal({"x": None}, ["x is missing"], MISSING)


def _backward_refusals() -> Iterator[Refusal]:
    yield Refusal({"grad_y": normal((2, 8)), "x": normal((2, 8))}, ["grad_y has shape", "(2, 4)"])
    yield Refusal({"grad_y": normal((2, 4), FLOAT16), "x": normal((2, 8))}, ["grad_y is float16"])


def _backward_formula(grad_y: Any, x: Any, axis: int = -1) -> Any:
    import torch

    a, b = x.chunk(2, axis)
    gate = a.sigmoid()
    return torch.cat([grad_y * b * gate * (1 + a * (1 - gate)), grad_y * a * gate], axis)


RECORDS = [
    extend(
        "swiglu",
        samples=_samples,
        small_samples=_small_samples,
        refusals=_refusals,
        formula=formula,
    ),
    extend(
        "swiglu_backward",
        samples=lambda: [(name, _with_gradient(call)) for name, call in _samples()],
        small_samples=lambda n: [(name, _with_gradient(call)) for name, call in _small_samples(n)],
        refusals=_backward_refusals,
        formula=_backward_formula,
    ),
]

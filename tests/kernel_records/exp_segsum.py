"""Samples, refusals and formulas for Mamba-2's decay matrix and its gradient."""

from collections.abc import Iterator
from typing import Any

from foothill.catalog.arrays import normal, uniform
from foothill.catalog.record import Arguments
from foothill.core.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, FLOATS
from foothill.core.errors import MISSING
from foothill.core.tensor import Shape
from kernel_records.record import Refusal, Samples, extend


def _backward_call(shape: Shape, dtype: str = FLOAT32) -> Arguments:
    square = (*shape, shape[-1])
    return {"grad_output": normal(square, dtype), "output": uniform(square, 0, 1, dtype, 1)}


def _forward_samples() -> Samples:
    for dtype in FLOATS:
        yield dtype, {"x": uniform((3, 9, 83), -2, 0.1, dtype)}
    yield "in panels", {"x": uniform((2, 1030), -0.1, 0, FLOAT16)}


def _backward_samples() -> Samples:
    for dtype in FLOATS:
        yield dtype, _backward_call((3, 9, 83), dtype)
    yield "short", _backward_call((5, 3))
    yield "in panels", _backward_call((2, 1030), FLOAT16)


def _small_forwards(n: int) -> Samples:
    yield "float32", {"x": normal((n, n + 2, n + 16)) / 3}
    yield "one line", {"x": normal(n + 1, BFLOAT16)}


def _small_backwards(n: int) -> Samples:
    yield "float32", _backward_call((n, 1, n + 16))
    yield "bfloat16", _backward_call((n - 1, n + 1, n + 2), BFLOAT16)


def _forward_refusals() -> Iterator[Refusal]:
    yield Refusal({"x": normal(3, FLOAT64)}, ["x is float64", "bfloat16"])
    yield Refusal({"x": normal(())}, ["x has 0 dimensions"])
    yield Refusal({"x": normal((2, 3))}, ["x has 2 dimensions", "3 to 4"], product="a2")
    yield Refusal({"x": normal((1, 2, 3))}, ["not listed", "a3 and a2"], product="950")


def _backward_refusals() -> Iterator[Refusal]:
    call = _backward_call((1, 2, 3))
    yield Refusal(_backward_call((1, 2, 3), FLOAT64), ["grad_output is float64"])
    yield Refusal(dict.fromkeys(call, normal(3)), ["grad_output", "at least 2"])
    yield Refusal(dict.fromkeys(call, normal((1, 1, 3, 4))), ["grad_output", "equal"])
    yield Refusal(call | {"output": normal((1, 2, 3, 3), FLOAT16)}, ["output is float16"])
    yield Refusal(call | {"output": normal((1, 1, 3, 3))}, ["output has shape"])
    yield Refusal(call | {"output": None}, ["output is missing"], MISSING)
    yield Refusal(_backward_call((2, 3)), ["grad_output has 3 dimensions", "4 to 5"], product="a2")
    yield Refusal(call, ["does not support"], product="training")


def _forward_formula(x: Any) -> Any:
    sums = x.cumsum(-1)
    return (sums[..., :, None] - sums[..., None, :]).tril().exp().tril()


def _backward_formula(grad_output: Any, output: Any) -> Any:
    import torch

    terms = grad_output * output
    return torch.stack([terms[..., k:, :k].sum((-1, -2)) for k in range(terms.shape[-1])], -1)


RECORDS = [
    extend(
        "exp_segsum_backward",
        samples=_backward_samples,
        small_samples=_small_backwards,
        refusals=_backward_refusals,
        formula=_backward_formula,
    ),
    extend(
        "exp_segsum",
        samples=_forward_samples,
        small_samples=_small_forwards,
        refusals=_forward_refusals,
        formula=_forward_formula,
    ),
]

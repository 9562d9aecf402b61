"""Samples, refusals and formulas for RMSNorm's gradients."""

from collections.abc import Iterator

from foothill.catalog.arrays import normal
from foothill.catalog.record import Arguments
from foothill.catalog.rms_norm_backward import formula, with_rstd
from foothill.core.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOATS
from foothill.core.tensor import Shape
from kernel_records.record import Refusal, Samples, extend


def _call(shape: Shape, row_rank: int, dtype: str, gamma_type: str | None = None) -> Arguments:
    gamma = normal(shape[-row_rank:], gamma_type or dtype, 2)
    return with_rstd(normal(shape, dtype), normal(shape, dtype, 1), gamma)


def _samples() -> Samples:
    for dtype in FLOATS:
        yield dtype, _call((3, 67, 531), 1, dtype)
    yield "many rows", _call((2500, 3, 7), 2, BFLOAT16, FLOAT32)
    yield "wide", _call((3, 40_003), 1, FLOAT16)


def _small_samples(n: int) -> Samples:
    yield "two axes", _call((n + 1, 1, n, 3 * n), 2, FLOAT32)
    yield "bfloat16", _call((n, n + 30), 1, BFLOAT16, FLOAT32)
    yield "wide", _call((n, n + 8200), 1, FLOAT16)


def _refusals() -> Iterator[Refusal]:
    call = _call((2, 8), 1, FLOAT32)
    yield Refusal(call | {"grad_y": normal((2, 8), FLOAT16)}, ["grad_y is float16"])
    yield Refusal(call | {"gamma": normal(4)}, ["gamma has shape (4,)", "trailing"])
    yield Refusal(call | {"rstd": normal(2)}, ["rstd has shape (2,)", "(2, 1)"])


RECORDS = [
    extend(
        "rms_norm_backward",
        samples=_samples,
        small_samples=_small_samples,
        refusals=_refusals,
        formula=formula,
    ),
]

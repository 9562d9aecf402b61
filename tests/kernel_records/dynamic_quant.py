"""Samples, refusals and formulas for the dynamic quantisations."""

from collections.abc import Iterator

from foothill.catalog.arrays import normal, uniform
from foothill.catalog.record import Arguments
from foothill.core.dtypes import BFLOAT16, E4M3FN, E5M2, FLOAT16, FLOAT32, FLOAT64, HIFLOAT8, INT8
from foothill.core.errors import MISSING
from foothill.core.tensor import Shape
from kernel_records.record import Refusal, Samples, extend


def _call(shape: Shape, x_type: str, dtype: str, smooth_type: str | None = None) -> Arguments:
    smooth = {"smooth_scales": uniform(shape[-1], 0.5, 2, smooth_type)} if smooth_type else {}
    return {"x": normal(shape, x_type), **smooth, "dtype": dtype}


def _with_norm(call: Arguments) -> Arguments:
    """Where there are smooth scales, there is a beta too."""
    x, rest = call["x"], {name: value for name, value in call.items() if name != "x"}
    beta = {"beta": normal(x.shape[-1], FLOAT32, 3)} if "smooth_scales" in call else {}
    gamma = normal(x.shape[-1], x.dtype.name, 2)
    return {"x1": x, "x2": normal(x.shape, x.dtype.name, 1), "gamma": gamma, **beta, **rest}


def _samples() -> Samples:
    yield INT8, _call((3, 67, 531), BFLOAT16, INT8)
    yield HIFLOAT8, _call((3, 67, 531), FLOAT16, HIFLOAT8, FLOAT16)
    yield E4M3FN, _call((70, 3, 21), FLOAT32, E4M3FN, BFLOAT16)
    yield "wide", _call((3, 40_003), FLOAT16, E5M2)


def _small_samples(n: int) -> Samples:
    yield "smoothed", _call((n + 1, 1, 3 * n), FLOAT32, INT8, FLOAT32)
    yield HIFLOAT8, _call((n, n + 30), BFLOAT16, HIFLOAT8)
    yield "wide", _call((n, n + 8200), FLOAT16, E4M3FN, FLOAT16)


def _refusals() -> Iterator[Refusal]:
    call = _call((2, 8), FLOAT32, INT8)
    yield Refusal(call | {"x": normal((2, 8), FLOAT64)}, ["is float64"])
    yield Refusal(
        call | {"smooth_scales": normal((2, 8))}, ["smooth_scales has shape (2, 8)", "(8,)"]
    )
    yield Refusal(call | {"dtype": "int4"}, ["dtype is int4", "hifloat8"])


def _refusals_after_a_norm() -> Iterator[Refusal]:
    yield from (
        refusal._replace(arguments=_with_norm(refusal.arguments)) for refusal in _refusals()
    )
    call = _with_norm(_call((2, 8), FLOAT32, INT8))
    yield Refusal(call | {"x2": normal((1, 8))}, ["x2 has shape (1, 8)"])
    yield Refusal(call | {"epsilon": -1}, ["epsilon is -1"])
    yield Refusal(call | {"gamma": None}, ["gamma is missing"], MISSING)


RECORDS = [
    extend(
        "dynamic_quant",
        samples=_samples,
        small_samples=_small_samples,
        refusals=_refusals,
        formula=None,
    ),
    extend(
        "add_rms_norm_dynamic_quant",
        samples=lambda: [(name, _with_norm(call)) for name, call in _samples()],
        small_samples=lambda n: [(name, _with_norm(call)) for name, call in _small_samples(n)],
        refusals=_refusals_after_a_norm,
        formula=lambda x1, x2, **_: (None, None, x1 + x2),
    ),
]

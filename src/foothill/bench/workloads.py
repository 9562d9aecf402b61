"""The calls that are timed, with their data and the check of their results."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

import foothill
from foothill import dtypes
from foothill.dtypes import BFLOAT16, FLOAT16, FLOAT32, INT8, INT32, QUANTIZED
from foothill.reference import accuracy
from foothill.reference.accuracy import Verdict
from foothill.tensor import Array, Shape

SLOW_DECAY, FAST_DECAY = 0.1, 1.0

# The float64 reference takes about this many elements at a time.
_PIECE_ELEMENTS = 2**20


@dataclass(frozen=True)
class Workload:
    operator: str
    label: str
    # The first `batched` arguments share `batch_axis` with the results.
    make_arguments: Callable[[], Sequence[Any]]
    batched: int = 1
    batch_axis: int | None = 0
    options: dict[str, Any] = field(default_factory=dict)
    # The share of each batched argument that must be read.
    share_read: float = 1

    @functools.cached_property
    def arguments(self) -> Sequence[Any]:
        return self.make_arguments()

    def converted(self, convert: Callable[[Any], Any]) -> "Workload":
        arguments = [convert(each) if hasattr(each, "shape") else each for each in self.arguments]
        return replace(self, make_arguments=lambda: arguments)

    def bound(self, out: Array | None = None) -> Callable[[], Any]:
        options = self.options if out is None else {**self.options, "out": out}
        return functools.partial(getattr(foothill, self.operator), *self.arguments, **options)

    def sources(self) -> list[Array]:
        return [each for each in self.arguments if hasattr(each, "shape")][: self.batched]

    def verdicts(self, result: Any) -> Iterator[Verdict]:
        """Checks the result against float64, a piece at a time."""
        check = functools.partial(getattr(accuracy, self.operator), **self.options)
        if (axis := self.batch_axis) is None:
            yield check(result, *self.arguments)
            return
        shape = self.arguments[0].shape
        step = max(_PIECE_ELEMENTS * shape[axis] // int(np.prod(shape)), 1)
        for first in range(0, shape[axis], step):
            piece = (slice(None),) * axis + (slice(first, first + step),)
            inputs = [each[piece] for each in self.arguments[: self.batched]]
            if isinstance(result, tuple):
                outputs = [None if each is None else each[piece] for each in result]
            else:
                outputs = result[piece]
            yield check(outputs, *inputs, *self.arguments[self.batched :])

    def verdict(self, result: Any) -> Verdict:
        return functools.reduce(Verdict.merged, self.verdicts(result))

    def accepts(self, verdict: Verdict) -> bool:
        is_quantized = self.operator == "add_rms_norm_quant"
        return verdict.passed and (not is_quantized or verdict.is_rarely_misrounded)

    def describe_error(self, verdict: Verdict) -> str:
        if self.operator == "add_rms_norm_quant":
            return f"{1e6 * verdict.misrounded / verdict.elements:.1f} ppm"
        if self.operator in ("normf", "norm", "exp_segsum"):
            return f"{verdict.worst_ulps:.2f} ulp"
        return f"{verdict.relative_error:.1e}" if verdict.worst_error else "0"


def _normal(shape: Shape, dtype: str, seed: int = 0) -> NDArray[Any]:
    values = np.random.default_rng(seed).standard_normal(shape, np.float32)
    return values.astype(dtypes.STORAGE[dtype], copy=False)


def _uniform(shape: Shape, low: float, high: float, dtype: str) -> NDArray[Any]:
    return np.random.default_rng(0).uniform(low, high, shape).astype(dtypes.STORAGE[dtype])


def _text(shape: Sequence[int]) -> str:
    return "x".join(map(str, shape))


def quant(rows: int, dtype: str, output: str = INT8, width: int = 4096) -> Workload:
    def arguments() -> Sequence[Any]:
        x1, x2 = (_normal((rows, width), dtype, seed) for seed in (1, 2))
        gamma, scales = _uniform((width,), 0.5, 1.5, dtype), _uniform((width,), 0.02, 0.04, FLOAT32)
        return x1, x2, gamma, scales, _uniform((width,), -8, 8, INT32)

    label = f"{rows}x{width} {dtype} to {output.removeprefix('float8_')}"
    return Workload("add_rms_norm_quant", label, arguments, batched=2, options={"dtype": output})


def upsample(operator: str, shape: Shape, size: Shape, dtype: str, layout: str) -> Workload:
    stored = shape if layout == "NCDHW" else (shape[0], *shape[2:], shape[1])
    return Workload(
        operator,
        f"{_text(shape)} {dtype} {layout}",
        lambda: (_normal(stored, dtype), size),
        batch_axis=layout.index("C"),
        options={"layout": layout},
    )


def segsum(shape: Shape, dtype: str, decay: float = SLOW_DECAY) -> Workload:
    label = f"{_text(shape)} {dtype}{' fast decay' if decay == FAST_DECAY else ''}"
    return Workload("exp_segsum", label, lambda: [_uniform(shape, -decay, 0, dtype)], batch_axis=1)


def segsum_backward(shape: Shape, dtype: str, decay: float = SLOW_DECAY) -> Workload:
    forward, length = segsum(shape, dtype, decay), shape[-1]
    return Workload(
        "exp_segsum_backward",
        forward.label,
        lambda: (_normal((*shape, length), dtype), forward.bound()()),
        batched=2,
        batch_axis=1,
        share_read=(length - 1) / length / 2,
    )


def normf(power: int) -> Workload:
    n = 2**power
    return Workload(
        "normf", f"2^{power} float32", lambda: (n, _normal((n,), FLOAT32)), batch_axis=None
    )


def norm(shape: Shape) -> Workload:
    return Workload("norm", f"{_text(shape)} float32", lambda: [_normal(shape, FLOAT32)])


def _upsample_backward() -> Iterator[Workload]:
    for shape, size in [
        ((1, 64, 64, 256, 256), (32, 128, 128)),
        ((1, 128, 40, 85, 85), (20, 42, 42)),
    ]:
        for dtype in (FLOAT32, BFLOAT16):
            for layout in ("NCDHW", "NDHWC"):
                yield upsample("upsample_nearest3d_backward", shape, size, dtype, layout)


def _segsums(make: Callable[[Shape, str, float], Workload]) -> Iterator[Workload]:
    for decay in (SLOW_DECAY, FAST_DECAY):
        for shape in [(1, 128, 8, 256), (8, 24, 32, 64)]:
            for dtype in (FLOAT32, BFLOAT16):
                yield make(shape, dtype, decay)


def _quants() -> Iterator[Workload]:
    for dtype in (FLOAT16, BFLOAT16):
        for output in QUANTIZED:
            yield quant(8192, dtype, output)
    for rows in (512, 32, 1):
        for dtype in (FLOAT16, BFLOAT16):
            yield quant(rows, dtype)


# Generators, so that only one workload's data exists at a time.
SUITES: dict[str, Callable[[], Iterator[Workload]]] = {
    "add_rms_norm_quant": _quants,
    "upsample_nearest3d_backward": _upsample_backward,
    "exp_segsum_backward": lambda: _segsums(segsum_backward),
    "normf": lambda: map(normf, (20, 26)),
    "upsample_nearest3d": lambda: (
        upsample("upsample_nearest3d", (1, 64, 32, 128, 128), (64, 256, 256), dtype, layout)
        for dtype in (FLOAT32, BFLOAT16)
        for layout in ("NCDHW", "NDHWC")
    ),
    "exp_segsum": lambda: _segsums(segsum),
}

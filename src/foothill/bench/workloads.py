"""The calls that are timed, with their data and the check of their results."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

import foothill
from foothill.core import dtypes
from foothill.core.dtypes import FLOAT32, INT8, INT32
from foothill.core.tensor import Array, Shape
from foothill.reference import accuracy
from foothill.reference.accuracy import Verdict

SLOW_DECAY, FAST_DECAY = 0.1, 1.0

# The float64 reference takes about this many elements at a time, from the first piece to the last.
_PIECE_ELEMENTS, _MOST_PIECES = 2**20, 8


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
    # A plainer call to be timed beside this one, and what sets it apart.
    twin: "tuple[str, Workload] | None" = None
    has_peers: bool = True

    @functools.cached_property
    def arguments(self) -> Sequence[Any]:
        return self.make_arguments()

    def converted(self, convert: Callable[[Any], Any]) -> "Workload":
        arguments = [convert(each) if hasattr(each, "shape") else each for each in self.arguments]
        return replace(self, make_arguments=lambda: arguments)

    def beside(self, name: str, twin: "Workload") -> "Workload":
        return replace(self, twin=(name, twin))

    def rearranged(self, name: str, arrange: Callable[[Any], Any]) -> "Workload":
        """The same values in other strides, beside the contiguous call."""

        def arguments() -> Sequence[Any]:
            sources = {id(each) for each in self.sources()}
            return [arrange(each) if id(each) in sources else each for each in self.arguments]

        changes: Any = {"label": f"{self.label} {name}", "make_arguments": arguments}
        return replace(self, **changes, has_peers=False).beside("contiguous", self)

    def bound(self) -> Callable[[], Any]:
        return functools.partial(getattr(foothill, self.operator), *self.arguments, **self.options)

    def preallocated(self, result: Any) -> Callable[[], Any]:
        """Writes over an earlier result, if the operator takes `out`."""
        call: Callable[..., Any] = self.bound()
        return call if self.operator == "normf" else functools.partial(call, out=result)

    def sources(self) -> list[Array]:
        return [each for each in self.arguments if hasattr(each, "shape")][: self.batched]

    def verdicts(self, result: Any) -> Iterator[Verdict]:
        """Checks the result against float64, in evenly spaced pieces."""
        check = functools.partial(getattr(accuracy, self.operator), **self.options)
        if (axis := self.batch_axis) is None:
            yield check(result, *self.arguments)
            return
        shape = self.arguments[0].shape
        step = max(_PIECE_ELEMENTS * shape[axis] // int(np.prod(shape)), 1)
        pieces = -(-shape[axis] // step)
        for first in step * np.linspace(0, pieces - 1, min(pieces, _MOST_PIECES), dtype=int):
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


def quant(shape: Shape, dtype: str, output: str = INT8) -> Workload:
    def arguments() -> Sequence[Any]:
        x1, x2, width = _normal(shape, dtype, 1), _normal(shape, dtype, 2), shape[-1]
        gamma, scales = _uniform((width,), 0.5, 1.5, dtype), _uniform((width,), 0.02, 0.04, FLOAT32)
        return x1, x2, gamma, scales, _uniform((width,), -8, 8, INT32)

    label = f"{_text(shape)} {dtype} to {output.removeprefix('float8_')}"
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


def normf(power: int, times: int = 1) -> Workload:
    n, label = times * 2**power, f"{times}x2^{power} float32".removeprefix("1x")
    return Workload("normf", label, lambda: (n, _normal((n,), FLOAT32)), batch_axis=None)


def norm(shape: Shape) -> Workload:
    return Workload("norm", f"{_text(shape)} float32", lambda: [_normal(shape, FLOAT32)])

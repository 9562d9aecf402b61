"""The records of Mamba-2's decay matrix and of ExpSegsumBackward."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from foothill import reference
from foothill.catalog import exp_segsum_ranges
from foothill.catalog.arrays import Lazy
from foothill.catalog.recipe import (
    NON_FINITE,
    ONE_ROUNDING,
    Draws,
    Recipe,
    named,
    ties,
    typed,
    with_special_values,
    without_a_page,
)
from foothill.catalog.record import Arguments, Golden, Record
from foothill.catalog.tolerance import Ranges
from foothill.catalog.workload import Workload, as_views, shape_label, tenfold
from foothill.core import dtypes
from foothill.core.dtypes import BFLOAT16, FLOAT32, FLOATS
from foothill.core.float_mode import standard_floats
from foothill.core.tensor import Array, Shape
from foothill.ops.exp_segsum import ExpSegsum, ExpSegsumBackward, exp_segsum, exp_segsum_backward
from foothill.reference.accuracy import Verdict, judge
from foothill.reference.pieces import plain
from foothill.reference.rounding import nearest, ulp, values_of


def _segsum_slack(length: int, magnitudes: Any) -> Any:
    return length * 2**-23 * magnitudes + exp_segsum_ranges.product_underflow(length)


def _forward_accuracy(result: Array, x: Array) -> Verdict:
    exact = values_of(reference.exp_segsum(x, rounded=False))
    return judge(result, exact, ulp(exact, dtypes.FLOAT32))


@standard_floats
def _backward_accuracy(result: Array, grad_output: Array, output: Array) -> Verdict:
    exact = values_of(reference.exp_segsum_backward(grad_output, output, rounded=False))
    sizes = (np.abs(values_of(matrix)).astype(np.float32) for matrix in (grad_output, output))
    magnitudes = reference.exp_segsum_backward(*sizes, rounded=False)
    return judge(result, exact, _segsum_slack(exact.shape[-1], magnitudes))


def _forward_tolerance(name: str, arguments: Arguments) -> Ranges:
    return Ranges(exp_segsum_ranges.of_forward(plain(arguments["x"])), cancels=False)


def _backward_tolerance(name: str, arguments: Arguments) -> Ranges:
    matrices = plain(arguments["grad_output"]), plain(arguments["output"])
    return Ranges(exp_segsum_ranges.of_backward(*matrices), cancels=True)


_SEGMENTS = {
    "aligned": (1, 2, 64),
    "tails": (2, 1, 3, 83),
    "short": (2, 3, 7),
    "single": (1, 2, 1),
    "long": (1, 1, 257),
    "empty": (0, 2, 16),
}


def _backward_cases(draws: Draws, dtype: str) -> Iterator[Recipe]:
    def call(shape: Shape) -> dict[str, Any]:
        decay = reference.exp_segsum(draws.uniform(shape, -0.2, 0, dtype))
        return {"grad_output": draws.uniform(decay.shape, -1, 1, dtype), "output": decay}

    def against_ones(grad: NDArray[Any]) -> dict[str, Any]:
        return {"grad_output": grad, "output": np.ones_like(grad)}

    for name, shape in _SEGMENTS.items():
        yield Recipe(name, call(shape))
    yield Recipe("ones", against_ones(typed(np.ones((1, 1, 19, 19)), dtype)), is_exact=True)
    for name, value, readings in [
        ("upper-triangle", 99, ()),
        ("upper-nans", np.nan, (NON_FINITE,)),
    ]:
        arguments = call((1, 2, 37))
        for array in arguments.values():
            array[..., ~np.tri(37, k=-1, dtype=bool)] = value
        yield Recipe(name, arguments, readings)
    special = call((1, 3, 37))
    special["grad_output"][0, [0, 1, 2], [9, 20, 36], [4, 19, 30]] = np.inf, np.nan, -np.inf
    yield Recipe("special-values", special, (NON_FINITE,))
    huge = typed(np.outer([1, -1, 0.25], [1, 1]) * float(dtypes.float_limits(dtype).max), dtype)
    for name, pairs in [("ties", ties(16, dtype)), ("overflow", huge)]:
        grad = np.zeros((1, len(pairs), 3, 3), pairs.dtype)
        grad[0, :, 2, :2] = pairs
        yield Recipe(name, against_ones(grad), (ONE_ROUNDING,), is_exact=True)


def _clear_of_ties(x: NDArray[Any], dtype: str) -> NDArray[Any]:
    """The values whose exp any fair kernel rounds in the same direction."""
    exact = np.exp(x.astype(np.float64))
    chosen: NDArray[Any] = x[np.abs(exact - nearest(exact, dtype)) < 0.4 * ulp(exact, dtype)]
    return chosen


def _forward_cases(draws: Draws, dtype: str) -> Iterator[Recipe]:
    for name, shape in _SEGMENTS.items():
        yield Recipe(name, {"x": draws.uniform(shape, -0.2, 0, dtype)})
    yield Recipe("underflow", {"x": draws.uniform((1, 2, 37), -9, 0, dtype)})
    yield Recipe("overflow", {"x": draws.uniform((1, 2, 37), 0, 9, dtype)})
    yield Recipe(
        "special-values", {"x": with_special_values(draws.uniform((1, 5, 37), -1, 0, dtype))}
    )
    if dtype != FLOAT32:  # float32 may be off by a step, so it has no exact case
        terms = _clear_of_ties(draws.branch(dtype).uniform((128,), -3, 0, dtype), dtype)
        yield Recipe("rounding", {"x": terms[:64].reshape(1, 32, 2)}, is_exact=True)


def _in_each_type(
    cases: Callable[[Draws, str], Iterator[Recipe]], draws: Draws
) -> Iterator[Recipe]:
    for dtype in FLOATS:
        yield from named(dtype, cases(draws, dtype))


def mamba2_segsum(x: Any) -> Any:
    """exp_segsum in PyTorch, in the steps that Mamba-2's own code takes."""
    length = x.shape[-1]
    ones = x.new_ones(length, length, dtype=bool)
    terms = x[..., None].expand(*x.shape, length).masked_fill(~ones.tril(-1), 0)
    return terms.cumsum(-2).masked_fill_(~ones.tril(), -math.inf).exp_()


def _page_steps(grad_output: Any, output: Any) -> Any:
    upper = output.new_ones(output.shape[-2:], dtype=bool).triu()
    sums = (grad_output * output).masked_fill_(upper, 0).flip(-2).cumsum(-2).flip(-2)
    return sums.masked_fill_(upper, 0).sum(-1)


def _forward_workload(shape: Shape, dtype: str = FLOAT32, is_fast: bool = False) -> Workload:
    """A fast decay soon reaches the subnormals, which slow some processors down."""
    label = f"{shape_label(shape)} {dtype}{' fast decay' * is_fast}"
    x = Lazy.uniform(shape, -1 if is_fast else -0.1, 0, dtype)
    return Workload(label, {"x": x}, has_wide_loads=False)


def _backward_workload(shape: Shape, dtype: str = FLOAT32, is_fast: bool = False) -> Workload:
    forward, length = _forward_workload(shape, dtype, is_fast), shape[-1]
    grad = Lazy.normal((*shape, length), dtype)
    output = grad._replace(make=lambda: exp_segsum(forward.arguments["x"].make()))
    arguments = {"grad_output": grad, "output": output}
    return Workload(forward.label, arguments, share_read=(length - 1) / length / 2)


def _headline(make: Callable[..., Workload]) -> Iterator[Workload]:
    for shape in [(1, 128, 8, 256), (8, 24, 32, 64)]:
        yield make(shape)
        yield make(shape, BFLOAT16).beside(FLOAT32, make(shape))
        for dtype in (FLOAT32, BFLOAT16):
            yield make(shape, dtype, is_fast=True).beside("slow", make(shape, dtype))


# Mamba-2 130M: 24 heads, and 2,048 tokens in chunks of 256.
_LAYER = 1, 24, 8, 256

RECORDS = [
    Record(
        exp_segsum_backward,
        ExpSegsumBackward,
        reference=reference.exp_segsum_backward,
        accuracy=_backward_accuracy,
        golden=Golden(_backward_tolerance, functools.partial(_in_each_type, _backward_cases)),
        workloads={
            "exp_segsum_backward": lambda: _headline(_backward_workload),
            "views": lambda: as_views(_backward_workload((4, 24, 8, 256))),
            "shapes": lambda: map(_backward_workload, [(64, 128, 16, 16), (1, 1, 1, 4096)]),
            "scaling": lambda: tenfold(lambda n: _backward_workload((1, 32 * n, 8, 256))),
            "layers": lambda: [_backward_workload(_LAYER)],
        },
        peers=lambda _: {"eager": _page_steps},
    ),
    Record(
        exp_segsum,
        ExpSegsum,
        reference=reference.exp_segsum,
        accuracy=_forward_accuracy,
        golden=Golden(
            _forward_tolerance,
            lambda draws: without_a_page(_in_each_type(_forward_cases, draws)),
        ),
        workloads={
            "exp_segsum": lambda: _headline(_forward_workload),
            "shapes": lambda: [_forward_workload((1, 1, 1, 4096))],
            "layers": lambda: [_forward_workload(_LAYER)],
        },
        peers=lambda _: {"eager": mamba2_segsum},
        error_unit="ulp",
    ),
]

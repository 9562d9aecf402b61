"""The records of rotary embedding and its gradient."""

import functools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from foothill import reference
from foothill.catalog.arrays import Lazy
from foothill.catalog.bounds import Bounds
from foothill.catalog.recipe import (
    Draws,
    Recipe,
    in_each_float,
    tie_factors,
    typed,
    with_special_values,
)
from foothill.catalog.record import Arguments, Golden, Race, Record
from foothill.catalog.tolerance import Ranges
from foothill.catalog.workload import Workload, shape_label
from foothill.core.dtypes import BFLOAT16
from foothill.core.tensor import Array, Shape
from foothill.ops.rotary import MODES, Rotary, RotaryBackward, rotary, rotary_backward
from foothill.reference.pieces import lines_in_pieces, plain
from foothill.reference.rotary import rotary_backward as backward_reference
from foothill.reference.rotary import turned
from foothill.reference.rounding import Float64, values_of


def _slack(first: Float64, second: Float64) -> list[Float64]:
    """The slack of a sum of two float32 products."""
    return [2.0**-22 * (np.abs(first) + np.abs(second)) + 2.0**-148]


def _slacks(x: Array, cos: Array, sin: Array, mode: str = "half") -> list[Float64]:
    x, cos, sin = map(values_of, (x, cos, sin))
    return _slack(x * cos, turned(x, mode) * sin)


def _backward_slacks(grad_y: Array, cos: Array, sin: Array, mode: str = "half") -> list[Float64]:
    grad_y, cos, sin = map(values_of, (grad_y, cos, sin))
    return _slack(grad_y * cos, turned(grad_y * sin, mode))


_FORWARD = Bounds(reference.rotary, _slacks)
_BACKWARD = Bounds(backward_reference, _backward_slacks)


def _tolerance(bounds: Bounds, name: str, arguments: Arguments) -> Ranges:
    names = [key for key in arguments if key != "mode"]
    arrays = np.broadcast_arrays(*(plain(arguments[key]) for key in names))
    calls = (
        (place, arguments | {key: array[place] for key, array in zip(names, arrays, strict=True)})
        for place in lines_in_pieces(arrays[0].shape, -1)
    )
    return Ranges(bounds.ranges(calls), cancels=True)


def as_backward(call: Any) -> Arguments:
    return {"grad_y" if name == "x" else name: value for name, value in call.items()}


def _cases(draws: Draws, dtype: str) -> Iterator[Recipe]:
    """The tables are random, so a kernel cannot lean on their halves being alike."""

    def call(shape: Shape, table: Shape, mode: str = "half") -> Arguments:
        cos, sin = (draws.uniform(table, -1, 1, dtype) for _ in range(2))
        return {"x": draws.uniform(shape, -2, 2, dtype), "cos": cos, "sin": sin, "mode": mode}

    for mode in MODES:
        yield Recipe(f"bnsd-{mode}", call((2, 3, 5, 128), (1, 1, 5, 128), mode))
        yield Recipe(f"bsnd-tails-{mode}", call((2, 5, 3, 70), (2, 5, 1, 70), mode))
    yield Recipe("empty", call((0, 4, 64), (0, 1, 64)))
    special = call((6, 2, 72), (6, 1, 72))
    with_special_values(special["x"])
    yield Recipe("special-values", special)
    no_sine = {"sin": typed(np.zeros((2, 1, 72)), dtype)}
    yield Recipe("rounding", call((2, 2, 72), (2, 1, 72)) | no_sine, is_exact=True)
    factors = {"x": tie_factors((2, 2, 72), dtype), "cos": typed(np.full((2, 1, 72), 1.5), dtype)}
    yield Recipe("ties", {**factors, **no_sine, "mode": "half"}, is_exact=True)


def _backward_cases(draws: Draws, dtype: str) -> Iterator[Recipe]:
    return (
        recipe._replace(arguments=as_backward(recipe.arguments)) for recipe in _cases(draws, dtype)
    )


def _turned_in_pytorch(x: Any, mode: str) -> Any:
    import torch

    if mode == "half":
        a, b = x.chunk(2, -1)
        return torch.cat([-b, a], -1)
    return torch.stack([-x[..., 1::2], x[..., ::2]], -1).flatten(-2)


def formula(x: Any, cos: Any, sin: Any, mode: str = "half") -> Any:
    return x * cos + _turned_in_pytorch(x, mode) * sin


def backward_formula(grad_y: Any, cos: Any, sin: Any, mode: str = "half") -> Any:
    return grad_y * cos - _turned_in_pytorch(grad_y * sin, mode)


def _race(kernels: Any, arguments: Arguments) -> Race:
    """Both work in place."""
    import torch

    x, cos, sin = arguments.values()
    batch, _, length, width = x.shape
    theirs, ours = x.clone(), x.clone()
    tokens, positions = (
        theirs.transpose(1, 2).view(batch * length, -1),
        torch.arange(length).repeat(batch),
    )
    cache = torch.cat([table[0, 0, :, : width // 2] for table in (cos, sin)], -1)

    def vllm() -> Any:
        kernels.rotary_embedding(positions, tokens, None, width, cache, True)
        return theirs

    return Race(vllm, lambda: rotary(ours, cos, sin, out=ours))


def _positions_first(x: NDArray[Any]) -> NDArray[Any]:
    return np.ascontiguousarray(x.swapaxes(1, 2)).swapaxes(1, 2)


def _workload(shape: Shape) -> Workload:
    """The transposed view that models pass, and real RoPE's tables."""
    *_, length, width = shape

    def table(function: np.ufunc) -> Lazy:
        angles = np.arange(length)[:, None] * 1e4 ** (
            -2 * (np.arange(width) % (width // 2)) / width
        )
        return Lazy(
            (1, 1, length, width), BFLOAT16, lambda: typed(function(angles)[None, None], BFLOAT16)
        )

    arguments = {"x": Lazy.normal(shape, BFLOAT16), "cos": table(np.cos), "sin": table(np.sin)}
    return Workload(f"{shape_label(shape)} bfloat16", arguments, arrange=_positions_first)


def _backward_workload(shape: Shape) -> Workload:
    forward = _workload(shape)
    return replace(forward, arguments=as_backward(forward.arguments))


RECORDS = [
    Record(
        rotary,
        Rotary,
        reference=reference.rotary,
        accuracy=_FORWARD.accuracy,
        golden=Golden(functools.partial(_tolerance, _FORWARD), in_each_float(_cases)),
        workloads={
            "rotary": lambda: [_workload((4, 32, 2048, 128))],
            "layers": lambda: [_workload((1, 32, 2048, 128))],
        },
        peers=lambda _: {"eager": formula},
        vllm=_race,
    ),
    Record(
        rotary_backward,
        RotaryBackward,
        reference=backward_reference,
        accuracy=_BACKWARD.accuracy,
        golden=Golden(functools.partial(_tolerance, _BACKWARD), in_each_float(_backward_cases)),
        workloads={"rotary_backward": lambda: [_backward_workload((4, 32, 2048, 128))]},
        peers=lambda _: {"eager": backward_formula},
    ),
]

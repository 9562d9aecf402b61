"""The records of SwiGLU and its gradient."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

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
from foothill.ops.swiglu import Swiglu, SwigluBackward, swiglu, swiglu_backward
from foothill.reference.pieces import lines_in_pieces, plain
from foothill.reference.rounding import Float64, values_of
from foothill.reference.swiglu import sigmoid
from foothill.reference.swiglu import swiglu_backward as backward_reference


def _slack(a: Float64, size: Float64, factor: Float64) -> Float64:
    """The slack of sigmoid(a) * size * factor. Below a = -88.4, float32's sigmoid is 0."""
    share = 2.0**-22 * (3 + np.maximum(-a, 0))
    return np.asarray((share * sigmoid(a) * size + 2.0**-120) * np.abs(factor) + 2.0**-148)


def _slacks(x: Array, axis: int = -1) -> list[Float64]:
    a, b = np.split(values_of(x), 2, axis)
    return [_slack(a, np.abs(a), b)]


def _backward_slacks(grad_y: Array, x: Array, axis: int = -1) -> list[Float64]:
    grad, (a, b) = values_of(grad_y), np.split(values_of(x), 2, axis)
    for_a = _slack(a, 1 + np.abs(a), grad * b) + 2.0**-149 * np.abs(b)
    return [np.concatenate([for_a, _slack(a, np.abs(a), grad)], axis)]


_FORWARD = Bounds(reference.swiglu, _slacks)
_BACKWARD = Bounds(backward_reference, _backward_slacks)


def _tolerance(bounds: Bounds, name: str, arguments: Arguments) -> Ranges:
    arrays = {key: plain(value) for key, value in arguments.items() if key != "axis"}
    calls = (
        (place, arguments | {key: array[place] for key, array in arrays.items()})
        for place in lines_in_pieces(arrays["x"].shape, int(arguments.get("axis", -1)))
    )
    return Ranges(bounds.ranges(calls), cancels=True)


def shape_of_y(call: Arguments) -> Shape:
    return tuple(np.split(call["x"], 2, call.get("axis", -1))[0].shape)


def _cases(draws: Draws, dtype: str) -> Iterator[Recipe]:
    def call(shape: Shape, axis: int = -1, size: float = 4) -> Arguments:
        return {"x": draws.uniform(shape, -size, size, dtype), "axis": axis}

    shapes = {"aligned": (8, 256), "tails": (33, 270), "wide": (2, 16398), "empty": (0, 64)}
    yield from (Recipe(name, call(shape)) for name, shape in shapes.items())
    yield Recipe("middle-axis", call((3, 6, 40), 1))
    yield Recipe("large-values", call((4, 200), size=200))
    yield Recipe("special-values", {"x": with_special_values(call((6, 72))["x"]), "axis": -1})
    # From 48 up, the sigmoid is 1 even in float64. One product is left to round.
    yield Recipe(
        "rounding", {"x": draws.uniform((2, 144), 48, 64, dtype), "axis": -1}, is_exact=True
    )


def _tied_products(dtype: str) -> Arguments:
    """Each a is 48, which is 1.5 times a power of two, and whose sigmoid is 1."""
    halves = typed(np.full((2, 72), 48), dtype), tie_factors((2, 72), dtype)
    return {"x": np.concatenate(halves, -1), "axis": -1}


def _forward_cases(draws: Draws, dtype: str) -> Iterator[Recipe]:
    yield from _cases(draws, dtype)
    yield Recipe("ties", _tied_products(dtype), is_exact=True)


def _backward_cases(draws: Draws, dtype: str) -> Iterator[Recipe]:
    for recipe in _cases(draws, dtype):
        grad_y = draws.uniform(shape_of_y(recipe.arguments), -2, 2, dtype)
        # None is exact: a slope such as s + a * s - a * s * s rounds even where s is 1.
        yield Recipe(recipe.name, {"grad_y": grad_y, **recipe.arguments})
    arguments = {"grad_y": tie_factors((2, 72), dtype), **_tied_products(dtype)}
    yield Recipe("ties", arguments, is_exact=True)


def formula(x: Any, axis: int = -1) -> Any:
    import torch

    a, b = x.chunk(2, axis)
    return torch.nn.functional.silu(a) * b


def _as_autograd_does(grad_y: Any, x: Any) -> Any:
    import torch

    a, b = x.chunk(2, -1)
    for_a = torch.ops.aten.silu_backward(grad_y * b, a)
    return torch.cat([for_a, grad_y * torch.nn.functional.silu(a)], -1)


def _race(kernels: Any, arguments: Arguments) -> Race:
    x = arguments["x"]
    y, out = swiglu(x).zero_(), swiglu(x)
    return Race(lambda: (y, kernels.silu_and_mul(y, x))[0], lambda: swiglu(x, out=out))


def _workload(is_forward: bool, shape: Shape) -> Workload:
    half = *shape[:-1], shape[-1] // 2
    gradient = {} if is_forward else {"grad_y": Lazy.normal(half, BFLOAT16, 1)}
    return Workload(
        f"{shape_label(shape)} bfloat16", {**gradient, "x": Lazy.normal(shape, BFLOAT16)}
    )


RECORDS = [
    Record(
        swiglu,
        Swiglu,
        reference=reference.swiglu,
        accuracy=_FORWARD.accuracy,
        golden=Golden(functools.partial(_tolerance, _FORWARD), in_each_float(_forward_cases)),
        workloads={
            "swiglu": lambda: [_workload(True, (8192, 8192))],
            "layers": lambda: [_workload(True, (2048, 8192))],
        },
        peers=lambda _: {"eager": formula},
        vllm=_race,
    ),
    Record(
        swiglu_backward,
        SwigluBackward,
        reference=backward_reference,
        accuracy=_BACKWARD.accuracy,
        golden=Golden(functools.partial(_tolerance, _BACKWARD), in_each_float(_backward_cases)),
        workloads={"swiglu_backward": lambda: [_workload(False, (8192, 8192))]},
        peers=lambda _: {"eager": _as_autograd_does},
    ),
]

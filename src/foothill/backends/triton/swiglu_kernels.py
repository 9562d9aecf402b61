"""SwiGLU and its gradient, a tile to a program."""

import math

import triton
import triton.language as tl

from foothill.backends.triton import launching
from foothill.backends.triton.formats import load, place, store, tile
from foothill.backends.triton.launching import Pointer, Start
from foothill.core.operator import Launch
from foothill.core.tensor import Spec


@triton.jit
def gate(
    x, y, height, width, strips, TYPE: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr
):
    """The rows of b follow those of a."""
    rows, columns, mask = tile(height, width, strips, ROWS, COLUMNS)
    a = load(place(x, rows, columns, TYPE), mask, TYPE)
    b = load(place(x, rows + height, columns, TYPE), mask, TYPE)
    store(place(y, rows, columns, TYPE), a / (1.0 + tl.exp(-a)) * b, mask, TYPE)


@triton.jit
def gate_backward(
    grad_y, x, grad_x, height, width, strips,
    TYPE: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    rows, columns, mask = tile(height, width, strips, ROWS, COLUMNS)
    grad = load(place(grad_y, rows, columns, TYPE), mask, TYPE)
    a = load(place(x, rows, columns, TYPE), mask, TYPE)
    b = load(place(x, rows + height, columns, TYPE), mask, TYPE)
    sigmoid = 1.0 / (1.0 + tl.exp(-a))
    slope = sigmoid * (1.0 + a * (1.0 - sigmoid))
    store(place(grad_x, rows, columns, TYPE), grad * slope * b, mask, TYPE)
    store(place(grad_x, rows + height, columns, TYPE), grad * (a * sigmoid), mask, TYPE)


def swiglu(x: Spec, y: Spec, column_axes: int) -> Launch:
    return _launch(gate, [x, y], y, column_axes)


def swiglu_backward(grad_y: Spec, x: Spec, grad_x: Spec, column_axes: int) -> Launch:
    return _launch(gate_backward, [grad_y, x, grad_x], grad_y, column_axes)


def _launch(kernel: object, operands: list[Spec], half: Spec, column_axes: int) -> Launch:
    layouts = [launching.matrix_axes(spec, column_axes) for spec in operands]
    height, width = math.prod(half.shape[:-column_axes]), math.prod(half.shape[-column_axes:])
    programs, *tiling = launching.tiles(height, width)

    def launch(start: Start, *places: Pointer) -> None:
        matrices = [(place, *layout) for place, layout in zip(places, layouts, strict=True)]
        start(kernel, programs, *matrices, height, width, tiling[0], half.dtype, *tiling[1:])

    return launching.launch_of(launch, operands)

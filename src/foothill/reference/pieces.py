"""Float64 takes much memory, so each formula works on a piece of its result at a time."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from foothill.core import attributes, dtypes, reading, tensor
from foothill.core.errors import AclError
from foothill.core.operator import Operator
from foothill.core.plans import Call
from foothill.core.tensor import Array, Shape, Spec
from foothill.reference.rounding import Float64, to_type

Index: TypeAlias = tuple[slice, ...]

# Where a piece lies, and the values of each result there. An absent result has None.
Piece: TypeAlias = tuple[Index, Sequence[Float64 | None]]

_PIECE_ELEMENTS = 2**17


def pieces(shape: Shape, cost: int = 1) -> Iterator[Index]:
    """Cuts a shape up in row-major order. `cost` is how many values one element is made from."""
    room, cuts = max(_PIECE_ELEMENTS // max(cost, 1), 1), []
    for size in reversed(shape):
        cuts.append([slice(first, min(first + room, size)) for first in range(0, size, room)])
        room = max(room // max(size, 1), 1)
    return itertools.product(*reversed(cuts))


def rows_in_pieces(
    arrays: Sequence[NDArray[Any]], row_rank: int = 1
) -> Iterator[tuple[Index, list[Float64]]]:
    """Whole rows of each array, and where they lie. The first array has the full shape."""
    shape = arrays[0].shape
    for index in pieces(shape[:-row_rank], math.prod(shape[-row_rank:])):
        yield index, [array[index].astype(np.float64) for array in arrays]


def lines_in_pieces(shape: Shape, axis: int) -> Iterator[Index]:
    """Cuts a shape up, but never across `axis`."""
    axis %= len(shape)
    for index in pieces((*shape[:axis], *shape[axis + 1 :]), shape[axis]):
        yield (*index[:axis], slice(None), *index[axis:])


def checked(operator: type[Operator], out: Any, **arguments: Any) -> Call:
    """Runs the operator's checks, and plans its outputs. A reference uses nothing else of it."""
    return reading.prepare(operator, [arguments.get(name) for name in operator.arguments], out)


def plain(value: Array | float) -> NDArray[Any]:
    """Any array as a NumPy array, with no copy. Python numbers are float32."""
    if isinstance(value, int | float):
        value = float(value)
    return tensor.on_cpu(tensor.read_listed("an argument", value, dtypes.FLOAT32)).numpy()


def deliver(call: Call, rounded: bool, results: Iterable[Piece]) -> list[Array]:
    """Writes the pieces to the call's outputs, or to new float64 arrays."""
    if attributes.flag("rounded", rounded):
        outputs = call.outputs()
    elif call.given:
        raise AclError("out is given with rounded=False; float64 results are always new arrays")
    else:
        outputs = {
            name: tensor.allocate(Spec.dense(name, dtypes.FLOAT64, spec.shape), call.like)
            for name, spec in call.plan.outputs.items()
            if spec
        }
    views = [outputs.get(name) for name in call.plan.outputs]
    targets = [view and (tensor.on_cpu(view).numpy(), view.spec.dtype) for view in views]
    for index, values in results:
        for target, piece in zip(targets, values, strict=True):
            if target and piece is not None:
                array, dtype = target
                array[index] = to_type(piece, dtype) if rounded else piece
    return call.results(outputs)

"""normf, and the same along an axis."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from foothill.core import tensor
from foothill.core.errors import AclError, long_prefix_message
from foothill.core.float_mode import standard_floats
from foothill.core.tensor import Array
from foothill.ops.norm import Norm, Normf, NormfOfOneLength
from foothill.reference.pieces import checked, deliver, pieces, plain
from foothill.reference.rounding import Float64


def _norms(lines: NDArray[Any]) -> Float64:
    """The norms along the last axis. A line with an infinity gives infinity, even beside a NaN."""
    squares, is_infinite = np.zeros(lines.shape[:-1]), np.zeros(lines.shape[:-1], bool)
    for (columns,) in pieces(lines.shape[-1:], squares.size):
        values = lines[..., columns].astype(np.float64)
        squares += np.sum(values * values, -1)
        is_infinite |= np.isinf(values).any(-1)
    return np.where(is_infinite, np.inf, np.sqrt(squares))


@standard_floats
def normf(n: int | Array, a: Array, *, rounded: bool = True) -> Array:
    call = checked(Normf if tensor.is_array_or_list(n) else NormfOfOneLength, None, n=n, a=a)
    a, lengths = plain(a), tensor.on_cpu(tensor.read_listed("n", n, "int64")).numpy()
    if lengths.size and int(lengths.max()) > a.size:
        raise AclError(long_prefix_message(lengths.max(), a.size))
    norms = np.reshape([_norms(a[: max(int(length), 1)]) for length in lengths.flat], lengths.shape)
    return tensor.unwrap_scalar(deliver(call, rounded, [((), [norms])])[0])


@standard_floats
def norm(a: Array, axis: int = -1, *, out: Array | None = None, rounded: bool = True) -> Array:
    call = checked(Norm, out, a=a, axis=axis)
    lines = np.moveaxis(plain(a), int(axis), -1)
    parts = ((index, [_norms(lines[index])]) for index in pieces(lines.shape[:-1], lines.shape[-1]))
    (result,) = deliver(call, rounded, parts)
    return tensor.unwrap_scalar(result) if out is None else result

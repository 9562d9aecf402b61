"""Rotary position embedding, and its gradient."""

from collections.abc import Iterator

import numpy as np

from foothill.core.float_mode import standard_floats
from foothill.core.tensor import Array
from foothill.ops.rotary import Rotary, RotaryBackward
from foothill.reference.pieces import Index, checked, deliver, plain, rows_in_pieces
from foothill.reference.rounding import Float64


def turned(x: Float64, mode: str) -> Float64:
    """Each pair (a, b) becomes (-b, a)."""
    half, result = x.shape[-1] // 2, np.empty_like(x)
    a, b = (
        (np.s_[..., :half], np.s_[..., half:])
        if mode == "half"
        else (np.s_[..., ::2], np.s_[..., 1::2])
    )
    result[a], result[b] = -x[b], x[a]
    return result


def _rows(x: Array, cos: Array, sin: Array) -> Iterator[tuple[Index, list[Float64]]]:
    return rows_in_pieces(np.broadcast_arrays(plain(x), plain(cos), plain(sin)))


@standard_floats
def rotary(
    x: Array,
    cos: Array,
    sin: Array,
    *,
    mode: str = "half",
    out: Array | None = None,
    rounded: bool = True,
) -> Array:
    call = checked(Rotary, out, x=x, cos=cos, sin=sin, mode=mode)
    results = ((i, [v * c + turned(v, mode) * s]) for i, (v, c, s) in _rows(x, cos, sin))
    return deliver(call, rounded, results)[0]


@standard_floats
def rotary_backward(
    grad_y: Array,
    cos: Array,
    sin: Array,
    *,
    mode: str = "half",
    out: Array | None = None,
    rounded: bool = True,
) -> Array:
    call = checked(RotaryBackward, out, grad_y=grad_y, cos=cos, sin=sin, mode=mode)
    results = ((i, [g * c - turned(g * s, mode)]) for i, (g, c, s) in _rows(grad_y, cos, sin))
    return deliver(call, rounded, results)[0]

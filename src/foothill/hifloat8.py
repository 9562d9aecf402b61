"""HiFloat8, the 8-bit float whose precision tapers. Arrays of it are `uint8` codes."""

from foothill.core.tensor import Array, unwrap_scalar
from foothill.ops.hifloat8 import run as _convert

__all__ = ["decode", "encode"]


def encode(x: Array) -> Array:
    """The code nearest to each value, with ties away from zero. 40960 and above become infinity."""
    return unwrap_scalar(_convert(x, True)[0])


def decode(codes: Array) -> Array:
    """Each code's exact value, as float32."""
    return unwrap_scalar(_convert(codes, False)[0])

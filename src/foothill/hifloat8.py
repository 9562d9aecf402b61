"""HiFloat8, the 8-bit float whose precision tapers. Arrays of it are `uint8` codes."""

from foothill.ops.hifloat8 import decode, encode

__all__ = ["decode", "encode"]

"""Conversions to and from HiFloat8."""

from foothill.backends.selection import backend_for
from foothill.core import checks
from foothill.core.arguments import Data
from foothill.core.dtypes import FLOAT32, FLOAT64, FLOATS, HIFLOAT8, UINT8
from foothill.core.operator import Launch, Operator, Output, Result
from foothill.core.shortcut import entry
from foothill.core.tensor import Array, unwrap_scalar


class Encode(Operator):
    name = "hifloat8_encode"

    x = Data(lists=FLOAT64, has_gradient=False)
    codes = Output(holds_codes=True)

    def rule(self) -> dict[str, Result]:
        checks.dtype_in(self.x, (*FLOATS, FLOAT64))
        return {"codes": Result(HIFLOAT8, self.x.shape)}

    def batch_axes(self) -> range:
        return range(self.x.rank)

    def kernel(self) -> Launch:
        return backend_for(self.x).hifloat8(self.x, self.codes)


class Decode(Operator):
    name = "hifloat8_decode"

    codes = Data(lists=UINT8, has_gradient=False)
    values = Output()

    def rule(self) -> dict[str, Result]:
        checks.dtype_in(self.codes, (UINT8, HIFLOAT8))
        return {"values": Result(FLOAT32, self.codes.shape)}

    def batch_axes(self) -> range:
        return range(self.codes.rank)

    def kernel(self) -> Launch:
        return backend_for(self.codes).hifloat8(self.codes._replace(dtype=HIFLOAT8), self.values)


_encode, _decode = entry(Encode), entry(Decode)


def encode(x: Array) -> Array:
    """The code nearest to each value, with ties away from zero. 40960 and above become infinity.

    Args:
        x: any shape, float16, bfloat16, float32 or float64; or Python numbers.

    Returns:
        uint8, of x's shape.
    """
    return unwrap_scalar(_encode(x, None)[0])


def decode(codes: Array) -> Array:
    """Each code's exact value.

    Args:
        codes: any shape, uint8; or Python integers from 0 to 255.

    Returns:
        float32, of the same shape.
    """
    return unwrap_scalar(_decode(codes, None)[0])

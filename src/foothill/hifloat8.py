"""HiFloat8, the 8-bit float whose precision tapers. Arrays of it are `uint8` codes."""

from foothill import tensor
from foothill.backends import cpu
from foothill.dtypes import FLOAT32, FLOAT64, FLOATS, HIFLOAT8, UINT8
from foothill.errors import require
from foothill.ops import checks
from foothill.ops.call import Call, Plan, cached_plan
from foothill.tensor import Array, Spec, View

__all__ = ["decode", "encode"]


def encode(x: Array) -> Array:
    """The code nearest to each value, with ties away from zero. 40960 and above become infinity."""
    require(x=x)
    values = tensor.read_listed("x", x, FLOAT64)
    checks.dtype_in(values.spec, (*FLOATS, FLOAT64))
    return _convert(values, HIFLOAT8)


def decode(codes: Array) -> Array:
    """Each code's exact value, as float32."""
    require(codes=codes)
    view = tensor.read_listed("codes", codes, UINT8)
    checks.dtype_in(view.spec, (UINT8, HIFLOAT8))
    return _convert(view.retyped(HIFLOAT8), FLOAT32)


def _convert(source: View, dtype: str) -> Array:
    return tensor.unwrap_scalar(Call(_plan(source.spec, dtype), [source], [None]).run()[0])


@cached_plan
def _plan(source: Spec, dtype: str) -> Plan:
    target = Spec.dense("the result", dtype, source.shape)
    return Plan(cpu.hifloat8(source, target), (target,))

"""Conversions to and from HiFloat8."""

from foothill.backends.selection import backend_for
from foothill.core import checks, tensor
from foothill.core.call import Call, Plan, cached_plan
from foothill.core.dtypes import FLOAT32, FLOAT64, FLOATS, HIFLOAT8, UINT8
from foothill.core.entry import entry
from foothill.core.errors import require
from foothill.core.tensor import Array, Spec


def prepare(values: Array, encodes: bool) -> Call:
    name, listed = ("x", FLOAT64) if encodes else ("codes", UINT8)
    require(**{name: values})
    source = tensor.read_listed(name, values, listed)
    return Call(_plan(source.spec, encodes), [source], [None])


run = entry("hifloat8", prepare)


@cached_plan
def _plan(source: Spec, encodes: bool) -> Plan:
    checks.dtype_in(source, (*FLOATS, FLOAT64) if encodes else (UINT8, HIFLOAT8))
    target = Spec.dense("the result", HIFLOAT8 if encodes else FLOAT32, source.shape)
    source = source if encodes else source._replace(dtype=HIFLOAT8)
    return Plan(backend_for([source]).hifloat8(source, target), (target,))

"""RMSNorm, with or without the residual add: the row kernel without its quantisation."""

from typing import Any

from foothill.backends import RowOperands
from foothill.backends.selection import backend_for
from foothill.core import attributes, tensor
from foothill.core.call import Call, Plan, cached_plan
from foothill.core.dtypes import FLOAT32
from foothill.core.entry import entry
from foothill.core.errors import require
from foothill.core.tensor import Array, Spec
from foothill.ops.add_rms_norm_quant import normalised_shape


def prepare(x1: Array, x2: Array | None, gamma: Array, epsilon: Any) -> Call:
    """The outputs are y, nothing, x and rstd."""
    name = "self" if x2 is None else "x1"
    require(**{name: x1}, gamma=gamma, epsilon=epsilon)
    views = tensor.read(name, x1), tensor.read_optional("x2", x2), tensor.read("gamma", gamma)
    plan = _plan(attributes.real("epsilon", epsilon), *(view and view.spec for view in views))
    return Call(plan, [*views, *[None] * 5], [None] * 4)


run = entry("rms_norm", prepare)


@cached_plan
def _plan(epsilon: float, x1: Spec, x2: Spec | None, gamma: Spec) -> Plan:
    row = normalised_shape(x1, x2, gamma, epsilon)
    y = Spec.dense("y", x1.dtype, x1.shape)
    rstd = Spec.dense("rstd", FLOAT32, x1.shape[: -len(row)] + (1,) * len(row))
    operands = RowOperands(x1, x2, gamma, y1=y, x=x2 and y._replace(name="x"), rstd=rstd)
    return Plan(backend_for(operands).row_kernel(operands, row, epsilon), operands[8:])

"""Quantisation along one axis: the row kernel's last step alone."""

from typing import Any

from foothill.backends import RowOperands
from foothill.backends.selection import backend_for
from foothill.core import attributes, checks, tensor
from foothill.core.call import Call, Plan, cached_plan
from foothill.core.dtypes import FLOATS, INT8, INT32, QUANTIZED, UINT8
from foothill.core.entry import entry
from foothill.core.errors import AclError
from foothill.core.tensor import Array, Spec

_OUTPUT_TYPES = (*QUANTIZED, UINT8, INT32)
_ZERO_POINT_TYPES = (INT8, UINT8, INT32, *FLOATS)


def prepare(
    x: Array, scales: Array, zero_points: Array | None, dtype: str, axis: Any, div_mode: Any
) -> Call:
    """x / scales + zero_points, or with * if `div_mode` is false, in float32 and then as `dtype`.

    The scales and the zero points are each a vector that lies along `axis`, or one element.
    """
    attributes.choice("dtype", dtype, _OUTPUT_TYPES)
    source, steps = tensor.read("self", x), tensor.read("scales", scales)
    offsets = tensor.read_optional("zero_points", zero_points)
    options = dtype, attributes.integer("axis", axis), attributes.flag("div_mode", div_mode)
    plan = _plan(source.spec, steps.spec, offsets and offsets.spec, *options)
    return Call(plan, [source, None, None, None, steps, offsets, None, None], [None])


run = entry("quantize", prepare)


@cached_plan
def _plan(
    x: Spec, scales: Spec, zero_points: Spec | None, dtype: str, axis: int, divide: bool
) -> Plan:
    checks.dtype_in(x, FLOATS)
    checks.rank_in(x, 1)
    checks.dtype_in(scales, FLOATS)
    parameters = [scales]
    if zero_points:
        checks.dtype_in(zero_points, _ZERO_POINT_TYPES)
        parameters.append(zero_points)
    # With one scale for everything, the axis does not matter.
    varying = [spec for spec in parameters if spec.size != 1]
    order = checks.axis_last(x, axis if varying else -1)
    row = (x.shape[order[-1]],)
    for spec in varying:
        if spec.shape != row:
            raise AclError(
                f"{spec.name} has shape {spec.shape}; for axis {axis} of shape {x.shape} it must "
                f"be {row}, or have one element"
            )
    y = Spec.dense("y", dtype, x.shape)
    operands = RowOperands(
        x.permuted(order), scales1=scales, zero_points1=zero_points, y1=y.permuted(order)
    )
    return Plan(backend_for(operands).row_kernel(operands, row, divide=divide), (y,))

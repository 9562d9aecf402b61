"""Quantisation along one axis: the row kernel's last step alone."""

from typing import Any

from foothill.backends import RowOperands
from foothill.backends.selection import backend_for
from foothill.core import checks
from foothill.core.arguments import Axis, Choice, Data, Flag, Parameter, optional
from foothill.core.dtypes import FLOATS, INT8, INT32, QUANTIZED, UINT8
from foothill.core.errors import AclError
from foothill.core.operator import Launch, Operator, Output, Result
from foothill.core.shortcut import entry
from foothill.core.tensor import Array, Spec


class Quantize(Operator):
    name = "quantize"

    x = Data(has_gradient=False)
    scales = Parameter(has_gradient=False)
    zero_points = optional(Parameter(has_gradient=False))
    dtype = Choice(*QUANTIZED, UINT8, INT32)
    axis = Axis()
    div_mode = Flag()
    y = Output()

    def _vectors(self) -> list[Spec]:
        return [spec for spec in (self.scales, self.zero_points) if spec and spec.size != 1]

    def _row_axis(self) -> int:
        """With one scale for everything, `axis` does not matter, and the last is the fastest."""
        return self.axis if self._vectors() else -1

    def rule(self) -> dict[str, Result]:
        x = self.x
        checks.dtype_in(x, FLOATS)
        checks.rank_in(x, 1)
        checks.dtype_in(self.scales, FLOATS)
        if self.zero_points:
            checks.dtype_in(self.zero_points, (INT8, UINT8, INT32, *FLOATS))
        checks.other_axes(x, self._row_axis())
        for spec in self._vectors():
            if checks.differ(spec.shape, row := (x.shape[self.axis],)):
                raise AclError(
                    f"{spec.name} has shape {spec.shape}; for axis {self.axis} of shape {x.shape} "
                    f"it must be {row}, or have one element"
                )
        return {"y": Result(self.dtype, x.shape)}

    def batch_axes(self) -> list[int]:
        return checks.other_axes(self.x, self._row_axis())

    def for_any_batch(self) -> dict[str, Any]:
        return {"axis": self._row_axis() % self.x.rank - self.x.rank}

    def kernel(self) -> Launch:
        x, y = (spec.permuted([*self.batch_axes(), self._row_axis()]) for spec in (self.x, self.y))
        operands = RowOperands(x, scales1=self.scales, zero_points1=self.zero_points, y1=y)
        return backend_for(x).row_kernel(operands, x.shape[-1:], divide=self.div_mode)


_run = entry(Quantize)


def quantize(
    x: Array, scales: Array, zero_points: Array | None, dtype: str, axis: int, div_mode: bool
) -> Array:
    """x / scales + zero_points, or with * if `div_mode` is false, in float32 and then as `dtype`.

    The scales and the zero points are each a vector that lies along `axis`, or one element.
    """
    return _run(x, scales, zero_points, dtype, axis, div_mode, None)[0]

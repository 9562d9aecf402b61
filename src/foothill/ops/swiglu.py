"""SwiGLU: one half of an axis gates the other."""

from typing import Any

from foothill.backends.selection import backend_for
from foothill.core import checks
from foothill.core.arguments import Axis, Data
from foothill.core.dtypes import FLOATS
from foothill.core.errors import AclError
from foothill.core.operator import Launch, Operator, Output, Result
from foothill.core.shortcut import entry
from foothill.core.tensor import Array, Shape, Spec


def _halved(x: Spec, axis: int) -> Shape:
    shape = list(x.shape)
    shape[axis] //= 2
    return tuple(shape)


def _halves(x: Spec, axis: int) -> Spec:
    """The two halves, stacked along a new first axis."""
    half = _halved(x, axis)
    return x._replace(shape=(2, *half), strides=(half[axis] * x.strides[axis], *x.strides))


def _check(x: Spec, axis: int) -> Result:
    checks.dtype_in(x, FLOATS)
    checks.rank_in(x, 1)
    checks.other_axes(x, axis)
    if checks.surely(x.shape[axis] % 2 == 1):
        raise AclError(f"{x.name} has shape {x.shape}; its size along axis {axis} must be even")
    return Result(x.dtype, _halved(x, axis))


class Swiglu(Operator):
    name = "swiglu"

    x = Data()
    axis = Axis()
    y = Output()

    def rule(self) -> dict[str, Result]:
        return {"y": _check(self.x, self.axis)}

    def batch_axes(self) -> list[int]:
        return checks.other_axes(self.x, self.axis)

    def for_any_batch(self) -> dict[str, Any]:
        return {"axis": self.axis % self.x.rank - self.x.rank}

    def kernel(self) -> Launch:
        column_axes = self.x.rank - self.axis % self.x.rank
        return backend_for(self.x).swiglu(_halves(self.x, self.axis), self.y, column_axes)


class SwigluBackward(Operator):
    name = "swiglu_backward"

    grad_y = Data()
    x = Data()
    axis = Axis()
    grad_x = Output()

    def rule(self) -> dict[str, Result]:
        checks.fits(self.grad_y, *_check(self.x, self.axis))
        return {"grad_x": Result(self.x.dtype, self.x.shape)}

    def batch_axes(self) -> list[int]:
        return checks.other_axes(self.x, self.axis)

    def for_any_batch(self) -> dict[str, Any]:
        return {"axis": self.axis % self.x.rank - self.x.rank}

    def kernel(self) -> Launch:
        x, grad_x = _halves(self.x, self.axis), _halves(self.grad_x, self.axis)
        column_axes = self.x.rank - self.axis % self.x.rank
        return backend_for(self.x).swiglu_backward(self.grad_y, x, grad_x, column_axes)


_forward, _backward = entry(Swiglu), entry(SwigluBackward)


def swiglu(x: Array, axis: int = -1, *, out: Array | None = None) -> Array:
    """y = a * sigmoid(a) * b, in float32 and rounded once.

    Args:
        x: float16, bfloat16 or float32, with an even size along `axis`. Its first half there is a,
            and its second half is b.
        out: where to write y.

    Returns:
        y: like x, with that size halved.
    """
    return _forward(x, axis, out)[0]


def swiglu_backward(grad_y: Array, x: Array, axis: int = -1, *, out: Array | None = None) -> Array:
    """The gradient of x, like it, from that of y."""
    return _backward(grad_y, x, axis, out)[0]

"""RMSNorm, with or without the residual add: the row kernel without its quantisation."""

from collections.abc import Sequence

from foothill.backends import RowOperands
from foothill.backends.selection import backend_for
from foothill.core import checks
from foothill.core.arguments import Data, Parameter, Real
from foothill.core.dtypes import FLOAT32, FLOATS
from foothill.core.errors import AclError
from foothill.core.operator import Launch, Operator, Output, Result
from foothill.core.shortcut import entry
from foothill.core.tensor import Array, Shape, Spec

_MOST_DIMENSIONS = 8


def row_shape(gamma: Shape) -> Shape:
    """The dimensions that are normalised together: gamma's, without its leading 1s."""
    while len(gamma) > 1 and gamma[0] == 1:
        gamma = gamma[1:]
    return gamma


def check_row(x: Spec, gamma: Spec, row: Shape, who: object = "it") -> None:
    if checks.differ(x.shape[-len(row) :], row):
        raise AclError(
            f"{gamma.name} has shape {gamma.shape}; {who} needs the trailing "
            f"dimensions of {x.name}'s shape, {x.shape}"
        )


def check_norm(x: Spec, gamma: Spec, epsilon: float) -> None:
    """The checks that every form of the norm shares."""
    for spec in (x, gamma):
        checks.dtype_in(spec, FLOATS)
        checks.rank_in(spec, 1, _MOST_DIMENSIONS)
    if not epsilon >= 0:
        raise AclError(f"epsilon is {epsilon}; it must be 0 or more")
    check_row(x, gamma, row_shape(gamma.shape))


def leading_axes(x: Spec, gamma: Spec) -> range:
    return range(x.rank - len(row_shape(gamma.shape)))


def rstd_of(x: Spec, gamma: Spec) -> Result:
    rank = len(row_shape(gamma.shape))
    return Result(FLOAT32, x.shape[:-rank] + (1,) * rank)


class RmsNorm(Operator):
    name = "rms_norm"

    x = Data()
    gamma = Parameter()
    epsilon = Real()
    y = Output()
    rstd = Output()

    def rule(self) -> dict[str, Result]:
        check_norm(self.x, self.gamma, self.epsilon)
        return {"y": Result(self.x.dtype, self.x.shape), "rstd": rstd_of(self.x, self.gamma)}

    def batch_axes(self) -> range:
        return leading_axes(self.x, self.gamma)

    def kernel(self) -> Launch:
        operands = RowOperands(self.x, gamma=self.gamma, y1=self.y, rstd=self.rstd)
        return backend_for(self.x).row_kernel(operands, row_shape(self.gamma.shape), self.epsilon)


class AddRmsNorm(Operator):
    name = "add_rms_norm"

    x1 = Data()
    x2 = Data(lists=FLOAT32)
    gamma = Parameter()
    epsilon = Real()
    y = Output()
    rstd = Output()
    x = Output()

    def rule(self) -> dict[str, Result]:
        check_norm(self.x1, self.gamma, self.epsilon)
        checks.alike(self.x2, self.x1)
        like_x1 = Result(self.x1.dtype, self.x1.shape)
        return {"y": like_x1, "rstd": rstd_of(self.x1, self.gamma), "x": like_x1}

    def batch_axes(self) -> range:
        return leading_axes(self.x1, self.gamma)

    def kernel(self) -> Launch:
        operands = RowOperands(self.x1, self.x2, self.gamma, y1=self.y, x=self.x, rstd=self.rstd)
        return backend_for(self.x1).row_kernel(operands, row_shape(self.gamma.shape), self.epsilon)


class RmsNormBackward(Operator):
    """It has no batch axes, since gamma's gradient is a sum over every row."""

    name = "rms_norm_backward"

    grad_y = Data()
    x = Data()
    gamma = Parameter()
    rstd = Data()
    grad_x = Output()
    grad_gamma = Output()

    def rule(self) -> dict[str, Result]:
        x, gamma = self.x, self.gamma
        check_norm(x, gamma, 0)
        checks.alike(self.grad_y, x)
        checks.fits(self.rstd, *rstd_of(x, gamma))
        return {"grad_x": Result(x.dtype, x.shape), "grad_gamma": Result(gamma.dtype, gamma.shape)}

    def kernel(self) -> Launch:
        row = row_shape(self.gamma.shape)
        gamma, grad_gamma = self.gamma.broadcast(row), self.grad_gamma.broadcast(row)
        operands = [self.grad_y, self.x, gamma, self.rstd, self.grad_x, grad_gamma]
        return backend_for(self.x).rms_norm_backward(operands, row)


_norm, _add_and_norm, _backward = entry(RmsNorm), entry(AddRmsNorm), entry(RmsNormBackward)


def rms_norm(
    x: Array, gamma: Array, *, epsilon: float = 1e-6, out: Sequence[Array | None] | None = None
) -> tuple[Array, Array]:
    """rstd = 1 / sqrt(mean(x**2) + epsilon);  y = x * rstd * gamma, in float32 and rounded once.

    Args:
        x: (..., *row), 1 to 8 dimensions, float16, bfloat16 or float32.
        gamma: (*row), any of those types. The mean runs over its dimensions.
        epsilon: 0 or more.
        out: (y, rstd), where a None is allocated.

    Returns:
        y: like x.
        rstd: float32, of x's shape with 1s in the place of `row`.
    """
    y, rstd = _norm(x, gamma, epsilon, out)
    return y, rstd


def rms_norm_backward(
    grad_y: Array, x: Array, gamma: Array, rstd: Array, *, out: Sequence[Array | None] | None = None
) -> tuple[Array, Array]:
    """The gradients of x and gamma, each like it, from y's gradient and the forward's rstd."""
    grad_x, grad_gamma = _backward(grad_y, x, gamma, rstd, out)
    return grad_x, grad_gamma


def add_rms_norm(
    x1: Array, x2: Array, gamma: Array, *, epsilon: float = 1e-6
) -> tuple[Array, Array, Array]:
    """(y, rstd, x): `rms_norm` of the unrounded sum x1 + x2, and that sum in x1's type."""
    y, rstd, x = _add_and_norm(x1, x2, gamma, epsilon, None)
    return y, rstd, x

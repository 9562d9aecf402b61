"""Rotary position embedding: each pair of a row's elements is turned by an angle."""

from foothill.backends.selection import backend_for
from foothill.core import checks
from foothill.core.arguments import Choice, Data, Field, Parameter
from foothill.core.dtypes import FLOATS
from foothill.core.errors import AclError
from foothill.core.operator import Launch, Operator, Output, Result
from foothill.core.shortcut import entry
from foothill.core.tensor import Array, Shape, Spec

MODES = "half", "interleave"


def _check(x: Spec, cos: Spec, sin: Spec) -> Result:
    checks.dtype_in(x, FLOATS)
    checks.rank_in(x, 1)
    if checks.surely(x.shape[-1] % 2 == 1):
        raise AclError(f"{x.name} has shape {x.shape}; its last size must be even")
    checks.dtype_in(cos, FLOATS)
    checks.same_dtype(sin, cos)
    for table in (cos, sin):
        sizes = zip(reversed(table.shape), reversed(x.shape), strict=False)
        is_misfit = any(checks.surely(a != b) and checks.surely(a != 1) for a, b in sizes)
        if is_misfit or table.rank > x.rank or checks.differ(table.shape[-1:], x.shape[-1:]):
            raise AclError(
                f"{table.name} has shape {table.shape}; it must broadcast to {x.name}'s shape, "
                f"{x.shape}, and have the same last size"
            )
    return Result(x.dtype, x.shape)


class _Rotation(Operator):
    """What the operator and its transpose share. Each has one Data and one Output."""

    cos: Field[Spec]
    sin: Field[Spec]
    mode: Field[str]

    @property
    def source(self) -> Spec:
        spec: Spec = getattr(self, self.data[0])
        return spec

    def rule(self) -> dict[str, Result]:
        return dict.fromkeys(self.outputs, _check(self.source, self.cos, self.sin))

    def batch_axes(self) -> list[int]:
        """Those along which the tables do not vary."""
        rank = self.source.rank
        shapes = [(1,) * (rank - table.rank) + table.shape for table in (self.cos, self.sin)]
        return [i for i in range(rank - 1) if all(checks.surely(s[i] == 1) for s in shapes)]

    def memory_order(self) -> Shape:
        """Models pass (batch, heads, positions, width) as a view of positions-first memory."""
        x = self.source
        is_swapped = (
            x.rank == 4 and x.shape[1] > 1 and x.shape[2] > 1 and x.strides[1] < x.strides[2]
        )
        return (0, 2, 1, 3) if is_swapped else ()

    def kernel(self) -> Launch:
        x, (target,) = self.source, (getattr(self, name) for name in self.outputs)
        # Rows are taken in the order in which they lie.
        order = [*sorted(range(x.rank - 1), key=lambda axis: -abs(x.strides[axis])), x.rank - 1]
        specs = x, self.cos.broadcast(x.shape), self.sin.broadcast(x.shape), target
        operands, transposes = [spec.permuted(order) for spec in specs], self.name != "rotary"
        return backend_for(x).rotary(operands, self.mode == "interleave", transposes)


class Rotary(_Rotation):
    name = "rotary"

    x = Data()
    cos = Parameter()
    sin = Parameter()
    mode = Choice(*MODES)
    y = Output(in_place_of=("x",))


class RotaryBackward(_Rotation):
    name = "rotary_backward"

    grad_y = Data()
    cos = Parameter()
    sin = Parameter()
    mode = Choice(*MODES)
    grad_x = Output(in_place_of=("grad_y",))


_forward, _backward = entry(Rotary), entry(RotaryBackward)


def rotary(
    x: Array, cos: Array, sin: Array, *, mode: str = "half", out: Array | None = None
) -> Array:
    """y = x * cos + turn(x) * sin, where turn makes each pair (a, b) into (-b, a).

    It computes in float32, and rounds once.

    Args:
        x: (..., width), with an even width; float16, bfloat16 or float32.
        cos, sin: (..., width), which broadcasts to x; both of one of those types.
        mode: "half" pairs element j with j + width / 2, and "interleave" pairs 2j with 2j + 1.
        out: where to write y. It may be x.

    Returns:
        y: like x.
    """
    return _forward(x, cos, sin, mode, out)[0]


def rotary_backward(
    grad_y: Array, cos: Array, sin: Array, *, mode: str = "half", out: Array | None = None
) -> Array:
    """The gradient of x: grad_y * cos - turn(grad_y * sin)."""
    return _backward(grad_y, cos, sin, mode, out)[0]

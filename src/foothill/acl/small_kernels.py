"""The kernels of the small operators that stand between a model's products.

Each is a declaration's `kernel`. It returns None for a call that it leaves to the formula.
"""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from foothill.acl.outputs import Aliases
from foothill.backends import cpu
from foothill.composite.by_name import ByName
from foothill.core import dtypes
from foothill.core.operator import Launch, Operator
from foothill.core.tensor import Spec
from foothill.ops.rms_norm import AddRmsNorm, RmsNorm
from foothill.ops.rotary import MODES, Rotary
from foothill.ops.swiglu import Swiglu

Kernel: TypeAlias = ByName[Launch | None]

_READABLE = (*dtypes.FLOATS, dtypes.INT8, dtypes.INT32)

# The kernel takes sines one at a time. For more than this, PyTorch is faster even from C.
_MOST_SINES = 8192


def _elementwise(
    function: str, a: Spec, b: Spec | None, y: Spec, factor: float = 1
) -> Launch | None:
    """Only where the mix of types asks for float32's arithmetic."""
    types = {spec.dtype for spec in (a, b) if spec}
    is_float32 = types <= {*_READABLE} and types & {*dtypes.FLOATS} and y.dtype in dtypes.FLOATS
    if not is_float32 or (function in ("sine", "cosine") and y.size > _MOST_SINES):
        return None
    if b:
        shape = np.broadcast_shapes(a.shape, b.shape)
        a, b = a.broadcast(shape), b.broadcast(shape)
    return cpu.elementwise(function, a, b, y, float(factor))


def _in_place_too(describe: Callable[..., Launch | None], *names: str) -> Kernel:
    """Each element is read before it is written, so an output may be an input."""
    return ByName(lambda _, *arguments: describe(*arguments), "aliases", *names)


def _ends(in_place: bool) -> tuple[str, str]:
    return ("selfRef", "selfRef") if in_place else ("self", "out")


def unary(function: str, *, in_place: bool = False) -> Kernel:
    return _in_place_too(lambda a, y: _elementwise(function, a, None, y), *_ends(in_place))


def binary(function: str, *, in_place: bool = False) -> Kernel:
    return _in_place_too(lambda a, y, b: _elementwise(function, a, b, y), *_ends(in_place), "other")


def scaled_sum(sign: float, *, in_place: bool = False) -> Kernel:
    def describe(a: Spec, y: Spec, b: Spec, alpha: float) -> Launch | None:
        return _elementwise("add", a, b, y, sign * alpha)

    return _in_place_too(describe, *_ends(in_place), "other", "alpha")


def scaling(*, in_place: bool = False) -> Kernel:
    def describe(a: Spec, y: Spec, factor: float) -> Launch | None:
        return _elementwise("scale", a, None, y, factor)

    return _in_place_too(describe, *_ends(in_place), "other")


def _copy(source: Spec, target: Spec) -> Launch | None:
    """Both are taken in row-major order, so their shapes may differ."""
    if source.dtype == target.dtype:
        return cpu.copy(source, target)
    return _elementwise("copy", source, None, target)


def _with_axes(spec: Spec, axes: list[tuple[int, int]]) -> Spec:
    """Each axis is a size and a stride."""
    return spec._replace(shape=tuple(a[0] for a in axes), strides=tuple(a[1] for a in axes))


def _axes(spec: Spec) -> list[tuple[int, int]]:
    return list(zip(spec.shape, spec.strides, strict=True))


cast = _in_place_too(_copy, "self", "out")
copy = _in_place_too(lambda src, y: _copy(src.broadcast(y.shape), y), "src", "selfRef")


def repeat(self: Spec, repeats: tuple[int, ...], out: Spec) -> Launch | None:
    axes = [(1, 0)] * (len(repeats) - self.rank) + _axes(self)
    tiled = [pair for count, axis in zip(repeats, axes, strict=True) for pair in ((count, 0), axis)]
    return _copy(_with_axes(self, tiled), out)


def repeat_interleave(self: Spec, repeats: int, dim: int, out: Spec) -> Launch | None:
    axes = _axes(self)
    axes.insert(dim % self.rank + 1, (repeats, 0))
    return _copy(_with_axes(self, axes), out)


def _indexed(table: Spec, rows: Spec, dim: int, index: Spec, writes_table: bool) -> Launch | None:
    if rows.dtype != table.dtype:
        return None
    dim %= table.rank
    order = [dim, *(axis for axis in range(table.rank) if axis != dim)]
    rows = rows.with_ones_as((*table.shape[:dim], index.size, *table.shape[dim + 1 :]))
    table = _with_axes(table, [(1, 0), *_axes(table.permuted(order))])
    # The formula decides whether a place that is named twice gets equal slices.
    return cpu.indexed_copy(
        table,
        rows.permuted(order),
        index,
        writes_table=writes_table,
        lowest_index=0,
        refuses_repeats=writes_table,
    )


def index_select(self: Spec, dim: int, index: Spec, out: Spec) -> Launch | None:
    return _indexed(self, out, dim, index, writes_table=False)


def index_copy(selfRef: Spec, dim: int, index: Spec, source: Spec) -> Launch | None:
    return _indexed(selfRef, source, dim, index, writes_table=True)


def _of_operator(
    operator: type[Operator], values: Mapping[str, Any], outputs: Mapping[str, Spec]
) -> Launch:
    """The launch that the formula would make, straight into the caller's outputs."""
    call = operator(values)
    for name, result in call.rule().items():
        setattr(call, name, outputs[name].with_ones_as(result.shape))
    return call.kernel()


def rms_norm(
    x: Spec, gamma: Spec, eps: float, y: Spec, rstd: Spec, aliases: Aliases
) -> Launch | None:
    if aliases - {("y", "x")}:
        return None
    return _of_operator(RmsNorm, {"x": x, "gamma": gamma, "epsilon": eps}, {"y": y, "rstd": rstd})


def add_rms_norm(
    x1: Spec, x2: Spec, gamma: Spec, eps: float, y: Spec, rstd: Spec, x: Spec, aliases: Aliases
) -> Launch | None:
    if aliases - {("x", "x1"), ("x", "x2")}:
        return None
    values = {"x1": x1, "x2": x2, "gamma": gamma, "epsilon": eps}
    return _of_operator(AddRmsNorm, values, {"y": y, "rstd": rstd, "x": x})


def rotary(x: Spec, cos: Spec, sin: Spec, mode: int, out: Spec, aliases: Aliases) -> Launch | None:
    if aliases - {("out", "x")} or cos.dtype != sin.dtype:
        return None
    return _of_operator(Rotary, {"x": x, "cos": cos, "sin": sin, "mode": MODES[mode]}, {"y": out})


def swiglu(x: Spec, dim: int, out: Spec) -> Launch | None:
    return _of_operator(Swiglu, {"x": x, "axis": dim}, {"y": out})

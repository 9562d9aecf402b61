"""The plain functions' arguments, turned into calls of torch.ops.foothill.

torch.compile traces this module, so it reads no values and keeps sizes symbolic.
"""

import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from foothill.core import attributes, dtypes, tensor
from foothill.core.errors import AclError, require
from foothill.core.tensor import pytorch
from foothill.ops.add_rms_norm_quant import read_dtype
from foothill.ops.upsample_nearest3d import LAYOUTS
from foothill.torch import gradients, library

ops = gradients.ops

_QUANTIZED = {pytorch.STORAGE[name]: name for name in dtypes.QUANTIZED}


class _Function(NamedTuple):
    call: Callable[..., list[Any]]
    operands: tuple[int, ...]  # the positions of its inputs; results follow the first one's library
    out: int | None = None


def _follows_a_tensor(function: _Function, arguments: Sequence[Any]) -> bool:
    first = arguments[function.operands[0]]
    return isinstance(first[0] if isinstance(first, tuple) and first else first, Tensor)


def traced(name: str, direct: Callable[..., list[Any]], arguments: Sequence[Any]) -> list[Any]:
    if _follows_a_tensor(_FUNCTIONS[name], arguments):
        return _FUNCTIONS[name].call(*arguments)
    return list(torch.compiler.disable(lambda: direct(*arguments))())


def eagerly(name: str, prepare: Callable[..., Any], arguments: Sequence[Any]) -> list[Any] | None:
    """None if the results would not be tensors. Checks first, since a fake kernel does not."""
    function = _FUNCTIONS[name]
    if not _follows_a_tensor(function, arguments):
        return None
    leaves = tree_leaves(arguments)
    sizes = [s for leaf in leaves for s in (leaf.shape if isinstance(leaf, Tensor) else [leaf])]
    if not (torch._C._is_tracing() or any(isinstance(size, torch.SymInt) for size in sizes)):
        outlined = list(arguments)
        for index in function.operands:
            outlined[index] = tree_map_only(Tensor, pytorch.outline, arguments[index])
        if function.out and tensor.needs_dispatcher([arguments[function.out]]):
            outlined[function.out] = None
        prepare(*outlined)
    return function.call(*arguments)


def _as_tensor(value: Any) -> Any:
    if value is None or isinstance(value, Tensor):
        return value
    if torch.compiler.is_dynamo_compiling() or isinstance(value, list | tuple | range):
        return torch.as_tensor(value)
    view = tensor.read("an argument", value)
    copy = view.numpy().copy()
    return torch.from_numpy(copy.view(f"i{copy.itemsize}")).view(pytorch.STORAGE[view.spec.dtype])


def _call(operator: Any, data: Sequence[Any], rest: Sequence[Any], free: Sequence[int]) -> Any:
    """`data` may be sharded over its `free` dimensions. Tensors in `rest` are parameters."""
    library.refuse_forward_mode()
    data = [_as_tensor(each) for each in data]
    for each in [*data, *rest]:
        is_placed = isinstance(each, Tensor) and not (each.is_cpu and each.ndim == 0)
        if is_placed and each.device != data[0].device:
            raise AclError(f"the tensors are on {data[0].device} and {each.device}; use one device")
    if "torch.distributed.tensor" in sys.modules:
        from foothill.torch import sharding

        if sharding.applies([*data, *rest]):
            return sharding.call(operator, data, rest, free)
    return operator(*data, *rest)


def _deliver(results: Sequence[Any], outs: Sequence[Any]) -> list[Any]:
    pairs = [(r, o) for r, o in zip(results, outs, strict=True) if r is not None and o is not None]
    for result, out in pairs:
        if not isinstance(out, Tensor) or out.dtype != result.dtype or out.shape != result.shape:
            raise AclError(f"out must be a {result.dtype} tensor of shape {tuple(result.shape)}")
        if torch.is_grad_enabled() and (result.requires_grad or out.requires_grad):
            raise AclError("out cannot carry a gradient; leave it out, or use torch.no_grad()")
        if hasattr(out, "device_mesh") != hasattr(result, "device_mesh"):
            raise AclError("out must be a DTensor exactly when the inputs are")
        is_repeated = len([other for _, other in pairs if other is out]) > 1
        if is_repeated or any(
            step == 0 and n > 1 for n, step in zip(out.shape, out.stride(), strict=True)
        ):
            raise AclError("out overlaps itself; an output must have memory of its own")
    for result, out in pairs:
        out.copy_(result)
    return [r if r is None or o is None else o for r, o in zip(results, outs, strict=True)]


def _is_number(value: Any) -> bool:
    if isinstance(value, int | float | torch.SymInt | torch.SymFloat):
        return True
    return not (
        value is None
        or isinstance(value, Tensor | list | tuple | range)
        or hasattr(value, "__dlpack__")
    )


def _dtype_name(dtype: Any, outs: Sequence[Any]) -> Any:
    if dtype is None:  # an `out` of a type that does not fit is refused on delivery
        codes = [_QUANTIZED.get(out.dtype) for out in outs[:2] if isinstance(out, Tensor)]
        return (codes and codes[0]) or dtypes.INT8
    return _QUANTIZED.get(dtype) or read_dtype(dtype)


def _rows(x: Tensor, gamma: Tensor) -> range:
    return range(x.ndim - library.normalised_rank(gamma))


def _parameter(name: str, value: Any) -> Tensor | None:
    """A number travels as a float64 tensor, so that a new value needs no new graph."""
    if value is not None and _is_number(value):
        return torch.ones((), dtype=torch.float64, device="cpu") * attributes.real(name, value)
    # Parameters reach only the codes, which have no gradient.
    return None if value is None else _as_tensor(value).detach()


def _add_rms_norm_quant(
    arrays: Any, epsilon: Any, div_mode: Any, dtype: Any, rounding: Any, out: Any, axis: Any = -1
) -> list[Any]:
    x1, x2, gamma, beta, *parameters = arrays
    require(x2=x2, gamma=gamma, scales1=parameters[0], div_mode=div_mode)
    if not (out is None or (isinstance(out, tuple | list) and len(out) == 3)):
        raise AclError("out must be (y1, y2, x), with None for any to allocate")
    outs, gamma = out or [None] * 3, _as_tensor(gamma).detach()
    dtype = _dtype_name(dtype, outs)
    names = "scales1", "zero_points1", "scales2", "zero_points2"
    rest = [
        gamma,
        None if beta is None else _as_tensor(beta).detach(),
        *[_parameter(name, each) for name, each in zip(names, parameters, strict=True)],
        attributes.real("epsilon", epsilon),
        attributes.flag("div_mode", div_mode),
        *(dtype, rounding, attributes.integer("axis", axis)),
    ]
    x, *codes = _call(ops.add_rms_norm_quant, [x1, x2], rest, _rows(x1, gamma))
    y1, y2 = [each.view(pytorch.STORAGE[dtype]) for each in codes]
    return _deliver([y1, None if parameters[2] is None else y2, x], outs)


def _rms_norm(x1: Tensor, x2: Any, gamma: Any, epsilon: Any) -> list[Any]:
    gamma = _as_tensor(gamma)
    y, rstd, x = _call(
        ops.rms_norm, [x1, x2], [gamma, attributes.real("epsilon", epsilon)], _rows(x1, gamma)
    )
    return [y, None, None if x2 is None else x, rstd]


def _other_axes(x: Tensor, axis: int) -> list[int]:
    return [each for each in range(x.ndim) if each != axis % x.ndim]


def _quantize(x: Tensor, scales: Any, zero_points: Any, dtype: str, axis: int, divide: Any) -> Any:
    axis, divide = attributes.integer("axis", axis), attributes.flag("div_mode", divide)
    rest = [_as_tensor(scales), _as_tensor(zero_points), dtype, axis, divide]
    return [_call(ops.quantize, [x], rest, _other_axes(x, axis))]


def _three(value: Any) -> list[Any]:
    if value is None or _is_number(value):
        return [value] * 3
    return list(value) if isinstance(value, list | tuple | range) else _three(value.tolist())


def _upsample(forward: bool) -> Callable[..., Any]:
    def function(source: Tensor, size: Any, scales: Any, layout: str, out: Any) -> list[Any]:
        size = None if size is None else _three(size)
        scales = [
            0.0 if scale is None else attributes.real("scales", scale) for scale in _three(scales)
        ]
        batch, is_sharded = LAYOUTS[layout][:2], hasattr(source, "device_mesh")
        # A shard has its own N and C. Wrong ones are left in, for the kernel to refuse.
        if (
            is_sharded
            and size
            and len(size) == 5
            and all(size[i] == source.shape[i] for i in batch)
        ):
            size = library.spatial_size(source, size, scales, layout)
        rest = [size, scales, layout, forward, not forward, is_sharded, False]
        return _deliver([_call(ops.upsample_nearest3d, [source], rest, batch)], [out])

    return function


def _exp_segsum(x: Tensor, out: Any) -> list[Any]:
    return _deliver([_call(ops.exp_segsum, [x], [], range(x.ndim - 1))], [out])


def _exp_segsum_backward(grad_output: Tensor, output: Any, out: Any) -> list[Any]:
    leading = range(grad_output.ndim - 2)
    return _deliver(
        [_call(ops.exp_segsum_backward, [grad_output, output], [False], leading)], [out]
    )


def _norm(a: Tensor, axis: Any, out: Any) -> list[Any]:
    axis = attributes.integer("axis", axis)
    return _deliver([_call(ops.norm, [a], [axis], _other_axes(a, axis))], [out])


def _normf(n: Any, a: Tensor) -> list[Any]:
    if _is_number(n):
        n = n if type(n) in (int, torch.SymInt) else attributes.integer("n", n)
        n = torch.full((), n, dtype=torch.int64, device=a.device)
    lengths = _as_tensor(n)
    return [_call(ops.normf, [a], [lengths if lengths.numel() else lengths.long()], [])]


def _hifloat8(values: Tensor, encodes: bool) -> list[Any]:
    return [_call(ops.hifloat8, [values], [encodes], range(values.ndim))]


_FUNCTIONS = {
    "add_rms_norm_quant": _Function(_add_rms_norm_quant, (0,), out=5),
    "rms_norm": _Function(_rms_norm, (0, 1, 2)),
    "quantize": _Function(_quantize, (0, 1, 2)),
    "upsample_nearest3d": _Function(_upsample(forward=True), (0,), out=4),
    "upsample_nearest3d_backward": _Function(_upsample(forward=False), (0,), out=4),
    "exp_segsum": _Function(_exp_segsum, (0,), out=1),
    "exp_segsum_backward": _Function(_exp_segsum_backward, (0, 1), out=2),
    "norm": _Function(_norm, (0,), out=2),
    "normf": _Function(_normf, (1, 0)),
    "hifloat8": _Function(_hifloat8, (0,)),
}

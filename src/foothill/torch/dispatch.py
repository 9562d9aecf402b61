"""The plain functions' arguments, turned into calls of torch.ops.foothill.

torch.compile traces this module, so it reads no values and keeps sizes symbolic.
"""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from foothill import dtypes, tensor
from foothill.errors import AclError
from foothill.ops.add_rms_norm_quant import read_dtype
from foothill.ops.upsample_nearest3d import LAYOUTS
from foothill.tensor import pytorch
from foothill.torch import gradients, library

ops = gradients.ops

_QUANTIZED = {pytorch.STORAGE[name]: name for name in dtypes.QUANTIZED}
_WITH_OUT = {
    "add_rms_norm_quant": 5,
    "upsample_nearest3d": 4,
    "upsample_nearest3d_backward": 4,
    "exp_segsum": 1,
    "exp_segsum_backward": 2,
    "norm": 2,
}


def _source(name: str, arguments: Sequence[Any]) -> Any:
    """The argument whose library the results follow."""
    first = arguments[1 if name == "normf" else 0]
    return first[0] if name == "add_rms_norm_quant" else first


def traced(name: str, direct: Callable[..., list[Any]], arguments: Sequence[Any]) -> list[Any]:
    if isinstance(_source(name, arguments), Tensor):
        return _FUNCTIONS[name](*arguments)
    return list(torch.compiler.disable(lambda: direct(*arguments))())


def eagerly(name: str, prepare: Callable[..., Any], arguments: Sequence[Any]) -> list[Any] | None:
    """None if the results would not be tensors. Checks first, since a fake kernel does not."""
    if not isinstance(_source(name, arguments), Tensor):
        return None
    inputs = [None if i == _WITH_OUT.get(name) else each for i, each in enumerate(arguments)]
    leaves, structure = torch.utils._pytree.tree_flatten(inputs)
    sizes = [s for leaf in leaves for s in (leaf.shape if isinstance(leaf, Tensor) else [leaf])]
    if not (torch._C._is_tracing() or any(isinstance(size, torch.SymInt) for size in sizes)):
        outlines = [pytorch.outline(leaf) if isinstance(leaf, Tensor) else leaf for leaf in leaves]
        prepare(*structure.unflatten(outlines))
    return _FUNCTIONS[name](*arguments)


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
    data = [_as_tensor(each) for each in data]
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


def _add_rms_norm_quant(
    arrays: Any, epsilon: Any, div_mode: Any, dtype: Any, rounding: Any, out: Any, axis: Any = -1
) -> list[Any]:
    x1, x2, gamma, beta, *parameters = arrays
    if not (out is None or (isinstance(out, tuple | list) and len(out) == 3)):
        raise AclError("out must be (y1, y2, x), with None for any to allocate")
    outs, gamma = out or [None] * 3, _as_tensor(gamma)
    dtype = _dtype_name(dtype, outs)
    rest = [
        gamma,
        _as_tensor(beta),
        *[None if _is_number(each) else _as_tensor(each) for each in parameters],
        *[float(each) if _is_number(each) else None for each in parameters],
        *(float(epsilon), bool(div_mode), dtype, rounding, int(axis)),
    ]
    x, *codes = _call(ops.add_rms_norm_quant, [x1, x2], rest, _rows(x1, gamma))
    y1, y2 = [each.view(pytorch.STORAGE[dtype]) for each in codes]
    return _deliver([y1, None if parameters[2] is None else y2, x], outs)


def _rms_norm(x1: Tensor, x2: Any, gamma: Any, epsilon: Any) -> list[Any]:
    gamma = _as_tensor(gamma)
    y, rstd, x = _call(ops.rms_norm, [x1, x2], [gamma, float(epsilon)], _rows(x1, gamma))
    return [y, None, None if x2 is None else x, rstd]


def _other_axes(x: Tensor, axis: int) -> list[int]:
    return [each for each in range(x.ndim) if each != axis % x.ndim]


def _quantize(x: Tensor, scales: Any, zero_points: Any, dtype: str, axis: int, divide: Any) -> Any:
    rest = [_as_tensor(scales), _as_tensor(zero_points), dtype, int(axis), bool(divide)]
    return [_call(ops.quantize, [x], rest, _other_axes(x, axis))]


def _three(value: Any) -> list[Any]:
    if value is None or _is_number(value):
        return [value] * 3
    return list(value) if isinstance(value, list | tuple | range) else _three(value.tolist())


def _upsample(forward: bool) -> Callable[..., Any]:
    def function(source: Tensor, size: Any, scales: Any, layout: str, out: Any) -> list[Any]:
        size = None if size is None else _three(size)
        scales = [0.0 if scale is None else float(scale) for scale in _three(scales)]
        is_sharded = hasattr(source, "device_mesh")
        if is_sharded:  # five sizes would name the whole N and C
            size = library.spatial_size(source, size, scales, layout)
        rest = [size, scales, layout, forward, not forward, is_sharded]
        return _deliver([_call(ops.upsample_nearest3d, [source], rest, LAYOUTS[layout][:2])], [out])

    return function


def _exp_segsum(x: Tensor, out: Any) -> list[Any]:
    return _deliver([_call(ops.exp_segsum, [x], [], range(x.ndim - 1))], [out])


def _exp_segsum_backward(grad_output: Tensor, output: Any, out: Any) -> list[Any]:
    leading = range(grad_output.ndim - 2)
    return _deliver(
        [_call(ops.exp_segsum_backward, [grad_output, output], [False], leading)], [out]
    )


def _norm(a: Tensor, axis: Any, out: Any) -> list[Any]:
    return _deliver([_call(ops.norm, [a], [int(axis)], _other_axes(a, int(axis)))], [out])


def _normf(n: Any, a: Tensor) -> list[Any]:
    lengths = torch.full((), n, dtype=torch.int64, device="cpu") if _is_number(n) else _as_tensor(n)
    return [_call(ops.normf, [a], [lengths], [])]


def _hifloat8(values: Tensor, encodes: bool) -> list[Any]:
    return [_call(ops.hifloat8, [values], [encodes], range(values.ndim))]


_FUNCTIONS: dict[str, Callable[..., list[Any]]] = {
    "add_rms_norm_quant": _add_rms_norm_quant,
    "rms_norm": _rms_norm,
    "quantize": _quantize,
    "upsample_nearest3d": _upsample(forward=True),
    "upsample_nearest3d_backward": _upsample(forward=False),
    "exp_segsum": _exp_segsum,
    "exp_segsum_backward": _exp_segsum_backward,
    "norm": _norm,
    "normf": _normf,
    "hifloat8": _hifloat8,
}

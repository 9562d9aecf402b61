"""Each operator as a PyTorch user writes it today."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from foothill import hifloat8
from foothill.bench.workloads import Workload
from foothill.core import dtypes, tensor


def as_tensor(value: Any) -> Any:
    """Shares a NumPy array's memory."""
    dtype = getattr(torch, tensor.read("array", value).spec.dtype)
    return torch.from_numpy(value.view(f"i{value.itemsize}")).view(dtype)


def _converter(dtype: str, device: torch.device) -> Callable[[Tensor], Tensor]:
    if dtype == dtypes.INT8:
        return lambda q: q.round_().clamp_(-128, 127).to(torch.int8)
    if dtype == dtypes.HIFLOAT8:
        # PyTorch lacks the type. A float32's top 16 bits decide its code, so a table does well.
        tops = torch.arange(2**16, dtype=torch.int32).to(torch.int16).view(torch.bfloat16)
        table = hifloat8.encode(tops.clamp(-32768, 32768)).to(device)
        return lambda q: table[q.view(torch.int32) >> 16]
    target = getattr(torch, dtype)
    largest = torch.finfo(target).max
    return lambda q: q.clamp_(-largest, largest).to(target)


def _add_rms_norm_quant(
    convert: Callable[[Tensor], Tensor],
    x1: Tensor,
    x2: Tensor,
    gamma: Tensor,
    scales: Tensor,
    zero_points: Tensor,
) -> tuple[Tensor, None, Tensor]:
    x = x1 + x2
    y = x.float()
    y = y.mul_(y.square().mean(-1, keepdim=True).add_(1e-6).rsqrt_()).mul_(gamma)
    return convert(y.div_(scales).add_(zero_points)), None, x


def exp_segsum(x: Tensor) -> Tensor:
    """As Mamba-2's own code has it."""
    length = x.shape[-1]
    ones = torch.ones(length, length, dtype=torch.bool, device=x.device)
    terms = x[..., None].expand(*x.shape, length).masked_fill(~ones.tril(-1), 0)
    return terms.cumsum(-2).masked_fill_(~ones.tril(), -torch.inf).exp_()


def _exp_segsum_backward(grad_output: Tensor, output: Tensor) -> Tensor:
    """The page's steps."""
    upper = torch.ones(output.shape[-2:], dtype=torch.bool, device=output.device).triu()
    sums = (grad_output * output).masked_fill_(upper, 0).flip(-2).cumsum(-2).flip(-2)
    return sums.masked_fill_(upper, 0).sum(-1)


def _upsample(forward: bool, last: bool, source: Tensor, size: Sequence[int]) -> Tensor:
    source = source.movedim(-1, 1) if last else source
    if forward:
        result = functional.interpolate(source, tuple(size))
    else:
        sizes = source.shape[2:], (*source.shape[:2], *size)
        result = torch.ops.aten.upsample_nearest3d_backward(source, *sizes)
    return result.movedim(1, -1) if last else result


def _normf(n: int, a: Tensor) -> Any:
    return torch.linalg.vector_norm(a)


def _formula(workload: Workload) -> tuple[str, Callable[..., Any], list[Any]]:
    """The uncompiled peer's name, its function, and what that takes before the arguments."""
    operator, options = workload.operator, workload.options
    if operator.startswith("upsample"):
        return "ATen", _upsample, [operator == "upsample_nearest3d", options["layout"] == "NDHWC"]
    if operator == "add_rms_norm_quant":
        convert = _converter(options["dtype"], workload.arguments[0].device)
        return "eager", _add_rms_norm_quant, [convert]
    if operator == "normf":
        return "PyTorch", _normf, []
    if operator == "norm":
        return "PyTorch", functools.partial(torch.linalg.vector_norm, dim=-1), []
    return "eager", exp_segsum if operator == "exp_segsum" else _exp_segsum_backward, []


def peers_for(copies: Sequence[Workload]) -> dict[str, list[Callable[[], Any]]]:
    """Each peer's call on each copy of one workload, which holds tensors."""
    name, function, extra = _formula(copies[0])
    forms = {name: function}
    if name == "eager" or copies[0].sources()[0].is_cuda:
        torch.compiler.reset()  # or the limit on recompilations would fall back to eager
        forms["compile"] = torch.compile(function, fullgraph=True, dynamic=False)
    return {
        name: [functools.partial(form, *extra, *each.arguments) for each in copies]
        for name, form in forms.items()
    }

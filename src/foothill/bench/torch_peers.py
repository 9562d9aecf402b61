"""Each operator as a PyTorch user writes it today."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from foothill import dtypes, hifloat8, tensor
from foothill.bench.workloads import Workload


def as_tensor(value: Any) -> Any:
    """Shares a NumPy array's memory."""
    dtype = getattr(torch, tensor.read("array", value).spec.dtype)
    return torch.from_numpy(value.view(f"i{value.itemsize}")).view(dtype)


def _converter(dtype: str) -> Callable[[Tensor], Tensor]:
    if dtype == dtypes.INT8:
        return lambda q: q.round_().clamp_(-128, 127).to(torch.int8)
    if dtype == dtypes.HIFLOAT8:
        # PyTorch lacks the type. A float32's top 16 bits decide its code, so a table does well.
        tops = torch.arange(2**16, dtype=torch.int32).to(torch.int16).view(torch.bfloat16)
        table = hifloat8.encode(tops.clamp(-32768, 32768))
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
    ones = torch.ones(length, length, dtype=torch.bool)
    terms = x[..., None].expand(*x.shape, length).masked_fill(~ones.tril(-1), 0)
    return terms.cumsum(-2).masked_fill_(~ones.tril(), -torch.inf).exp_()


def _exp_segsum_backward(grad_output: Tensor, output: Tensor) -> Tensor:
    """The page's steps."""
    upper = torch.ones(output.shape[-2:], dtype=torch.bool).triu()
    sums = (grad_output * output).masked_fill_(upper, 0).flip(-2).cumsum(-2).flip(-2)
    return sums.masked_fill_(upper, 0).sum(-1)


def _upsample(workload: Workload) -> Callable[[], Tensor]:
    source, size = workload.arguments
    last = workload.options["layout"] == "NDHWC"
    source = source.movedim(-1, 1) if last else source
    if workload.operator == "upsample_nearest3d":
        call = functools.partial(functional.interpolate, source, size)
    else:
        sizes = source.shape[2:], (*source.shape[:2], *size)
        call = functools.partial(torch.ops.aten.upsample_nearest3d_backward, source, *sizes)
    return (lambda: call().movedim(1, -1)) if last else call


def peers(workload: Workload) -> dict[str, Callable[[], Any]]:
    """`workload` holds tensors."""
    arguments = workload.arguments
    if workload.operator.startswith("upsample"):
        return {"ATen": _upsample(workload)}
    if workload.operator == "normf":
        return {"PyTorch": lambda: torch.linalg.vector_norm(arguments[1])}
    function: Callable[..., Any]
    if workload.operator == "add_rms_norm_quant":
        function, arguments = (
            _add_rms_norm_quant,
            [_converter(workload.options["dtype"]), *arguments],
        )
    else:
        function = exp_segsum if workload.operator == "exp_segsum" else _exp_segsum_backward
    torch.compiler.reset()  # or the limit on recompilations would fall back to eager
    compiled = torch.compile(function, fullgraph=True, dynamic=False)
    return {"eager": lambda: function(*arguments), "compile": lambda: compiled(*arguments)}

"""Operators that the device computes in a wider type, and rounds once.

For most, PyTorch's CPU kernel lacks a type that CUDA's has, and that programs therefore expect of
any device. The rest are gradients that the CPU adds up in a 16-bit type, which ruins a long sum.
"""

import functools
import itertools
from typing import Any

import torch
from torch import Tensor
from torch._C import DispatchKey

from foothill.npu.device import fused, native

_HALVES = torch.float16, torch.bfloat16

# csrc/device/wider_types.h widens these. A name stands for its in-place form too.
_KERNELS = {
    (torch.complex32,): """
        acos acosh angle asin asinh atan atanh cos cosh div exp lerp log logaddexp pow prod rsqrt
        sigmoid sigmoid_backward sin sinh sqrt sum tan tanh tanh_backward trace
    """,
    _HALVES: """
        avg_pool3d avg_pool3d_backward multi_margin_loss multi_margin_loss_backward
        multilabel_margin_loss_forward multilabel_margin_loss_backward trace _upsample_bilinear2d_aa
        _upsample_bilinear2d_aa_backward _upsample_bicubic2d_aa _upsample_bicubic2d_aa_backward
    """,
    (torch.float16,): "polygamma round rrelu_with_noise",
    (torch.bool,): "abs trace",
    (torch.uint16, torch.uint32, torch.uint64): "add",
    (torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64): "histc",
}

# Gradients are added up by these. In a forward pass they may write a few rows of a large tensor,
# which must not be copied, so they are widened only in a backward pass.
_SUMS = """
    index_add scatter_add _index_put_impl_ put embedding_dense_backward _embedding_bag_backward
    unfold_backward replication_pad1d_backward replication_pad2d_backward replication_pad3d_backward
"""

# These are composites, which refuse a 16-bit type before any kernel runs.
_TRANSFORMS = [
    f"fft_{kind}fft{axes}" for kind in ("", "i", "r", "ir", "h", "ih") for axes in ("", "2", "n")
]


def _transform(operator: Any, x: Tensor, *args: Any, **kwargs: Any) -> Any:
    decomposed = functools.partial(operator._op_dk, DispatchKey.CompositeImplicitAutograd)
    if x.dtype not in (torch.float16, torch.complex32):
        return decomposed(x, *args, **kwargs)

    def steps(x: Tensor) -> Tensor:
        result: Tensor = decomposed(
            x.to(torch.promote_types(x.dtype, torch.float32)), *args, **kwargs
        )
        return result.to(torch.complex32 if result.is_complex() else torch.float16)

    return fused.run_operators(operator.__name__.partition(".")[0], steps, x)


def _nansum(x: Tensor, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    """The CPU's kernel takes no complex type."""

    def steps(x: Tensor) -> Tensor:
        return x.masked_fill(x.isnan(), 0).sum(dim, keepdim, dtype=dtype)

    return fused.run_operators("nansum", steps, x)


def _widen(names: str, types: tuple[torch.dtype, ...], only_in_backward: bool) -> None:
    for name, suffix, dtype in itertools.product(names.split(), ("", "_"), types):
        native.operators.widen_operator(f"aten::{name}{suffix}", dtype, only_in_backward)


def register() -> None:
    for types, names in _KERNELS.items():
        _widen(names, types, only_in_backward=False)
    _widen(_SUMS, _HALVES, only_in_backward=True)
    aten = native.library_for("aten")
    # Above autograd too, so that it differentiates their steps.
    for name, key in itertools.product(_TRANSFORMS, ("PrivateUse1", "AutogradPrivateUse1")):
        aten.impl(name, functools.partial(_transform, getattr(torch.ops.aten, name).default), key)
    aten.impl("nansum", _nansum, "PrivateUse1")

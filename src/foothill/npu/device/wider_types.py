"""Operators that the device computes in a wider type, and rounds once.

For most, PyTorch's CPU kernel lacks a type that CUDA's has, and that programs therefore expect of
any device. The rest are gradients that the CPU adds up in a 16-bit type, which ruins a long sum.
"""

import functools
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
        multilabel_margin_loss_forward multilabel_margin_loss_backward _upsample_bilinear2d_aa
        _upsample_bilinear2d_aa_backward _upsample_bicubic2d_aa _upsample_bicubic2d_aa_backward
        embedding_dense_backward _embedding_bag_backward _index_put_impl_ put unfold_backward
        replication_pad1d_backward replication_pad2d_backward replication_pad3d_backward
    """,
    (torch.float16,): "polygamma round rrelu_with_noise",
    (torch.bool,): "abs trace",
    (torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64): "histc",
}

# These are composites, which have no CPU kernel of their own.
_COMPOSITES = {
    (torch.float16, torch.complex32): """
        fft_fft fft_ifft fft_rfft fft_irfft fft_hfft fft_ihfft
        fft_fft2 fft_ifft2 fft_rfft2 fft_irfft2 fft_hfft2 fft_ihfft2
        fft_fftn fft_ifftn fft_rfftn fft_irfftn fft_hfftn fft_ihfftn
    """,
    _HALVES: "index_select_backward gather_backward",
}


def _composite(
    operator: Any, types: tuple[torch.dtype, ...], first: Tensor, *args: Any, **kwargs: Any
) -> Any:
    """Runs a composite operator, in float32 or complex64 if `first` has one of `types`."""
    decomposed = functools.partial(operator._op_dk, DispatchKey.CompositeImplicitAutograd)
    if first.dtype not in types:
        return decomposed(first, *args, **kwargs)

    def steps() -> Any:
        wide = first.to(torch.promote_types(first.dtype, torch.float32))
        result = decomposed(wide, *args, **kwargs)
        return result.to(torch.complex32 if result.is_complex() else first.dtype.to_real())

    return fused.run(steps, first.device)


def _nansum(x: Tensor, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    """The CPU's kernel takes no complex type."""
    return fused.run(lambda: x.masked_fill(x.isnan(), 0).sum(dim, keepdim, dtype=dtype), x.device)


def register() -> None:
    for types, names in _KERNELS.items():
        for name in names.split():
            for dtype in types:
                native.operators.widen_operator(f"aten::{name}", dtype)
                native.operators.widen_operator(f"aten::{name}_", dtype)
    aten = native.library_for("aten")
    for types, names in _COMPOSITES.items():
        for name in names.split():
            kernel = functools.partial(_composite, getattr(torch.ops.aten, name).default, types)
            # Above autograd too, so that it differentiates their steps.
            for key in ("PrivateUse1", "AutogradPrivateUse1"):
                aten.impl(name, kernel, key)
    aten.impl("nansum", _nansum, "PrivateUse1")

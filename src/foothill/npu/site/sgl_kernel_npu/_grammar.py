"""Defines torch.ops.npu.apply_token_bitmask, with which sglang holds its output to a grammar."""

import math

import torch
from torch import Tensor

from ._steps import check_shape

_NAME = "npu::apply_token_bitmask"
_BITS = 32


def apply_token_bitmask(logits: Tensor, bitmask: Tensor) -> None:
    """Rules out each token whose bit is 0. The first token has the first word's lowest bit."""
    if bitmask.dtype != torch.int32:
        raise TypeError(f"sgl_kernel_npu: bitmask must be int32, and is {bitmask.dtype}")
    check_shape("logits", logits, None, None)
    check_shape("bitmask", bitmask, len(logits), None)
    bits = 1 << torch.arange(_BITS, dtype=torch.int32, device=bitmask.device)
    is_ruled_out = (bitmask[..., None] & bits).flatten(1) == 0
    # The logits may be padded past the vocabulary, as the mask is to a whole word.
    tokens = min(logits.shape[1], is_ruled_out.shape[1])
    logits[:, :tokens].masked_fill_(is_ruled_out[:, :tokens], -math.inf)


torch.library.define(_NAME, "(Tensor(a!) logits, Tensor bitmask) -> ()")
torch.library.impl(_NAME, "CompositeImplicitAutograd", apply_token_bitmask)

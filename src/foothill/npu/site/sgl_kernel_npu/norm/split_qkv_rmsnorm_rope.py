"""What lies between the projection to queries, keys and values, and attention."""

import torch
from torch import Tensor

from .._steps import check_shape, rms_norm, rotate


def split_qkv_rmsnorm_rope(
    qkv: Tensor,
    sin: Tensor,
    cos: Tensor,
    q_size: int,
    kv_size: int,
    head_dim: int,
    eps: float | None = None,
    q_weight: Tensor | None = None,
    k_weight: Tensor | None = None,
    q_bias: Tensor | None = None,
    k_bias: Tensor | None = None,
    is_neox_style: bool = True,
) -> tuple[Tensor, Tensor, Tensor]:
    """Splits each row of qkv. Each head of q and k is normalised, if it has a weight, and rotated.

    sin and cos are (tokens, 1, 1, rotated width). In either style, they hold each pair's value,
    and then the same values again. The results are contiguous, and (tokens, their size).
    """
    check_shape("qkv", qkv, None, q_size + 2 * kv_size)
    check_shape("sin", sin, len(qkv), 1, 1, None)
    check_shape("cos", cos, *sin.shape)
    cos, sin = (table[:, 0, :, : table.shape[-1] // 2].float() for table in (cos, sin))

    def prepare(x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
        heads = x.unflatten(-1, (-1, head_dim))
        if weight is not None and eps is not None:
            heads = rms_norm(heads, weight, bias, eps)
        elif any(part is not None for part in (weight, bias, eps)):
            raise ValueError("sgl_kernel_npu: a norm needs eps, q_weight and k_weight together")
        return rotate(heads, cos, sin, is_neox_style).flatten(1).to(qkv.dtype)

    q, k, v = qkv.split([q_size, kv_size, kv_size], -1)
    v = v.clone(memory_format=torch.contiguous_format)
    return prepare(q, q_weight, q_bias), prepare(k, k_weight, k_bias), v

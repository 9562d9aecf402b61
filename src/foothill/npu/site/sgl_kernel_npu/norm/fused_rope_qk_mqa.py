"""Rotary embedding of queries and keys, which may have different numbers of heads."""

from torch import Tensor

from .._steps import check_shape, rotate


def fused_rope_qk_mqa(
    q: Tensor, k: Tensor, cos_sin: Tensor, rotary_dim: int, is_neox_style: bool
) -> tuple[Tensor, Tensor]:
    """q and k are (tokens, heads, width). A row of cos_sin is a token's cosines, then its sines."""
    check_shape("q", q, None, None, None)
    check_shape("k", k, len(q), None, None)
    check_shape("cos_sin", cos_sin, len(q), rotary_dim)
    cos, sin = cos_sin[:, None].float().chunk(2, -1)
    q, k = (rotate(x, cos, sin, is_neox_style).to(x.dtype) for x in (q, k))
    return q, k

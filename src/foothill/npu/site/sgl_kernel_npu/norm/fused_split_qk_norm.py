"""What follows the first projection of latent attention."""

from torch import Tensor, nn

from .._steps import check_shape, rms_norm


def fused_split_qk_norm(
    x: Tensor,
    q_norm: nn.RMSNorm,
    kv_norm: nn.RMSNorm,
    q_rank: int,
    kv_rank: int,
    rope_dim: int,
    eps: float,
) -> tuple[Tensor, Tensor, Tensor]:
    """Splits each row of x in three, and normalises the first two parts.

    The norms are any modules with a `weight`, and perhaps a `bias`. The results are
    (tokens, q_rank), (tokens, 1, kv_rank) and (tokens, 1, rope_dim).
    """
    check_shape("x", x, None, q_rank + kv_rank + rope_dim)
    q, kv, rope = x.split([q_rank, kv_rank, rope_dim], -1)
    q, kv = (
        rms_norm(part, norm.weight, getattr(norm, "bias", None), eps).to(x.dtype)
        for part, norm in [(q, q_norm), (kv, kv_norm)]
    )
    return q, kv[:, None], rope[:, None].clone()

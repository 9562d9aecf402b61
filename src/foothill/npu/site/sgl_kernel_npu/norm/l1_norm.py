"""Makes each token's weights for its experts add up to 1."""

from torch import Tensor

from .._steps import check_shape


def l1_norm(x: Tensor) -> Tensor:
    """x is (tokens, experts), and positive."""
    check_shape("x", x, None, None)
    weights = x.float()
    return (weights / weights.sum(-1, keepdim=True)).to(x.dtype)

"""What the kernels share."""

from collections.abc import Callable
from typing import NoReturn

import torch
from torch import Tensor


def check_shape(name: str, tensor: Tensor, *sizes: int | None) -> None:
    """None stands for any size. Broadcasting would otherwise hide a wrong shape."""
    pairs = zip(sizes, tensor.shape, strict=False)
    if tensor.ndim != len(sizes) or any(wanted not in (None, size) for wanted, size in pairs):
        shape = ", ".join("any" if size is None else str(size) for size in sizes)
        raise ValueError(f"sgl_kernel_npu: {name} must be [{shape}], and is {list(tensor.shape)}")


def rms_norm(x: Tensor, weight: Tensor, bias: Tensor | None, eps: float) -> Tensor:
    """Over the last dimension. The result is float32."""
    check_shape("a norm's weight", weight, x.shape[-1])
    x = x.float()
    y = x * torch.rsqrt(x.square().mean(-1, keepdim=True) + eps) * weight
    if bias is None:
        return y
    check_shape("a norm's bias", bias, x.shape[-1])
    return y + bias


def rotate(x: Tensor, cos: Tensor, sin: Tensor, is_neox_style: bool) -> Tensor:
    """Turns the first pairs of each head, and passes the rest. The result is float32.

    x is (tokens, heads, width), and cos and sin are (tokens, 1, pairs). In Neox style, element j is
    paired with j + pairs; in the other, 2j with 2j + 1.
    """
    turned = 2 * cos.shape[-1]
    if turned > x.shape[-1]:
        raise ValueError(f"sgl_kernel_npu: cannot rotate {turned} of a head's {x.shape[-1]} values")
    x = x.float()
    pair_dim, shape = (-2, (2, -1)) if is_neox_style else (-1, (-1, 2))
    a, b = x[..., :turned].unflatten(-1, shape).unbind(pair_dim)
    y = torch.stack([a * cos - b * sin, b * cos + a * sin], pair_dim).flatten(-2)
    return y if turned == x.shape[-1] else torch.cat([y, x[..., turned:]], -1)


def not_provided(name: str, purpose: str) -> Callable[..., NoReturn]:
    """A kernel that sglang always imports, but calls only for `purpose`."""

    def refuse(*args: object, **kwargs: object) -> NoReturn:
        raise NotImplementedError(
            f"foothill's sgl_kernel_npu does not provide {name}, which sglang needs for {purpose}"
        )

    return refuse

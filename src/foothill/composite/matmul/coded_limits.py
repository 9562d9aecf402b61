"""The limits that products of narrow numbers share. Each call says how to find its operands."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from foothill.composite import limits
from foothill.composite.by_name import ByName
from foothill.composite.matmul import coded
from foothill.composite.rules import HALVES
from foothill.composite.type_numbers import FP4, INT4


class Operands(NamedTuple):
    x: Tensor
    x_kind: str
    weight: Tensor
    kind: str
    bias: Tensor | None = None
    scales: tuple[Tensor | None, ...] = ()

    @property
    def packed_dimension(self) -> int:
        return coded.packed_dimension(self.weight, coded.depth_of(self.x, self.x_kind))

    @property
    def is_mixed(self) -> bool:
        return self.x_kind in coded.FP8 and self.kind == FP4


def _packed_by_stride(o: Operands) -> bool:
    packed = [(o.x, o.x_kind, -1), (o.weight, o.kind, o.packed_dimension)]
    return all(
        kind not in (INT4, FP4) or tensor.stride(dim) == 1 or tensor.shape[dim] < 2
        for tensor, kind, dim in packed
    )


def _mx_bias_fits(o: Operands) -> bool:
    if (
        o.bias is None
        or o.x_kind not in (*coded.FP8, FP4)
        or not any(map(coded.is_mx_scale, o.scales))
    ):
        return True
    return o.bias.dtype in (HALVES if o.is_mixed else (torch.float32,))


def _fp8_scales_fit(o: Operands) -> bool:
    floats = [scale for scale in o.scales if scale is not None and not coded.is_mx_scale(scale)]
    return o.x_kind not in coded.FP8 or all(scale.dtype not in HALVES for scale in floats)


def packing(find: Callable[..., Operands]) -> limits.ArgumentLimit:
    text = "an operand of four bits must be packed along its dimension of stride 1"
    return limits.needs(text, ByName(find).then(_packed_by_stride)).on(*limits.PRODUCTS, "950")


def of_floats(find: Callable[..., Operands]) -> list[limits.ArgumentLimit]:
    """For 8-bit floats and FP4, which only 950 has."""
    tests: dict[str, Callable[[Operands], bool]] = {
        "with MX scales, bias must be float32, or a half for FP8 by FP4": _mx_bias_fits,
        "an FP4 weight that FP8 multiplies must be the transposed view (K / 2, N)": (
            lambda o: not o.is_mixed or o.packed_dimension == -2
        ),
        "the scales of 8-bit floats must not be float16 or bfloat16": _fp8_scales_fit,
    }
    return [limits.needs(text, ByName(find).then(test)).on("950") for text, test in tests.items()]

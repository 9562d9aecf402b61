"""Products of float matrices with transposes built in, as MLA uses for each head."""

from typing import NamedTuple

import torch
from torch import Tensor

from foothill.composite import limits, mx, rules
from foothill.composite.declaration import composite
from foothill.composite.matmul import coded, quantized
from foothill.composite.rules import FLOATS, TensorMeta
from foothill.core.errors import AclError, require

_AS_IT_IS, _SWAPPED = [0, 1, 2], [1, 0, 2]
# So many values of a weight are converted to float32 at a time.
_PANEL_VALUES = 2**19


class _Layout(NamedTuple):
    perm_x1: list[int] | None
    perm_x2: list[int] | None
    perm_y: list[int] | None
    batch_split_factor: int | None

    @property
    def orders(self) -> list[list[int]]:
        return [self.perm_x1 or _AS_IT_IS, self.perm_x2 or _AS_IT_IS, self.perm_y or _SWAPPED]

    @property
    def factor(self) -> int:
        return 1 if self.batch_split_factor is None else self.batch_split_factor

    def sizes(self, **operands: Tensor) -> tuple[list[int], list[int]]:
        """The two operands' shapes, once they are permuted."""
        for name, order in zip(self._fields, self.orders, strict=False):
            if sorted(order) != _AS_IT_IS:
                raise AclError(f"{name} is {order}; it must hold 0, 1 and 2, in some order")
        for name, operand in operands.items():
            rules.shape(name, operand, (None, None, None))
        left, right = (
            [x.shape[i] for i in order]
            for x, order in zip(operands.values(), self.orders, strict=False)
        )
        return left, right

    def result_shape(self, *sizes: int) -> list[int]:
        """From (B, M, N)."""
        rows, *others = (sizes[i] for i in self.orders[2])
        rules.between("batch_split_factor", self.factor, 1)
        if others[0] % self.factor:
            raise AclError(f"batch_split_factor is {self.factor}; it must divide {others[0]}")
        return (
            [self.factor, rows, others[0] // self.factor * others[1]]
            if self.factor > 1
            else [rows, *others]
        )

    def arranged(self, y: Tensor) -> Tensor:
        y = y.permute(self.orders[2])
        if self.factor == 1:
            return y
        return y.reshape(len(y), self.factor, y.shape[1:].numel() // self.factor).transpose(0, 1)


def _check_operands(name: str, left: list[int], right: list[int]) -> None:
    if right[:2] != [left[0], left[2]]:
        raise AclError(
            f"{name}, once it is permuted, has shape {tuple(right)}; it must be "
            f"({left[0]}, {left[2]}, any)"
        )


def _rule(input: Tensor, weight: Tensor, layout: _Layout) -> TensorMeta:
    rules.floats(input=input, weight=weight)
    left, right = layout.sizes(input=input, weight=weight)
    _check_operands("weight", left, right)
    return TensorMeta(layout.result_shape(left[0], left[1], right[2]), input.dtype)


def _orders_fit(layout: _Layout) -> bool:
    return layout.orders[0] in (_AS_IT_IS, _SWAPPED) and layout.orders[1:] == [_AS_IT_IS, _SWAPPED]


_ORDERS_LIMIT = limits.needs(
    "perm_x1 must be [0, 1, 2] or [1, 0, 2], perm_x2 [0, 1, 2], and perm_y [1, 0, 2]", _orders_fit
)


def _sizes_fit(weight: Tensor, perm_x1: list[int] | None) -> bool:
    batch, depth, width = weight.shape
    return max(batch, width, depth * (batch if perm_x1 == _SWAPPED else 1)) < 65536


@composite(
    rule=_rule,
    limits=[
        limits.one_type("input weight"),
        _ORDERS_LIMIT,
        limits.every(
            "weight",
            "have a K and an N that are multiples of 16",
            lambda weight: weight.shape[1] % 16 == weight.shape[2] % 16 == 0,
        ),
        limits.needs(
            "B, K and N, and with perm_x1 [1, 0, 2] B * K, must be below 65536", _sizes_fit
        ),
    ],
)
def transpose_batchmatmul(input: Tensor, weight: Tensor, layout: _Layout) -> Tensor:
    """y = (input.permute(perm_x1) @ weight.permute(perm_x2)).permute(perm_y).

    Args:
        input, weight: floats. Once they are permuted, (B, M, K) and (B, K, N).
        perm_x1, perm_x2, perm_y: by default [0, 1, 2], [0, 1, 2] and [1, 0, 2].
        batch_split_factor: with f above 1, y is viewed as (M, f, B * N / f), and its first two
            dimensions are swapped.

    Returns:
        y: (M, B, N) by default, in input's type.

    Outside check:
        Golden.
    """
    x, weight = input.permute(layout.orders[0]), weight.permute(layout.orders[1])
    y = x.new_empty(*x.shape[:2], weight.shape[2])
    step = max(_PANEL_VALUES // max(weight.shape[1:].numel(), 1), 1)
    for first in range(0, len(x), step):
        some = slice(first, first + step)
        y[some] = x[some].float() @ weight[some].float()
    return layout.arranged(y)


class _Quantized(NamedTuple):
    x1: Tensor
    x2: Tensor
    dtype: int
    x1_scale: Tensor | None
    x2_scale: Tensor | None
    group_sizes: list[int] | None
    x1_dtype: int | None
    x2_dtype: int | None

    def kinds(self) -> tuple[str, str]:
        return (
            coded.element_type("x1", self.x1, self.x1_dtype),
            coded.element_type("x2", self.x2, self.x2_dtype),
        )


def _quantized_rule(a: _Quantized, layout: _Layout) -> TensorMeta:
    for name, kind in zip(("x1", "x2"), a.kinds(), strict=True):
        coded.check_element_type(name, kind, coded.FP8)
    left, right = layout.sizes(x1=a.x1, x2=a.x2)
    # No source says how the scales would lie in any other order.
    rules.choice("perm_x1", layout.orders[0], (_AS_IT_IS, _SWAPPED))
    rules.choice("perm_x2", layout.orders[1], (_AS_IT_IS,))
    _check_operands("x2", left, right)
    require(x1_scale=a.x1_scale, x2_scale=a.x2_scale)
    pairs = mx.pairs(left[2])
    for name, shape in {
        "x1_scale": (*a.x1.shape[:2], pairs, 2),
        "x2_scale": (right[0], pairs, right[2], 2),
    }.items():
        rules.dtype(name, getattr(a, name), *mx.SCALE_TYPES)
        rules.shape(name, getattr(a, name), shape)
    coded.check_group_sizes(a.group_sizes, is_mx=True)
    rules.choice("dtype", dtype := quantized.output_type(a.dtype, "dtype"), FLOATS)
    return TensorMeta(layout.result_shape(left[0], left[1], right[2]), dtype)


@composite(rule=_quantized_rule, limits=[limits.only_on("950"), _ORDERS_LIMIT.on("950")])
def transpose_quant_batchmatmul(a: _Quantized, layout: _Layout) -> Tensor:
    """npu_transpose_batchmatmul of 8-bit floats, each multiplied by its MX scale.

    Args:
        x1, x2: 8-bit floats. With perm_x1 [1, 0, 2], (M, B, K) and (B, K, N).
        x1_scale, x2_scale: E8M0. Then, (M, B, ceil(K / 64), 2) and (B, ceil(K / 64), N, 2).
        dtype: the result's.
        group_sizes: [0, 0, 32] or [1, 1, 32], if it is given.

    Readings:
        Only the MX form is known, from a caller. Other scales are refused.

    Outside check:
        Unchecked.
    """
    assert a.x1_scale is not None
    assert a.x2_scale is not None
    order, (left, right) = layout.orders[0], a.kinds()
    x, x_scales = a.x1.permute(order), a.x1_scale.permute(*order, 3)
    y = x.new_empty(*x.shape[:2], a.x2.shape[2], dtype=torch.float32)
    for batch in range(len(x)):
        rows = coded.decoded_rows(x[batch], left, coded.mx_runs_by_row(x_scales[batch]))
        scales = [coded.mx_runs_by_column(a.x2_scale[batch])]
        y[batch] = coded.product(rows, coded.Matrix(a.x2[batch], right, x.shape[2], scales))
    return layout.arranged(y)


def _add_rule(x: Tensor, weight: Tensor, C: Tensor) -> None:
    rules.floats(x=x, weight=weight)
    rules.dtype("C", C, torch.float32)
    rules.shape("x", x, (None, None))
    rules.shape("weight", weight, (x.shape[0], None))
    rules.shape("C", C, (x.shape[1], weight.shape[1]))


@composite(rule=_add_rule)
def matmul_add_fp32(x: Tensor, weight: Tensor, C: Tensor) -> None:
    """C += x.T @ weight, in place. It returns None.

    Args:
        x, weight: floats, (K, M) and (K, N).
        C: float32, (M, N).

    Outside check:
        Unchecked.
    """
    C += coded.product(
        x.T.float(), coded.Matrix(weight, coded.element_type("weight", weight), len(x))
    )

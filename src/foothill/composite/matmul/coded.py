"""Matrices that are stored as narrow codes with scales, and their products.

A weight is decoded a panel at a time, so it is never whole in float32.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from foothill.composite import mx, packing, rules, type_numbers
from foothill.composite.type_numbers import E8M0, FP4, INT4
from foothill.core.dtypes import E4M3FN, E5M2, INT8, name_of
from foothill.core.errors import AclError, listing

FP8 = (E4M3FN, E5M2)
# A panel has at most so many rows and values, so that it stays in the processor's cache.
_PANEL_ROWS, _PANEL_VALUES = 1024, 2**18

FP4_BYTES = (torch.uint8, torch.int8)


def element_type(
    name: str, tensor: Tensor, number: int | None = None, *, float32_is_fp4: bool = False
) -> str:
    """What a tensor's elements hold. `number` is the argument NAME_dtype, which can say FP4."""
    held = {torch.int32: INT4, torch.float32: FP4 if float32_is_fp4 else "float32"}.get(
        tensor.dtype
    )
    held = held or rules.type_names(tensor.dtype)
    if number is None:
        return held
    said = type_numbers.read(f"{name}_dtype", number, (FP4, INT4, INT8, *FP8))
    if said != held and not (said == FP4 and tensor.dtype in FP4_BYTES):
        raise AclError(f"{name}_dtype says {said}, but {name} is {rules.type_names(tensor.dtype)}")
    return said


def check_element_type(name: str, held: str, accepted: Sequence[str], beside: str = "") -> None:
    if held not in accepted:
        hint = f" (for FP4 in bytes, give {name}_dtype)" if held == "uint8" else ""
        raise AclError(f"{name} is {held}{hint}; {beside}it must be {listing(accepted)}")


def is_mx_scale(scale: Tensor | None) -> bool:
    return scale is not None and scale.dtype in mx.SCALE_TYPES


def check_scale_type(
    name: str, scale: Tensor | None, number: int | None, needs_it: bool = True
) -> None:
    """`number` is the argument NAME_dtype, which must say so if uint8 holds E8M0."""
    if number is None:
        if needs_it and scale is not None and scale.dtype == torch.uint8:
            raise AclError(f"{name} is uint8; {name}_dtype must be torch_npu.float8_e8m0fnu")
    elif scale is None or not is_mx_scale(scale):
        kind = None if scale is None else name_of(scale.dtype)
        if number not in type_numbers.SPELLINGS.get(str(kind), ()):
            raise AclError(
                f"{name}_dtype says {type_numbers.described(number)}, but {name} is {kind}"
            )
    else:
        type_numbers.read(f"{name}_dtype", number, (E8M0,))


def check_group_sizes(group_sizes: Sequence[int] | None, is_mx: bool) -> None:
    """How many rows, columns and terms share a scale. A 0 leaves that to the scales' shapes."""
    accepted = [[1, 1, mx.BLOCK], [0, 0, mx.BLOCK]] if is_mx else [[0, 0, 0]]
    if group_sizes or (is_mx and group_sizes is not None):
        rules.choice("group_sizes", list(group_sizes), accepted)


def values_per_element(tensor: Tensor, kind: str) -> int:
    return packing.per_element(tensor.dtype) if kind in (INT4, FP4) else 1


def depth_of(x: Tensor, kind: str) -> int:
    """K, for a left operand (..., M, K). It is always packed along K."""
    return x.shape[-1] * values_per_element(x, kind)


def packed_dimension(weight: Tensor, depth: int) -> int:
    return -1 if weight.shape[-2] == depth else -2


def width_of(name: str, weight: Tensor, kind: str, depth: int) -> int:
    """N, for a right operand (..., K, N), which may be packed along either."""
    count = values_per_element(weight, kind)
    rules.rank(name, weight, 2)
    if weight.shape[-2] == depth:
        return weight.shape[-1] * count
    forms = [
        (*weight.shape[:-2], rows, None)
        for rows in (depth, depth // count)
        if rows == depth or depth % count == 0
    ]
    rules.shape(name, weight, *forms)
    return weight.shape[-1]


class Runs(NamedTuple):
    """A number for each column of each run of rows: floats, E8M0, or float32's bits in int64."""

    table: Tensor  # (runs, columns or 1)
    length: int

    def apply(
        self, step: Callable[[Tensor, Tensor], Any], panel: Tensor, rows: slice, columns: slice
    ) -> None:
        """Changes a panel in place, by a step such as Tensor.mul_."""
        part = self.table[rows.start // self.length : -(-rows.stop // self.length)]
        part = part if part.shape[1] == 1 else part[:, columns]
        if part.dtype == torch.int64:
            part = part.int().view(torch.float32)
        part = mx.scale_values(part) if is_mx_scale(part) else part.float()
        first = rows.start % self.length
        if len(part) <= 1:
            step(panel, part)
        elif first == 0 and len(panel) % self.length == 0:
            step(panel.unflatten(0, (len(part), self.length)), part[:, None])
        else:
            step(panel, part.repeat_interleave(self.length, 0)[first : first + len(panel)])


def equal_runs(table: Tensor, depth: int) -> Runs:
    """From (N,) or (G, N), for G equal runs."""
    table = table[None] if table.ndim == 1 else table
    return Runs(table, max(depth // len(table), 1))


def mx_runs_by_row(scales: Tensor) -> Runs:
    """From (M, pairs, 2), for the transpose of a matrix (M, K)."""
    return Runs(scales.view(torch.uint8).flatten(1).T, mx.BLOCK)


def mx_runs_by_column(scales: Tensor) -> Runs:
    """From (pairs, N, 2), for a matrix (K, N)."""
    return mx_runs_by_row(scales.transpose(0, 1))


class Matrix(NamedTuple):
    """The (K, N) matrix (codes + offset) * each of the scales."""

    codes: Tensor
    kind: str
    depth: int
    scales: Sequence[Runs] = ()
    offset: Runs | None = None

    @property
    def width(self) -> int:
        return width_of("a matrix", self.codes, self.kind, self.depth)

    def panel(self, rows: slice, columns: slice) -> Tensor:
        """In float32. Each bound is a multiple of 8, or the end."""
        if self.kind in FP8:
            values = packing.widened(self.codes[rows, columns], self.kind)
        elif (count := values_per_element(self.codes, self.kind)) == 1:
            values = self.codes[rows, columns].to(torch.float32, copy=True)
        else:
            dim, parts = packed_dimension(self.codes, self.depth), [rows, columns]
            parts[dim] = slice(parts[dim].start // count, parts[dim].stop // count)
            values = packing.unpacked(self.codes[tuple(parts)], self.kind, dim)
        if not values.numel():
            return values
        if self.offset:
            self.offset.apply(Tensor.add_, values, rows, columns)
        for scale in self.scales:
            scale.apply(Tensor.mul_, values, rows, columns)
        return values


def decoded_rows(x: Tensor, kind: str, *scales: Runs) -> Tensor:
    """The real values of a left operand (M, K)."""
    depth = depth_of(x, kind)
    return Matrix(x.T, kind, depth, scales).panel(slice(0, depth), slice(0, len(x))).T


def product(x: Tensor, weight: Matrix) -> Tensor:
    """x @ weight, for a float32 x of (M, K)."""
    depth, width = weight.depth, weight.width
    # Many rows of x are worth larger panels, which multiply faster.
    values = _PANEL_VALUES * (4 if len(x) > 64 else 1)
    step = max(values // max(min(depth, _PANEL_ROWS), 1) // 8, 1) * 8
    total = x.new_zeros(len(x), width)
    for left in range(0, width if len(x) else 0, step):
        columns = slice(left, min(left + step, width))
        for top in range(0, depth, _PANEL_ROWS):
            rows = slice(top, min(top + _PANEL_ROWS, depth))
            total[:, columns].addmm_(x[:, rows], weight.panel(rows, columns))
    return total

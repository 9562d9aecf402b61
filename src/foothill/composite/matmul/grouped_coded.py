"""npu_grouped_matmul for weights of four bits or 8-bit floats: W4A16, W4A8, FP8 and MX.

It also computes W4A4, which only npu_grouped_matmul_swiglu_quant_v2 offers.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from foothill.composite import kernels, mx, rules, type_numbers
from foothill.composite.matmul import coded
from foothill.composite.matmul.grouped_rules import (
    ROWS,
    Grouped,
    check_group_list,
    check_list,
    check_options,
)
from foothill.composite.rules import FLOATS, TensorMeta
from foothill.composite.type_numbers import FP4, INT4
from foothill.core.dtypes import FLOATS as FLOAT_NAMES
from foothill.core.dtypes import INT8
from foothill.core.errors import AclError, require

# In W4A8 a device multiplies by x - 8, and the caller's bias makes up for that.
_W4A8_SHIFT = 8


class ElementTypes(NamedTuple):
    """The arguments that say what a tensor's bytes hold."""

    x_dtype: int | None
    weight_dtype: int | None
    scale_dtype: int | None
    per_token_scale_dtype: int | None


UNSAID = ElementTypes(None, None, None, None)


def check_names_plain_types(a: Grouped, types: ElementTypes) -> None:
    """For the forms that are not this module's, they can only repeat the tensors' own types."""
    coded.element_type("x", a.x[0], types.x_dtype)
    coded.element_type("weight", a.weight[0], types.weight_dtype)
    coded.check_scale_type("scale", _only(a.scale), types.scale_dtype)
    coded.check_scale_type("per_token_scale", _only(a.per_token_scale), types.per_token_scale_dtype)


def _only(tensors: list[Tensor] | None) -> Tensor | None:
    return tensors[0] if tensors else None


def applies(a: Grouped, types: ElementTypes = UNSAID) -> bool:
    if not a.weight:
        return False
    if FP4 in map(type_numbers.described, (types.x_dtype, types.weight_dtype)):
        return True
    has_mx_scales = any(coded.is_mx_scale(_only(scales)) for scales in (a.scale, a.antiquant_scale))
    return has_mx_scales or a.weight[0].dtype not in (torch.int8, *FLOATS)


class Experts:
    """One x and one stacked weight, with what their elements hold."""

    def __init__(self, a: Grouped, types: ElementTypes) -> None:
        self.a, self.x, self.weight = a, a.x[0], a.weight[0]
        self.x_kind = coded.element_type("x", self.x, types.x_dtype)
        self.kind = coded.element_type(
            "weight", self.weight, types.weight_dtype, float32_is_fp4=True
        )
        self.row_scale, self.bias = _only(a.per_token_scale), _only(a.bias)
        # Beside an x that is wider than the weight, the weight's scale has another name.
        is_antiquant = self.x_kind in FLOAT_NAMES or (self.kind == FP4 and self.x_kind != FP4)
        self.scale_name = "antiquant_scale" if is_antiquant else "scale"
        self.scale = _only(getattr(a, self.scale_name))
        self.is_w4a8 = (self.x_kind, self.kind) == (INT8, INT4)

    @property
    def depth(self) -> int:
        return coded.depth_of(self.x, self.x_kind)

    @property
    def width(self) -> int:
        return coded.width_of("weight[0]", self.weight, self.kind, self.depth)

    def multiply(self, group: int, rows: slice) -> Tensor:
        """Some rows' product with one expert, in float32."""
        assert self.scale is not None
        row_scale = None if self.row_scale is None else self.row_scale[rows]
        bias = None if self.bias is None else self.bias[group]
        if row_scale is not None and coded.is_mx_scale(row_scale):
            x = coded.decoded_rows(self.x[rows], self.x_kind, coded.mx_runs_by_row(row_scale))
            row_scale = None
        else:
            x = coded.decoded_rows(self.x[rows], self.x_kind)
        if self.scale.ndim == 4:
            scale = coded.mx_runs_by_column(self.scale[group])
        elif coded.is_mx_scale(self.scale):
            scale = coded.Runs(self.scale[group], mx.BLOCK)
        else:
            scale = coded.equal_runs(self.scale[group], self.depth)
        offsets = self.a.antiquant_offset
        offset = coded.equal_runs(offsets[0][group], self.depth) if offsets else None
        weight = coded.Matrix(self.weight[group], self.kind, self.depth, [scale], offset)
        y = coded.product(x.sub_(_W4A8_SHIFT) if self.is_w4a8 else x, weight)
        if self.is_w4a8 and bias is not None:
            y, bias = y.add_(bias), None
        row_scale = None if row_scale is None else row_scale[:, None]
        return kernels.dequantize(y, y, None, row_scale, bias)


def rule(a: Grouped, types: ElementTypes) -> list[TensorMeta]:
    check_options(a)
    rules.choice("with this type of weight, group_type", a.axis, (ROWS,), unimplemented=(2,))
    check_list("x", a.x, [(None, None)])
    check_list("weight", a.weight, [(None, None, None)])
    require(group_list=a.group_list)
    check_group_list(a)
    rules.choice("with this type of weight, split_item", a.split_item, (2, 3))
    rules.choice("with this type of weight, output_dtype", a.dtype, FLOATS)
    e = Experts(a, types)
    partners = {INT4: (*FLOAT_NAMES, INT8, INT4), FP4: (*FLOAT_NAMES, *coded.FP8, FP4)}
    coded.check_element_type("weight", e.kind, (INT4, FP4, *coded.FP8))
    beside = f"for a weight of {e.kind}, "
    coded.check_element_type("x", e.x_kind, partners.get(e.kind, coded.FP8), beside)
    _check_scales(e, types)
    check_list("bias", a.bias, [(len(e.weight), e.width)])
    rules.floats(bias=e.bias)
    if e.is_w4a8:
        require(bias=e.bias, per_token_scale=e.row_scale)
    return [TensorMeta((e.x.shape[0], e.width), a.dtype)]


def _check_scales(e: Experts, types: ElementTypes) -> None:
    a, name, (experts, _, _), rows = e.a, e.scale_name, e.weight.shape, e.x.shape[0]
    unused = {"scale", "antiquant_scale"} - {name}
    unused |= {"per_token_scale"} if e.x_kind in FLOAT_NAMES else set()
    unused |= set() if e.x_kind in FLOAT_NAMES and e.kind == INT4 else {"antiquant_offset"}
    reason = f"for an x of {e.x_kind} and a weight of {e.kind}"
    rules.absent(reason, **{other: getattr(a, other) or None for other in sorted(unused)})
    require(**{name: e.scale})
    assert e.scale is not None
    coded.check_scale_type("scale", e.scale, types.scale_dtype, needs_it=name == "scale")
    coded.check_scale_type("per_token_scale", e.row_scale, types.per_token_scale_dtype)

    if e.kind == FP4 or coded.is_mx_scale(e.scale):
        coded.check_element_type("weight", e.kind, (FP4, *coded.FP8), "with MX scales, ")
        rules.dtype(name, e.scale, *mx.SCALE_TYPES)
        if e.x_kind in FLOAT_NAMES:
            check_list(name, getattr(a, name), [(experts, -(-e.depth // mx.BLOCK), e.width)])
            return
        require(per_token_scale=e.row_scale)
        rules.dtype("per_token_scale", e.row_scale, *mx.SCALE_TYPES)
        check_list(name, getattr(a, name), [(experts, mx.pairs(e.depth), e.width, 2)])
        check_list("per_token_scale", a.per_token_scale, [(rows, mx.pairs(e.depth), 2)])
        return

    rules.dtype(name, e.scale, *FLOATS, *([torch.int64] if name == "scale" else []))
    rules.floats(per_token_scale=e.row_scale, antiquant_offset=_only(a.antiquant_offset))
    has_runs = e.kind == INT4 and e.scale.ndim == 3
    check_list(name, getattr(a, name), [(experts, *[None] * has_runs, e.width)])
    if has_runs and (not e.scale.shape[1] or e.depth % e.scale.shape[1]):
        raise AclError(f"{name} has {e.scale.shape[1]} runs of rows; that must divide {e.depth}")
    check_list("antiquant_offset", a.antiquant_offset, [e.scale.shape])
    check_list("per_token_scale", a.per_token_scale, [(rows,)])

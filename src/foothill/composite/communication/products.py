"""A tensor-parallel layer's matrix product, together with its collective."""

from typing import NamedTuple

import torch
from torch import Tensor

from foothill.composite import limits, rules
from foothill.composite.communication.groups import Group
from foothill.composite.declaration import composite
from foothill.composite.matmul import coded, int8_product
from foothill.composite.matmul.quantized import check_int8_product, dequantized, output_type
from foothill.composite.rules import FLOATS, HALVES, TensorMeta
from foothill.core.errors import AclError, listing, require


class _Product(NamedTuple):
    self: Tensor
    x2: Tensor
    hcom: str
    world_size: int
    bias: Tensor | None
    x1_scale: Tensor | None
    x2_scale: Tensor | None
    output_dtype: int | torch.dtype | None


def _result_type(a: _Product) -> torch.dtype:
    if a.output_dtype is not None:
        return output_type(a.output_dtype)
    if a.x2_scale is None:
        return a.self.dtype
    return torch.float16 if a.x2_scale.dtype == torch.int64 else torch.bfloat16


def _check_product(a: _Product, comm_mode: str | None) -> None:
    rules.dtype("self", a.self, *FLOATS, torch.int8)
    rules.dtype("x2", a.x2, a.self.dtype)
    rules.shape("self", a.self, (None, None))
    rules.shape("x2", a.x2, (a.self.shape[1], None))
    rules.between("world_size", a.world_size, 1)
    rules.choice("comm_mode", comm_mode, (None, "ai_cpu", "aiv"))
    rules.shape("bias", a.bias, (a.x2.shape[1],))
    if a.self.dtype == torch.int8:
        require(x2_scale=a.x2_scale)
        check_int8_product("self", a.self.shape[1], torch.float32, bias=a.bias)
        rules.dtype("x1_scale", a.x1_scale, torch.float32)
        rules.dtype("x2_scale", a.x2_scale, torch.float32, torch.int64)
        rules.shape("x1_scale", a.x1_scale, (a.self.shape[0], 1))
        rules.shape("x2_scale", a.x2_scale, (1, a.x2.shape[1]))
    else:
        rules.floats(bias=a.bias)
        rules.absent("unless self is int8", x1_scale=a.x1_scale, x2_scale=a.x2_scale)
    accepted = HALVES if a.self.dtype == torch.int8 else (a.self.dtype,)
    if (dtype := _result_type(a)) not in accepted:
        given, wanted = rules.type_names(dtype), rules.type_names(*accepted)
        raise AclError(f"output_dtype is {given}; with this self, it must be {wanted}")


def _joined_group(call: str, a: _Product, terms: dict[str, object]) -> Group:
    """Makes the checks that need the group or values, on all ranks together."""
    group = Group("hcom", a.hcom, a.self.device)
    with group.agreeing(call, {"the type of self": rules.type_names(a.self.dtype), **terms}):
        group.check_size("world_size", a.world_size)
        if a.bias is not None and a.bias.any():
            raise AclError("bias is not all zeros, which is not implemented; add it to the result")
    return group


def _multiplied(x: Tensor, row_scale: Tensor | None, a: _Product) -> Tensor:
    """x @ x2, with the scales, in float32."""
    if x.dtype == torch.int8:
        sums = int8_product.exact_product(x, a.x2)
        return dequantized(sums, torch.float32, None, a.x2_scale, row_scale)
    return coded.product(x.float(), coded.Matrix(a.x2, rules.type_names(x.dtype), len(a.x2)))


def _world_sizes(*sizes: int) -> limits.ArgumentLimit:
    text = f"world_size must be {listing(map(str, sizes))}"
    return limits.needs(text, lambda world_size: world_size in sizes)


_LIMITS = [
    limits.types("self", *HALVES, torch.int8),
    limits.every(
        "self", "not be a transposed view", lambda x: x.is_contiguous() or x.stride(0) != 1
    ),
    limits.every("self", "have 256 to 65534 columns", lambda x: 256 <= x.shape[1] < 65535),
    limits.needs(
        "an int8 self needs comm_mode 'aiv'",
        lambda self, comm_mode: self.dtype != torch.int8 or comm_mode == "aiv",
    ),
    _world_sizes(2, 4, 8).on("a2"),
    _world_sizes(2, 4, 8, 16, 32).on("a3"),
]


def _reduce_scatter_rule(a: _Product, comm_mode: str | None) -> TensorMeta:
    _check_product(a, comm_mode)
    if (rows := a.self.shape[0]) % a.world_size:
        raise AclError(
            f"self has {rows} rows; they must be a multiple of world_size, {a.world_size}"
        )
    return TensorMeta((rows // a.world_size, a.x2.shape[1]), _result_type(a))


@composite(rule=_reduce_scatter_rule, limits=_LIMITS)
def mm_reduce_scatter(a: _Product) -> Tensor:
    """Sums self @ x2 over a group's ranks, and gives each rank its share of the rows.

    Args:
        self, x2: (M, K) and (K, N), of one float type or int8. M is a multiple of `world_size`.
        hcom: a [group's name](npu.md#communication). `world_size` must be its size.
        bias: None, or zeros of shape (N,).
        x1_scale, x2_scale: for int8, the factors of this rank's product: float32 (M, 1) or None,
            and (1, N), as float32 or as npu_trans_quant_param packs it.
        output_dtype: for int8, a half type. It is float16 by default if `x2_scale` is packed, and
            otherwise bfloat16. For floats it is None or their own type.
        comm_mode: None, 'ai_cpu' or 'aiv'.

    Returns:
        y: (M / world_size, N). Rank r has the r-th run of rows.

    Readings:
        The ranks' products travel and are added in float32, and rounded once.

    Outside check:
        Unchecked.
    """
    terms: dict[str, object] = {
        "the shape of the product": (len(a.self), a.x2.shape[1]),
        "output_dtype": rules.type_names(_result_type(a)),
    }
    group = _joined_group("npu_mm_reduce_scatter_base", a, terms)
    (shares,) = group.swapped(_multiplied(a.self, a.x1_scale, a))
    return shares.view(group.size, len(shares) // group.size, shares.shape[1]).sum(0)


def _all_gather_rule(
    a: _Product, comm_mode: str | None, gather_output: bool
) -> tuple[TensorMeta, TensorMeta]:
    _check_product(a, comm_mode)
    rows = a.self.shape[0] * a.world_size
    gathered = TensorMeta((rows, a.self.shape[1]) if gather_output else (0,), a.self.dtype)
    return TensorMeta((rows, a.x2.shape[1]), _result_type(a)), gathered


@composite(rule=_all_gather_rule, limits=_LIMITS)
def all_gather_mm(a: _Product, gather_output: bool) -> tuple[Tensor, Tensor]:
    """Joins every rank's `self` along the rows, and multiplies that by this rank's x2.

    Args:
        self, x2: (M, K) and (K, N), of one float type or int8.
        hcom, bias, x2_scale, output_dtype, comm_mode: as for npu_mm_reduce_scatter_base.
        x1_scale: for int8, float32 (M, 1) or None. It is gathered with `self`.

    Returns:
        y: (world_size * M, N).
        gathered: (world_size * M, K), in the order of the ranks. Without `gather_output`, (0,).

    Readings:
        The source says only that `gathered` is empty without `gather_output`, and gives no shape.

    Outside check:
        Unchecked.
    """
    terms: dict[str, object] = {
        "the shape of self": tuple(a.self.shape),
        "x1_scale": "None" if a.x1_scale is None else "given",
    }
    group = _joined_group("npu_all_gather_base_mm", a, terms)
    x, *row_scales = group.gathered(a.self, *([] if a.x1_scale is None else [a.x1_scale]))
    return _multiplied(x, next(iter(row_scales), None), a), x if gather_output else x.new_empty(0)

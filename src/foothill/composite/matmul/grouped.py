"""A matrix product for each expert."""

import functools

import torch
from torch import Tensor

from foothill.composite import limits, undefined
from foothill.composite.activations import SATURATED
from foothill.composite.declaration import Composite
from foothill.composite.matmul import coded, coded_limits, grouped_coded, int8_product, quantized
from foothill.composite.matmul.coded_limits import Operands
from foothill.composite.matmul.grouped_coded import UNSAID, ElementTypes
from foothill.composite.matmul.grouped_rules import ACTIVATIONS, COUNTS, DEPTH, PAIRS, Grouped, rule
from foothill.composite.rules import HALVES, TensorMeta
from foothill.core.errors import AclError, require


def rule_for_any_weight(a: Grouped, types: ElementTypes) -> list[TensorMeta]:
    if grouped_coded.applies(a, types):
        return grouped_coded.rule(a, types)
    results = rule(a)
    grouped_coded.check_names_plain_types(a, types)
    return results


def _rule(a: Grouped, types: ElementTypes) -> list[TensorMeta]:
    results = rule_for_any_weight(a, types)
    if a.x[0].dtype == torch.int32:
        raise AclError("x is int4, which is not implemented: no source gives its formula")
    return results


def _rule_with_group_type(a: Grouped, types: ElementTypes) -> list[TensorMeta]:
    require(group_type=a.group_type)
    return _rule(a, types)


def _runs_of_a_list(a: Grouped, xs: list[Tensor]) -> list[tuple[int, int]]:
    """Where x has a tensor for each group, a group_list must say the same as their lengths."""
    runs = list(enumerate(map(len, xs)))
    if a.group_list is not None:
        listed = a.runs(sum(map(len, xs)))
        if [run for run in listed if run[1]] != [run for run in runs if run[1]]:
            raise AclError(
                f"group_list gives groups of {[count for _, count in listed]} rows, but the "
                f"tensors of x have {[count for _, count in runs]}"
            )
    return runs


def _multiply(
    a: Grouped, group: int, x: Tensor, weight: Tensor, row_scale: Tensor | None, out: Tensor
) -> None:
    """One group's product, into its part of the result."""
    is_plain = not (a.bias or a.act_type) and x.dtype == weight.dtype == out.dtype != torch.int8
    if is_plain and _multiplies_natively(x):
        torch.mm(x, weight, out=out)
        return
    bias, scale, weight_scale, weight_offset = (
        (tensors[0] if a.is_stacked else tensors)[group] if tensors else None
        for tensors in (a.bias, a.scale, a.antiquant_scale, a.antiquant_offset)
    )
    if x.dtype == torch.int8:
        sums = int8_product.exact_product(x, weight)
        # An activation comes before the rounding.
        is_rounded_later = a.act_type and out.is_floating_point()
        y = quantized.dequantized(
            sums, torch.float32 if is_rounded_later else out.dtype, bias, scale, row_scale
        )
    else:
        weight = weight.float() if weight_offset is None else weight.float() + weight_offset
        y = x.float() @ (weight if weight_scale is None else weight * weight_scale)
        y = y if bias is None else y.add_(bias)
    out.copy_(_activated(a, y))


def _activated(a: Grouped, y: Tensor) -> Tensor:
    return ACTIVATIONS[a.act_type](y.clamp_min_(-SATURATED)) if a.act_type else y


def _multiply_coded(a: Grouped, types: ElementTypes, out: Tensor) -> None:
    experts, start = grouped_coded.Experts(a, types), 0
    for group, count in a.runs(len(out)):
        rows, start = slice(start, start + count), start + count
        if count:
            out[rows] = _activated(a, experts.multiply(group, rows))
    undefined.fill(out[start:])


def _multiplies_natively(x: Tensor) -> bool:
    """Whether torch.mm is fast in x's type. Without oneDNN's help, halves take a slow loop."""
    return x.dtype == torch.float32 or (not x.is_cuda and _onednn_supports(x.dtype))


@functools.cache
def _onednn_supports(dtype: torch.dtype) -> bool:
    name = f"_is_mkldnn_{'bf16' if dtype == torch.bfloat16 else 'fp16'}_supported"
    return torch.backends.mkldnn.is_available() and bool(getattr(torch.ops.mkldnn, name)())


def multiply_groups(a: Grouped, types: ElementTypes) -> list[Tensor]:
    """y[g] = act(x[g] @ weight[g] + bias[g]) for each group g. With int8, as npu_quant_matmul.

    Weights of four bits or 8-bit floats need one x, one (E, K, N) weight and group_type 0. Each
    scale and offset is (E, N) or, for G equal runs of K in int4, (E, G, N). The forms are these:

    W4A16, a float x and an int4 weight: x @ ((weight + antiquant_offset) * antiquant_scale) + bias.

    W4A8, an int8 x and an int4 weight: ((x - 8) @ (weight * scale) + bias) * per_token_scale. The
    bias is required, and callers make it 8 times the sum of each scaled column.

    8-bit floats or FP4, as in npu_quant_matmul. MX scales are (E, ceil(K / 64), N, 2) and
    (M, ceil(K / 64), 2). If only the weight is FP4, its scale is antiquant_scale; beside a float x
    that is E8M0 of (E, ceil(K / 32), N).

    Args:
        x: [(M, K)], whose rows `group_list` divides; or a tensor for each group.
        weight: [(E, K, N)], or E tensors (K, N).
        bias, scale: [(E, N)], or E tensors (N,), following `weight`.
        antiquant_scale, antiquant_offset: shaped likewise. With a float x and an int8 weight,
            (weight + offset) * scale is what multiplies.
        per_token_scale: floats, [(M,)], following `x`. Only with int8.
        group_list: integers, (E,). Rows past the last group give zeros. If x has a tensor for each
            group, it is optional with group_type 0, and must agree with their lengths.
        group_list_type: 0, the default, if it holds cumulative ends; 1 for counts; 2 for an
            (E, 2) tensor of groups and counts.
        group_type: 0 divides the rows, and -1 nothing. 2 divides the sum, for weight gradients:
            x is [(K, M)], weight is [(M, N)], and the result is [(E, K, N)]. It is required,
            except in the overload `.List`, whose group_list is a list of ints.
        split_item: 2 and 3 join the groups' results in one tensor, and 0 and 1 do not.
        act_type: 0 for none, 1 ReLU, 2 GELU's tanh form, 4 fast GELU, 5 SiLU.
        output_dtype: x's type by default.

    Returns:
        y: always a list: [(M, N)], or a tensor for each group.

    Readings:
        With group_type 2, an empty group gives zeros.
        The shape of an FP4 weight's scale beside a float x is a caller's.
        With group_type 2, MX is refused, since no source says how its scales lie.

    Outside check:
        Tested for floats and int8, with real callers' code. The other forms are unchecked.
    """
    metas = rule_for_any_weight(a, types)
    results = [a.x[0].new_empty(meta.shape, dtype=meta.dtype) for meta in metas]
    if grouped_coded.applies(a, types):
        _multiply_coded(a, types, results[0])
        return results
    if a.axis == DEPTH:
        start = 0
        for group, count in a.runs(len(a.weight[0])):
            x, weight = a.x[0].narrow(1, start, count), a.weight[0].narrow(0, start, count)
            _multiply(a, group, x, weight, None, results[0][group])
            start += count
        return results

    xs = [matrix.flatten(0, -2) for matrix in a.x]
    row_scales = [scale.reshape(-1, 1) for scale in a.per_token_scale or ()]
    runs = a.runs(len(xs[0])) if a.divides_x else _runs_of_a_list(a, xs)
    counts = [count for _, count in runs]

    def split(whole: Tensor) -> list[Tensor]:
        """The rows of each run, and then the rows past the last group."""
        return list(whole.split_with_sizes([*counts, len(whole) - sum(counts)]))

    if a.divides_x:
        xs, row_scales = split(xs[0]), row_scales and split(row_scales[0])
    outs = split(results[0]) if a.joins_results else [result.flatten(0, -2) for result in results]
    if a.joins_results:
        undefined.fill(outs[-1])
    weights = a.weight[0].unbind() if a.is_stacked else a.weight
    for index, (group, count) in enumerate(runs):
        if count:
            row_scale = row_scales[index] if row_scales else None
            _multiply(a, group, xs[index], weights[group], row_scale, outs[index])
    return results


def _is_transposed(x: Tensor) -> bool:
    return not x.is_contiguous() and x.mT.is_contiguous()


def _float_types_fit(a: Grouped) -> bool:
    x, bias = a.x[0].dtype, a.bias[0].dtype if a.bias else None
    is_alike = a.weight[0].dtype in (x, torch.int8, torch.int32) and a.dtype == x
    has_listed_bias = bias in (None, x if x == torch.float16 else torch.float32)
    return x == torch.int8 or (is_alike and has_listed_bias)


def _int8_types_fit(a: Grouped) -> bool:
    if not a.x[0].dtype == a.weight[0].dtype == torch.int8:
        return True
    bias = a.bias[0].dtype if a.bias else None
    scale = a.scale[0].dtype if a.scale else None
    pairs = [(torch.bfloat16, torch.bfloat16), (torch.float32, torch.float16), (None, torch.int32)]
    pairs += [] if a.per_token_scale else [(torch.int64, torch.int8)]
    has_wide_row_scales = all(scale.dtype == torch.float32 for scale in a.per_token_scale or ())
    return (scale, a.dtype) in pairs and bias in (None, torch.int32) and has_wide_row_scales


def _has_float_codes(a: Grouped) -> bool:
    return grouped_coded.applies(a) and a.weight[0].dtype != torch.int32


def _int4_types_fit(a: Grouped) -> bool:
    if a.weight[0].dtype != torch.int32:
        return True
    if a.x[0].dtype != torch.int8:
        given = (a.antiquant_scale or []) + (a.antiquant_offset or [])
        return a.x[0].dtype in HALVES and all(table.dtype == a.x[0].dtype for table in given)
    types = [tensors[0].dtype for tensors in (a.scale, a.bias, a.per_token_scale) if tensors]
    return types == [torch.int64, torch.float32, torch.float32] and a.dtype in HALVES


def _operands(a: Grouped, types: ElementTypes) -> Operands:
    x, weight = a.x[0], a.weight[0]
    kind = coded.element_type(
        "weight", weight, types.weight_dtype, float32_is_fp4=grouped_coded.applies(a)
    )
    bias, *scales = (
        given[0] if given else None
        for given in (a.bias, a.scale, a.antiquant_scale, a.per_token_scale)
    )
    return Operands(x, coded.element_type("x", x, types.x_dtype), weight, kind, bias, tuple(scales))


def _is_not_float32_by_fp4(a: Grouped) -> bool:
    return a.x[0].dtype != torch.float32 or not _has_float_codes(a)


_LIMITS = [
    limits.only_on("950", "a weight of 8-bit floats or FP4", _has_float_codes),
    limits.needs("beside an FP4 weight, x must not be float32", _is_not_float32_by_fp4).on("950"),
    limits.needs(
        "an int4 weight needs a half x, whose type antiquant_scale and antiquant_offset share; or "
        "an int8 x with an int64 scale, a float32 bias and per_token_scale, and a half result",
        _int4_types_fit,
    ),
    limits.needs(
        "x and weight must each hold at most 128 tensors",
        lambda x, weight: max(len(x), len(weight)) <= 128,
    ),
    limits.needs(
        "group_list must have at most 1024 entries",
        lambda group_list: group_list is None or len(group_list) <= 1024,
    ),
    limits.needs(
        "a group_list of counts must have more than one entry",
        lambda group_list, group_list_type: (
            group_list is None or group_list_type != COUNTS or len(group_list) != 1
        ),
    ),
    limits.needs(
        "a group_list tensor must be int64",
        lambda group_list: not isinstance(group_list, Tensor) or group_list.dtype == torch.int64,
    ),
    limits.needs(
        "group_list_type 2 needs an int8 x",
        lambda x, group_list_type: group_list_type != PAIRS or x[0].dtype == torch.int8,
    ),
    limits.needs(
        "the innermost dimension of x and weight must be below 65536",
        lambda x, weight: all(
            matrix.shape[-2 if _is_transposed(matrix) else -1] < 65536 for matrix in x + weight
        ),
    ),
    limits.needs(
        "x must not be a transposed view, unless group_type is 2",
        lambda x, group_type: group_type == DEPTH or not any(map(_is_transposed, x)),
    ),
    limits.needs(
        "a float x must share its type with output_dtype and a float weight, and bias must be "
        "float16 with float16 and float32 otherwise",
        _float_types_fit,
    ),
    limits.needs(
        "an int8 x needs an int32 bias, a float32 per_token_scale, and (scale, output_dtype) of "
        "(bfloat16, bfloat16), (float32, float16), (None, int32) or, with no per_token_scale, "
        "(int64, int8)",
        _int8_types_fit,
    ),
    limits.needs(
        "an act_type other than 0 needs an int8 x and a per_token_scale",
        lambda x, per_token_scale, act_type: (
            not act_type or (x[0].dtype == torch.int8 and per_token_scale)
        ),
    ),
]

grouped_matmul = Composite(
    multiply_groups,
    rule=_rule_with_group_type,
    limits=[*_LIMITS, coded_limits.packing(_operands), *coded_limits.of_floats(_operands)],
)


def _by_list(a: Grouped) -> list[Tensor]:
    return multiply_groups(a, UNSAID)


def _by_list_rule(a: Grouped) -> list[TensorMeta]:
    return _rule(a, UNSAID)


# For a group_list that is a list of integers.
grouped_matmul_by_list = Composite(_by_list, rule=_by_list_rule, limits=_LIMITS)

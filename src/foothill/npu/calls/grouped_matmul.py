"""A matrix product for each expert."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from foothill.core.errors import AclError, require
from foothill.npu.calls import a2, int8_product, quant_matmul, rules
from foothill.npu.calls.activations import FAST_GELU_SLOPE
from foothill.npu.calls.declaration import Call
from foothill.npu.calls.rules import FLOATS, Result

# The values of group_type: which axis of the product the groups divide.
_NO_AXIS, _ROWS, _DEPTH = -1, 0, 2
# The values of group_list_type.
_ENDS, _COUNTS, _PAIRS = 0, 1, 2

_ACTIVATIONS: dict[int, Callable[[Tensor], Tensor]] = {
    1: functional.relu,
    2: functools.partial(functional.gelu, approximate="tanh"),
    4: lambda y: y * (FAST_GELU_SLOPE * y).sigmoid(),
    5: functional.silu,
}
# The lists that have an entry for each column of each group's weight.
_BY_COLUMN = ("bias", "scale", "antiquant_scale", "antiquant_offset")


class _Grouped(NamedTuple):
    x: list[Tensor]
    weight: list[Tensor]
    bias: list[Tensor] | None
    scale: list[Tensor] | None
    antiquant_scale: list[Tensor] | None
    antiquant_offset: list[Tensor] | None
    per_token_scale: list[Tensor] | None
    group_list: Tensor | list[int] | None
    split_item: int | None
    group_type: int | None
    group_list_type: int | None
    act_type: int | None
    output_dtype: int | torch.dtype | None

    @property
    def axis(self) -> int:
        if self.group_type is None:
            return _NO_AXIS if self.group_list is None else _ROWS
        return self.group_type

    @property
    def dtype(self) -> torch.dtype:
        given = self.output_dtype
        return self.x[0].dtype if given is None else quant_matmul.output_type(given)

    @property
    def is_stacked(self) -> bool:
        """Whether one (E, K, N) tensor holds the weights."""
        return len(self.weight) == 1 and self.weight[0].ndim == 3

    @property
    def joins_results(self) -> bool:
        return self.split_item in (2, 3)

    def list_length(self) -> int:
        groups = self.group_list
        return groups.shape[0] if isinstance(groups, Tensor) else len(groups or ())

    def group_count(self) -> int:
        if self.axis == _DEPTH:
            return self.list_length()
        return self.weight[0].shape[0] if self.is_stacked else len(self.weight)

    def runs(self, rows: int) -> list[tuple[int, int]]:
        """The group and the length of each run of rows."""
        given = self.group_list.tolist() if isinstance(self.group_list, Tensor) else self.group_list
        groups, values = range(len(given or ())), given or []
        if self.group_list_type == _PAIRS:
            assert isinstance(self.group_list, Tensor)
            rules.indices("group_list's first column", self.group_list[:, 0], 0, self.group_count())
            groups, values = self.group_list.T.tolist()
        counts = rules.counts("group_list", values, cumulative=not self.group_list_type)
        rules.total("group_list", counts, rows, "x", exact=False)
        return list(zip(groups, counts, strict=True))


def _check_types(a: _Grouped) -> None:
    x, weight = a.x[0], a.weight[0]
    for name, tensors in {"x": a.x, "weight": a.weight}.items():
        rules.dtype(name, tensors[0], torch.int8, *FLOATS)
        for each in tensors:
            rules.dtype(name, each, tensors[0].dtype)
    for each in a.scale or ():
        rules.dtype("scale", each, torch.int64, *FLOATS)
    for name in ("antiquant_scale", "antiquant_offset", "per_token_scale"):
        for each in getattr(a, name) or ():
            rules.dtype(name, each, *FLOATS)

    if x.dtype == torch.int8:
        rules.dtype("weight", weight, torch.int8)
        rules.choice("with int8, group_type", a.axis, (_NO_AXIS, _ROWS))
        require(**({} if a.dtype == torch.int32 else {"scale": a.scale or None}))
        row_scale = a.per_token_scale[0] if a.per_token_scale else None
        biases: Sequence[Tensor | None] = a.bias or (None,)
        for each, bias in itertools.product(a.x, biases):
            depth = each.shape[-1]
            quant_matmul.check_int8_product(
                "x", depth, a.dtype, bias=bias, per_token_scale=row_scale
            )
        if not a.dtype.is_floating_point:
            rules.choice("with an integer result, act_type", a.act_type or 0, (0,))
    else:
        unused = {"scale": a.scale or None, "per_token_scale": a.per_token_scale or None}
        rules.absent("unless x is int8", **unused)
        rules.choice("with a float x, output_dtype", a.dtype, FLOATS)
        for each in a.bias or ():
            rules.floats(bias=each)
    if x.is_floating_point() and weight.dtype == torch.int8:
        require(antiquant_scale=a.antiquant_scale or None)
    else:
        unused = {name: getattr(a, name) or None for name in _BY_COLUMN[2:]}
        rules.absent("unless x is a float and weight is int8", **unused)


def _check_list(name: str, tensors: list[Tensor] | None, shapes: Sequence[rules.Pattern]) -> None:
    if tensors and len(tensors) != len(shapes):
        raise AclError(f"{name} has {len(tensors)} tensors; it must have {len(shapes)}")
    for index, (tensor, shape) in enumerate(zip(tensors or (), shapes, strict=False)):
        rules.shape(f"{name}[{index}]", tensor, shape)


def _check_group_list(a: _Grouped) -> None:
    if a.axis == _NO_AXIS or len(a.x) > 1:
        rules.absent("when x has a tensor for each group", group_list=a.group_list)
    elif a.group_list is None:
        require(**({} if a.axis == _ROWS and a.group_count() == 1 else {"group_list": None}))
    elif a.group_list_type == _PAIRS and not isinstance(a.group_list, Tensor):
        raise AclError("group_list is a list; with group_list_type 2 it must be a tensor")
    elif isinstance(a.group_list, Tensor):
        rules.dtype("group_list", a.group_list, *rules.INDICES)
        pattern = (None, 2) if a.group_list_type == _PAIRS else (None,)
        rules.shape("group_list", a.group_list, pattern)
    if a.group_list is not None and a.list_length() != a.group_count():
        raise AclError(
            f"group_list has {a.list_length()} entries; weight has {a.group_count()} groups"
        )


def _rule(a: _Grouped) -> list[Result]:
    if not (a.x and a.weight):
        raise AclError(f"{'weight' if a.x else 'x'} is an empty list; it must hold a tensor")
    rules.choice("split_item", a.split_item or 0, range(4))
    rules.choice("group_type", a.axis, (_NO_AXIS, _ROWS, _DEPTH))
    rules.choice("group_list_type", a.group_list_type or 0, (_ENDS, _COUNTS, _PAIRS))
    rules.choice("act_type", a.act_type or 0, (0, *_ACTIVATIONS))
    for index, each in enumerate(a.x):
        keeps_batch = a.axis == _NO_AXIS and not a.joins_results
        rules.shape(f"x[{index}]", each, [None] * (max(each.ndim, 2) if keeps_batch else 2))
    _check_types(a)
    _check_group_list(a)
    if isinstance(a.group_list, Tensor) or a.axis == _DEPTH:
        rules.choice("with this group_list, split_item", a.split_item, (2, 3))
    if a.axis == _DEPTH:
        return _depth_rule(a)

    if len(a.x) != a.group_count() and a.group_list is None:
        raise AclError(f"x has {len(a.x)} tensors; weight has {a.group_count()} groups")
    rules.rank("weight[0]", a.weight[0], 2)
    width = a.weight[0].shape[-1] if a.joins_results else None
    if a.is_stacked:
        for each in a.x:
            _check_list("weight", a.weight, [(None, each.shape[-1], None)])
    else:
        sources = a.x if a.group_list is None else a.x * len(a.weight)
        _check_list("weight", a.weight, [(each.shape[-1], width) for each in sources])
    for name in _BY_COLUMN:
        _check_list(name, getattr(a, name), [(*w.shape[:-2], w.shape[-1]) for w in a.weight])
    _check_list("per_token_scale", a.per_token_scale, [each.shape[:-1] for each in a.x])

    if width is not None:
        return [Result((sum(each.shape[0] for each in a.x), width), a.dtype)]
    widths = [each.shape[-1] for each in a.weight] * (a.group_count() if a.is_stacked else 1)
    leading: list[Sequence[int]] = [each.shape[:-1] for each in a.x]
    if a.group_list is not None:
        leading = [(count,) for _, count in a.runs(a.x[0].shape[0])]
    return [Result((*rows, n), a.dtype) for rows, n in zip(leading, widths, strict=True)]


def _depth_rule(a: _Grouped) -> list[Result]:
    rules.absent("with group_type 2", **{name: getattr(a, name) or None for name in _BY_COLUMN})
    rules.choice("with group_type 2, group_list_type", a.group_list_type or 0, (_ENDS, _COUNTS))
    _check_list("x", a.x, [(None, None)])
    _check_list("weight", a.weight, [(a.x[0].shape[1], None)])
    return [Result((a.group_count(), a.x[0].shape[0], a.weight[0].shape[1]), a.dtype)]


def _rule_with_group_type(a: _Grouped) -> list[Result]:
    require(group_type=a.group_type)
    return _rule(a)


def _multiply(
    a: _Grouped, group: int, x: Tensor, weight: Tensor, row_scale: Tensor | None, out: Tensor
) -> None:
    """One group's product, into its part of the result."""
    is_plain = not (a.bias or a.act_type) and x.dtype == weight.dtype == out.dtype != torch.int8
    if is_plain and _multiplies_natively(x):
        torch.mm(x, weight, out=out)
        return
    bias, scale, weight_scale, weight_offset = (
        (each[0] if a.is_stacked else each)[group] if each else None
        for each in (a.bias, a.scale, a.antiquant_scale, a.antiquant_offset)
    )
    if x.dtype == torch.int8:
        sums = int8_product.exact_product(x, weight)
        y = quant_matmul.dequantized(sums, out.dtype, bias, scale, row_scale)
    else:
        weight = weight.float() if weight_offset is None else weight.float() + weight_offset
        y = x.float() @ (weight if weight_scale is None else weight * weight_scale)
        y = y if bias is None else y.add_(bias)
    out.copy_(_ACTIVATIONS[a.act_type](y) if a.act_type else y)


def _multiplies_natively(x: Tensor) -> bool:
    """Whether torch.mm is fast in x's type. Without oneDNN's help, halves take a slow loop."""
    return x.dtype == torch.float32 or (not x.is_cuda and _onednn_supports(x.dtype))


@functools.cache
def _onednn_supports(dtype: torch.dtype) -> bool:
    name = f"_is_mkldnn_{'bf16' if dtype == torch.bfloat16 else 'fp16'}_supported"
    return torch.backends.mkldnn.is_available() and bool(getattr(torch.ops.mkldnn, name)())


def _grouped_matmul(a: _Grouped) -> list[Tensor]:
    """y[g] = act(x[g] @ weight[g] + bias[g]) for each group g. With int8, as npu_quant_matmul.

    Args:
        x: [(M, K)], whose rows `group_list` divides; or a tensor for each group.
        weight: [(E, K, N)], or E tensors (K, N).
        bias, scale: [(E, N)], or E tensors (N,), following `weight`.
        antiquant_scale, antiquant_offset: shaped likewise. With a float x and an int8 weight,
            (weight + offset) * scale is what multiplies.
        per_token_scale: floats, [(M,)], following `x`. Only with int8.
        group_list: integers, (E,). Rows past the last group give zeros.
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
    """
    results = [a.x[0].new_empty(each.shape, dtype=each.dtype) for each in _rule(a)]
    if a.axis == _DEPTH:
        start = 0
        for group, count in a.runs(len(a.weight[0])):
            x, weight = a.x[0].narrow(1, start, count), a.weight[0].narrow(0, start, count)
            _multiply(a, group, x, weight, None, results[0][group])
            start += count
        return results

    xs = [each.flatten(0, -2) for each in a.x]
    row_scales = [each.reshape(-1, 1) for each in a.per_token_scale or ()]
    runs = list(enumerate(map(len, xs))) if a.group_list is None else a.runs(len(xs[0]))
    counts = [count for _, count in runs]

    def split(whole: Tensor) -> list[Tensor]:
        """The runs, and then the rows that are left."""
        return list(whole.split_with_sizes([*counts, len(whole) - sum(counts)]))

    if a.group_list is not None:
        xs, row_scales = split(xs[0]), row_scales and split(row_scales[0])
    outs = split(results[0]) if a.joins_results else [each.flatten(0, -2) for each in results]
    if a.joins_results:
        outs[-1].zero_()
    weights = a.weight[0].unbind() if a.is_stacked else a.weight
    for index, (group, count) in enumerate(runs):
        if count:
            row_scale = row_scales[index] if row_scales else None
            _multiply(a, group, xs[index], weights[group], row_scale, outs[index])
    return results


def _is_transposed(x: Tensor) -> bool:
    return not x.is_contiguous() and x.mT.is_contiguous()


def _float_types_fit(a: _Grouped) -> bool:
    x, bias = a.x[0].dtype, a.bias[0].dtype if a.bias else None
    is_alike = a.weight[0].dtype in (x, torch.int8) and a.dtype == x
    has_listed_bias = bias in (None, x if x == torch.float16 else torch.float32)
    return x == torch.int8 or (is_alike and has_listed_bias)


def _int8_types_fit(a: _Grouped) -> bool:
    if a.x[0].dtype != torch.int8:
        return True
    bias = a.bias[0].dtype if a.bias else None
    scale = a.scale[0].dtype if a.scale else None
    pairs = [(torch.bfloat16, torch.bfloat16), (torch.float32, torch.float16), (None, torch.int32)]
    pairs += [] if a.per_token_scale else [(torch.int64, torch.int8)]
    has_wide_row_scales = all(each.dtype == torch.float32 for each in a.per_token_scale or ())
    return (scale, a.dtype) in pairs and bias in (None, torch.int32) and has_wide_row_scales


_LIMITS = [
    a2.needs(
        "x and weight must each hold at most 128 tensors",
        lambda x, weight: max(len(x), len(weight)) <= 128,
    ),
    a2.needs(
        "group_list must have at most 1024 entries",
        lambda group_list: group_list is None or len(group_list) <= 1024,
    ),
    a2.needs(
        "a group_list of counts must have more than one entry",
        lambda group_list, group_list_type: (
            group_list is None or group_list_type != _COUNTS or len(group_list) != 1
        ),
    ),
    a2.needs(
        "a group_list tensor must be int64",
        lambda group_list: not isinstance(group_list, Tensor) or group_list.dtype == torch.int64,
    ),
    a2.needs(
        "group_list_type 2 needs an int8 x",
        lambda x, group_list_type: group_list_type != _PAIRS or x[0].dtype == torch.int8,
    ),
    a2.needs(
        "the innermost dimension of x and weight must be below 65536",
        lambda x, weight: all(e.shape[-2 if _is_transposed(e) else -1] < 65536 for e in x + weight),
    ),
    a2.needs(
        "x must not be a transposed view, unless group_type is 2",
        lambda x, group_type: group_type == _DEPTH or not any(map(_is_transposed, x)),
    ),
    a2.needs(
        "a float x must share its type with output_dtype and a float weight, and bias must be "
        "float16 with float16 and float32 otherwise",
        _float_types_fit,
    ),
    a2.needs(
        "an int8 x needs an int32 bias, a float32 per_token_scale, and (scale, output_dtype) of "
        "(bfloat16, bfloat16), (float32, float16), (None, int32) or, with no per_token_scale, "
        "(int64, int8)",
        _int8_types_fit,
    ),
]

_SHARED_SCHEMA = (
    "(Tensor[] x, Tensor[] weight, *, Tensor[]? bias=None, Tensor[]? scale=None, "
    "Tensor[]? offset=None, Tensor[]? antiquant_scale=None, Tensor[]? antiquant_offset=None, "
    "Tensor[]? per_token_scale=None, {group_list}? group_list=None, "
    "Tensor[]? activation_input=None, Tensor[]? activation_quant_scale=None, "
    "Tensor[]? activation_quant_offset=None, int? split_item=0, int? group_type=None, "
    "int? group_list_type=0, int? act_type=0, "
)

npu_grouped_matmul = Call(
    f"npu_grouped_matmul{_SHARED_SCHEMA.format(group_list='Tensor')}int[]? tuning_config=None, "
    "int? output_dtype=None, int? x_dtype=None, int? weight_dtype=None, int? scale_dtype=None, "
    "int? per_token_scale_dtype=None) -> Tensor[]",
    _grouped_matmul,
    rule=_rule_with_group_type,
    limits=_LIMITS,
)
npu_grouped_matmul_list = Call(
    f"npu_grouped_matmul.List{_SHARED_SCHEMA.format(group_list='int[]')}"
    "ScalarType? output_dtype=None) -> Tensor[]",
    _grouped_matmul,
    rule=_rule,
    limits=_LIMITS,
)

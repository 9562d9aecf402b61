"""Sends tokens to their experts for serving, and sums what comes back.

There are T tokens, each with K choices. Choice k of token t is the route t * K + k.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from foothill.composite import limits, mx, rules, type_numbers, undefined
from foothill.composite.declaration import composite
from foothill.composite.moe.permutation import weighted_sum, with_a_row_for_dropped
from foothill.composite.quantization import quantized_rows, to_codes
from foothill.composite.rules import FLOATS, TensorMeta
from foothill.composite.type_numbers import FP4
from foothill.core import products
from foothill.core.dtypes import E4M3FN, E5M2, INT8
from foothill.core.errors import AclError, require

# The values of quant_mode.
_COPY, _STATIC, _DYNAMIC = -1, 0, 1
_TO_MX = {2: E5M2, 3: E4M3FN}
# The values of expert_tokens_num_type.
_ENDS, _COUNTS, _PAIRS = 0, 1, 2

_FP8 = (torch.float8_e4m3fn, torch.float8_e5m2)
_MOVED_AS = dict.fromkeys([*_FP8, torch.float8_e8m0fnu], torch.uint8)


class _Routing(NamedTuple):
    x: Tensor
    expert_idx: Tensor
    scale: Tensor | None
    offset: Tensor | None
    active_num: int
    expert_capacity: int
    expert_num: int
    drop_pad_mode: int
    expert_tokens_num_type: int
    quant_mode: int
    active_expert_range: list[int]
    row_idx_type: int
    x_dtype: int | None

    @property
    def active(self) -> range:
        """The experts that this rank holds."""
        return range(*self.active_expert_range or [self.expert_num])

    @property
    def holds_fp4(self) -> bool:
        return self.x.itemsize == 1 and type_numbers.described(self.x_dtype) == FP4

    @property
    def holds_narrow_floats(self) -> bool:
        return self.holds_fp4 or self.x.dtype in _FP8

    @property
    def copies_mx_scales(self) -> bool:
        is_mx = self.scale is not None and self.scale.dtype in mx.SCALE_TYPES
        return is_mx and self.holds_narrow_floats

    def scale_of_a_row(self) -> TensorMeta:
        width = self.x.shape[1] * (2 if self.holds_fp4 else 1)
        if self.quant_mode in _TO_MX:
            return TensorMeta((2 * mx.pairs(width),), torch.float8_e8m0fnu)
        if self.copies_mx_scales and self.scale is not None:
            return TensorMeta((mx.pairs(width), 2), self.scale.dtype)
        return TensorMeta((), torch.float32)

    def row_type(self) -> torch.dtype:
        if self.quant_mode == _COPY:
            return self.x.dtype
        return type_numbers.storage(_TO_MX.get(self.quant_mode, INT8))

    def rows(self) -> tuple[int, ...]:
        """The leading dimensions of expanded_x."""
        if self.drop_pad_mode:
            return len(self.active), self.expert_capacity
        routes = self.expert_idx.numel()
        return (min(self.active_num, routes) if self.active_num > 0 else routes,)

    def token_count_form(self) -> tuple[int, torch.dtype]:
        """The expert_tokens_num_type that holds, and the element type of that result."""
        if products.current() is products.PRODUCTS["inference"]:
            return _ENDS, torch.int32
        return self.expert_tokens_num_type, torch.int64


def _check_quantisation(a: _Routing) -> None:
    rules.choice("quant_mode", a.quant_mode, (_COPY, _STATIC, _DYNAMIC, *_TO_MX))
    only_copied = [torch.int8, *_FP8, *([torch.uint8] if a.holds_fp4 else [])]
    rules.dtype("x", a.x, *FLOATS, *(only_copied if a.quant_mode == _COPY else []))
    if a.x_dtype is not None:
        held = rules.type_names(a.x.dtype)
        accepted = [held, FP4] if a.x.dtype in (torch.int8, torch.uint8) else [held]
        type_numbers.read(f"beside an x of {held}, x_dtype", a.x_dtype, accepted)
    rules.floats(scale=None if a.copies_mx_scales else a.scale, offset=a.offset)
    if a.quant_mode in _TO_MX:
        rules.absent("with quant_mode 2 or 3", scale=a.scale)
    if a.quant_mode == _STATIC:
        require(scale=a.scale, offset=a.offset)
    else:
        rules.absent("unless quant_mode is 0", offset=a.offset)
    tokens, width = a.x.shape
    if tokens == 0 or a.scale is None:  # then the scales are not read, and callers pass empty ones
        return
    shapes: dict[int, list[rules.Pattern]] = {
        _COPY: [(tokens, *a.scale_of_a_row().shape)],
        _STATIC: [(1,)],
        _DYNAMIC: [(1, width), (len(a.active), width)],
    }
    rules.shape("scale", a.scale, *shapes[a.quant_mode])
    rules.shape("offset", a.offset, (1,))


def _routing_rule(a: _Routing) -> tuple[TensorMeta, ...]:
    rules.shape("x", a.x, (None, None))
    rules.dtype("expert_idx", a.expert_idx, *rules.INDICES)
    rules.shape("expert_idx", a.expert_idx, (a.x.shape[0], None))
    rules.between("expert_num", a.expert_num, 1)
    rules.between("active_num", a.active_num, -1)
    span = a.active_expert_range
    if span and not (len(span) == 2 and 0 <= span[0] < span[1] <= a.expert_num):
        raise AclError(
            f"active_expert_range is {span}; it must be [start, end], with "
            f"0 <= start < end <= expert_num, {a.expert_num}"
        )
    rules.choice("expert_tokens_num_type", a.expert_tokens_num_type, (_ENDS, _COUNTS, _PAIRS))
    rules.choice("row_idx_type", a.row_idx_type, (0, 1))
    rules.choice("drop_pad_mode", a.drop_pad_mode, (0, 1))
    if a.drop_pad_mode:
        rules.between("with drop_pad_mode 1, expert_capacity", a.expert_capacity, 1)
        rules.choice("with drop_pad_mode 1, row_idx_type", a.row_idx_type, (0,))
        if 0 < a.active_num < a.expert_idx.numel():
            raise AclError(f"active_num is {a.active_num}; drop_pad_mode 1 must take every route")
    _check_quantisation(a)
    (form, count_type), scale = a.token_count_form(), a.scale_of_a_row()
    return (
        TensorMeta((*a.rows(), a.x.shape[1]), a.row_type()),
        TensorMeta((a.expert_idx.numel(),), torch.int32),
        TensorMeta((a.expert_num, 2) if form == _PAIRS else (len(a.active),), count_type),
        TensorMeta((_row_count(a), *scale.shape), scale.dtype),
    )


def _row_count(a: _Routing) -> int:
    return a.rows()[0] * (a.expert_capacity if a.drop_pad_mode else 1)


def _movable(tensor: Tensor) -> Tensor:
    """PyTorch cannot index 8-bit floats everywhere, so they move as bytes."""
    return tensor.view(torch.uint8) if tensor.dtype in _MOVED_AS else tensor


def _rows_and_scales(a: _Routing, tokens: Tensor, experts: Tensor) -> tuple[Tensor, Tensor]:
    """The tokens' rows and scales, quantised if asked. Expert 0 is the first active expert."""
    if a.quant_mode in _TO_MX:
        codes, pairs = mx.quantized(a.x, _TO_MX[a.quant_mode])
        return _movable(codes).index_select(0, tokens), pairs.flatten(1)[tokens]
    rows, like = _movable(a.x).index_select(0, tokens), a.scale_of_a_row()
    scales = a.x.new_zeros(len(tokens), *like.shape, dtype=_MOVED_AS.get(like.dtype, like.dtype))
    if not len(tokens):
        return rows, scales
    if a.quant_mode == _COPY:
        return rows, scales if a.scale is None else _movable(a.scale)[tokens]
    if a.scale is not None:
        rows = rows.float() * (a.scale if len(a.scale) == 1 else a.scale[experts])
    return quantized_rows(rows) if a.offset is None else (to_codes(rows + a.offset), scales)


def _token_counts(a: _Routing, counts: Tensor) -> Tensor:
    form, _ = a.token_count_form()
    if form == _PAIRS:
        used = counts.nonzero()[:, 0]
        pairs = torch.stack([used + a.active.start, counts[used]], 1)
        return functional.pad(pairs, (0, 0, 0, a.expert_num - len(pairs)))
    return counts.cumsum(0) if form == _ENDS else counts


def _has_narrow_floats(a: _Routing) -> bool:
    return a.holds_narrow_floats


@composite(
    rule=_routing_rule,
    limits=[
        limits.types("expert_idx", torch.int32),
        limits.only_on("950", "an x of 8-bit or 4-bit floats", _has_narrow_floats),
        limits.only_on("950", "quant_mode 2 or 3", lambda quant_mode: quant_mode in _TO_MX),
        limits.types("scale offset", torch.float32),
        limits.needs(
            "expert_num must be at most 10240, or 5120 with expert_tokens_num_type 2",
            lambda expert_num, expert_tokens_num_type: (
                expert_num <= (5120 if expert_tokens_num_type == _PAIRS else 10240)
            ),
        ),
    ],
)
def init_routing_v2(a: _Routing) -> tuple[Tensor, ...]:
    """Gives each active route a copy of its token, sorted stably by expert.

    Args:
        x: floats, (T, H). For quant_mode -1, also int8, 8-bit floats, or FP4 in (T, H / 2) bytes.
        expert_idx: integers, (T, K). A route is active if its expert lies in
            `active_expert_range`, which is [start, end], or by default [0, expert_num].
        quant_mode: -1 copies rows, and a `scale` of shape (T,) with them. 1 works as
            npu_dynamic_quant, after a `scale` of shape (1, H) or (end - start, H). 0 is
            round(x * scale + offset), where both are (1,). If T is 0, they may have any shape.
            With 8-bit or 4-bit floats, -1 also copies MX scales, (T, ceil(H / 64), 2).
            2 and 3 work as npu_dynamic_mx_quant, to float8_e5m2 and float8_e4m3fn.
        active_num: if it is positive, the most rows to keep.
        drop_pad_mode: 1 gives each expert `expert_capacity` rows, and drops the routes beyond.
            In mode 0, `expert_capacity` has no effect.
        expert_tokens_num_type: 0 for cumulative ends; 1 for counts; 2 for pairs of an id and a
            count, for the experts that have any.
        x_dtype: None, x's own type, or float4_e2m1fn_x2 for bytes that hold FP4.

    Returns:
        expanded_x: (T * K, H), or (end - start, expert_capacity, H). Unused rows are zeros.
        expanded_row_idx: int32, (T * K,). For row_idx_type 0, each route's row, or -1 if it is
            inactive. For 1, the routes in sorted order, with experts below `start` last.
        expert_tokens: int64, (end - start,), or (expert_num, 2) for pairs. With the product
            `inference` it is always cumulative ends, as int32. A graph keeps the type that it was
            traced with, so compile under the product that it will run under.
        expanded_scale: float32, one for each row of expanded_x. Copied MX scales keep their type
            and their pairs. Those of quant_mode 2 and 3 are float8_e8m0fnu,
            (rows, 2 * ceil(H / 64)).

    Readings:
        expert_tokens is filled even without `expert_tokens_num_flag`, since callers for
            `inference` read it so. The other products promise it only with the flag.
        One source gives expanded_scale T entries, but callers read one for each row.
        An id that is not below `expert_num` is inactive, like any other outside the range.
        `active_num` shortens only expanded_x and expanded_scale. The indices and the counts still
            cover every active route.
        The shapes and types of MX scales in the result are inferred.

    Outside check:
        Tested, with real callers' code. The MX forms are unchecked.
    """
    ids, expert_count, row_count = a.expert_idx.flatten().long(), len(a.active), _row_count(a)
    experts, order = (
        (ids - a.active.start).masked_fill(ids < a.active.start, 2**62).sort(stable=True)
    )
    experts = experts[experts < expert_count]
    routes, counts = order[: len(experts)], experts.bincount(minlength=expert_count)
    places = torch.arange(len(routes), device=ids.device)
    if a.drop_pad_mode:
        ranks = places - (counts.cumsum(0) - counts)[experts]
        fits = ranks < a.expert_capacity
        routes, experts, places = (
            routes[fits],
            experts[fits],
            (experts * a.expert_capacity + ranks)[fits],
        )
    row_idx = order if a.row_idx_type else torch.full_like(ids, -1).scatter_(0, routes, places)

    tokens = routes[:row_count] // max(a.expert_idx.shape[1], 1)
    rows, scales = (
        tensor.new_zeros(row_count, *tensor.shape[1:]).index_copy_(0, places, tensor)
        if a.drop_pad_mode
        else undefined.padded(tensor, row_count)
        for tensor in _rows_and_scales(a, tokens, experts[:row_count])
    )
    if (row_type := a.row_type()) in _MOVED_AS:
        rows = rows.view(row_type)
    if (scale_type := a.scale_of_a_row().dtype) in _MOVED_AS:
        scales = scales.view(scale_type)
    return rows, row_idx, _token_counts(a, counts), scales


class _Finalizing(NamedTuple):
    expanded_permuted_rows: Tensor
    skip1: Tensor | None
    skip2: Tensor | None
    bias: Tensor | None
    scales: Tensor | None
    expanded_src_to_dst_row: Tensor
    export_for_source_row: Tensor | None
    drop_pad_mode: int | None
    k: int | None

    @property
    def is_padded(self) -> bool:
        return self.drop_pad_mode in (1, 3)

    def routes(self) -> tuple[int, int]:
        """The number of tokens, T, and of choices for each, K."""
        if self.scales is not None:
            return self.scales.shape[0], self.scales.shape[1]
        choices = 1 if self.k is None else self.k
        rules.between("k", choices, 1)
        return self.expanded_src_to_dst_row.numel() // choices, choices


def _finalizing_rule(a: _Finalizing) -> TensorMeta:
    rows = a.expanded_permuted_rows
    rules.floats(expanded_permuted_rows=rows, skip1=a.skip1, skip2=a.skip2)
    rules.floats(bias=a.bias, scales=a.scales)
    rules.choice("drop_pad_mode", a.drop_pad_mode or 0, range(4))
    rules.shape("expanded_permuted_rows", rows, [None] * (3 if a.is_padded else 2))
    rules.shape("scales", a.scales, (None, None))
    (tokens, choices), width = a.routes(), rows.shape[-1]
    if a.k not in (None, 1, choices):
        raise AclError(f"k is {a.k}, but scales has {choices} columns")
    rules.dtype("expanded_src_to_dst_row", a.expanded_src_to_dst_row, *rules.INDICES)
    rules.shape("expanded_src_to_dst_row", a.expanded_src_to_dst_row, (tokens * choices,))
    rules.dtype("export_for_source_row", a.export_for_source_row, *rules.INDICES)
    rules.shape("export_for_source_row", a.export_for_source_row, (tokens, choices))
    rules.shape("skip1", a.skip1, (tokens, width))
    rules.shape("skip2", a.skip2, (tokens, width))
    rules.shape("bias", a.bias, (None, width))
    if a.bias is not None:
        require(export_for_source_row=a.export_for_source_row)
    return TensorMeta((tokens, width), rows.dtype)


@composite(
    rule=_finalizing_rule,
    limits=[
        limits.types("expanded_src_to_dst_row export_for_source_row", torch.int32),
        limits.needs("skip2 needs skip1", lambda skip1, skip2: skip2 is None or skip1 is not None),
    ],
)
def finalize_routing(a: _Finalizing) -> Tensor:
    """out[t] = skip1[t] + skip2[t] + the sum over k of scales[t, k] * (the route's row + its bias).

    Args:
        expanded_permuted_rows: floats, (rows, H), or (E, capacity, H) in modes 1 and 3.
        skip1, skip2: floats, (T, H), or None for 0.
        bias: floats, (E, H), or None for 0.
        scales: floats, (T, K), or None for 1. Then K is `k`.
        expanded_src_to_dst_row: integers, (T * K,): each route's row. In modes 1 and 3, -1 stands
            for a row of zeros.
        export_for_source_row: integers, (T, K): each route's expert, for the bias.
        drop_pad_mode: in 0, the default, and 1, a route's row is entry k * T + t. In 2 and 3 it is
            entry t * K + k, as npu_moe_init_routing_v2 gives it.

    Returns:
        out: (T, H), in the rows' type.

    Readings:
        scales may have another float type than the rows.

    Outside check:
        Tested, with real callers' code.
    """
    (tokens, choices), rows = a.routes(), a.expanded_permuted_rows.flatten(0, -2)
    index = a.expanded_src_to_dst_row
    rules.indices("expanded_src_to_dst_row", index, -1 if a.is_padded else 0, len(rows))
    if a.is_padded:
        rows, index = with_a_row_for_dropped(rows, index)
    is_by_row = a.drop_pad_mode in (2, 3)
    index = index.reshape(tokens, choices) if is_by_row else index.reshape(choices, tokens).T
    out = weighted_sum(rows, index, a.scales)
    if a.bias is not None and a.export_for_source_row is not None:
        rules.indices("export_for_source_row", a.export_for_source_row, 0, len(a.bias))
        out += weighted_sum(a.bias, a.export_for_source_row, a.scales)
    for skip in (a.skip1, a.skip2):
        out = out if skip is None else out.add_(skip)
    return out

"""A mixture of experts' routing, a token at a time. Python's sort is stable."""

from collections.abc import Iterable, Sequence

import numpy as np

from records.references.narrow import mx_quantized
from records.references.quantization import by_rows
from records.references.values import Array, Value, sigmoid, softmax, wide


def _integers(values: object, dtype: str = "int32") -> Value:
    return Value(np.asarray(values, np.int64), dtype)


def _best(scores: Array, among: Iterable[int], count: int) -> list[int]:
    return sorted(among, key=lambda expert: (-scores[expert], expert))[:count]


def npu_moe_token_permute(
    tokens: Array, indices: Array, num_out_tokens: int | None = None
) -> list[Value]:
    order = sorted(range(indices.size), key=lambda route: indices.flat[route])
    sources = [route * len(tokens) // indices.size for route in order][: num_out_tokens or None]
    return [Value(wide(tokens)[sources], tokens.dtype.name), _integers(np.argsort(order))]


def npu_moe_token_unpermute(
    permuted_tokens: Array,
    sorted_indices: Array,
    probs: Array | None = None,
    restore_shape: Sequence[int] | None = None,
) -> list[Value]:
    weights = np.ones((len(sorted_indices), 1)) if probs is None else wide(probs)
    out = np.zeros((len(weights), permuted_tokens.shape[1]))
    for (t, k), row in zip(np.ndindex(weights.shape), sorted_indices, strict=True):
        if row != -1:
            out[t] += weights[t, k] * wide(permuted_tokens[row])
    return [Value(out, permuted_tokens.dtype.name)]


def npu_moe_gating_top_k_softmax(
    x: Array, finished: Array | None = None, k: int = 1
) -> list[Value]:
    tokens, experts = x.size // x.shape[-1], x.shape[-1]
    weights, (ids, rows) = np.zeros((tokens, k)), np.zeros((2, tokens, k), np.int64)
    for t, p in enumerate(softmax(wide(x)).reshape(tokens, experts)):
        chosen = _best(p.astype(np.float16) if x.dtype == np.float16 else p, range(experts), k)
        weights[t], rows[t] = p[chosen], np.arange(k) * tokens + t
        ids[t] = experts if finished is not None and finished.flat[t] else chosen
    shape = (*x.shape[:-1], k)
    integers = [_integers(array.reshape(shape)) for array in (ids, rows)]
    return [Value(weights.reshape(shape), x.dtype.name), *integers]


def npu_moe_gating_top_k(
    x: Array,
    k: int,
    bias: Array | None = None,
    k_group: int = 1,
    group_count: int = 1,
    group_select_mode: int = 0,
    renorm: int = 0,
    norm_type: int = 0,
    out_flag: bool = False,
    routed_scaling_factor: float = 1.0,
    eps: float = 1e-20,
) -> list[Value]:
    p = sigmoid(wide(x)) if norm_type == 1 else softmax(wide(x))
    ids, size = np.zeros((len(x), k), np.int64), x.shape[1] // group_count
    for t, scores in enumerate(p + wide(bias)):
        ranked = np.sort(scores.reshape(group_count, size))
        group_scores = ranked[:, -1] + (ranked[:, -2] if group_select_mode == 1 else 0)
        kept = _best(group_scores, range(group_count), k_group)
        ids[t] = _best(
            scores, [expert for expert in range(x.shape[1]) if expert // size in kept], k
        )
    weights = np.take_along_axis(p, ids, 1)
    if norm_type == 1 or renorm == 1:
        weights = weights / (weights.sum(1, keepdims=True) + eps)
    scaled = Value(weights * routed_scaling_factor, x.dtype.name)
    return [scaled, _integers(ids), Value(p * out_flag, "float32")]


def npu_moe_init_routing(
    x: Array, row_idx: Array, expert_idx: Array, active_num: int
) -> list[Value]:
    order = sorted(range(expert_idx.size), key=lambda route: expert_idx.flat[route])
    numbers = [int(row_idx.flat[route]) for route in order]
    tokens = [number % len(x) for number in numbers][: active_num * expert_idx.shape[1]]
    places = [numbers.index(number) for number in range(len(numbers))]
    ids = sorted(expert_idx.flat)
    return [Value(wide(x)[tokens], x.dtype.name), _integers(places), _integers(ids)]


def npu_moe_compute_expert_tokens(
    sorted_expert_for_source_row: Array, num_expert: int
) -> list[Value]:
    ids = sorted_expert_for_source_row
    return [_integers([np.sum(ids <= expert) for expert in range(num_expert)])]


def npu_moe_init_routing_v2(
    x: Array,
    expert_idx: Array,
    expert_num: int,
    scale: Array | None = None,
    offset: Array | None = None,
    active_num: int = -1,
    expert_capacity: int = -1,
    drop_pad_mode: int = 0,
    expert_tokens_num_type: int = 0,
    expert_tokens_num_flag: bool = False,
    quant_mode: int = -1,
    active_expert_range: Sequence[int] = (),
    row_idx_type: int = 0,
    x_dtype: str | int | None = None,
) -> list[Value]:
    ids, (start, end) = expert_idx.ravel(), active_expert_range or (0, expert_num)
    routes_of = {expert: np.flatnonzero(ids == expert) for expert in range(start, end)}
    row_of = np.full(len(ids), -1)
    if drop_pad_mode:
        leading = [end - start, expert_capacity]
        for expert, routes in routes_of.items():
            for rank, route in enumerate(routes[:expert_capacity]):
                row_of[route] = (expert - start) * expert_capacity + rank
    else:
        leading = [min(active_num, len(ids)) if active_num > 0 else len(ids)]
        active = np.concatenate(list(routes_of.values()))
        row_of[active] = range(len(active))

    row_type, scale_type = x.dtype.name if quant_mode == -1 else "int8", "float32"
    rows, scales = np.zeros((np.prod(leading), x.shape[1])), np.zeros(np.prod(leading))
    if scale is not None and scale.ndim == 3:
        scales, scale_type = np.zeros((len(rows), *scale.shape[1:]), np.uint8), scale.dtype.name
        scale = scale.view(np.uint8)
    for route in np.flatnonzero((row_of >= 0) & (row_of < len(rows))):
        token, row = route // expert_idx.shape[1], row_of[route]
        rows[row] = wide(x[token])
        if scale is not None and quant_mode == -1:
            scales[row] = scale[token]
        elif scale is not None:
            rows[row] = rows[row] * wide(scale[(ids[route] - start) % len(scale)]) + wide(offset)
    if quant_mode == 1:
        rows, scales = (value.exact for value in by_rows(rows))
    elif quant_mode > 1:
        row_type, scale_type = ["float8_e5m2", "float8_e4m3fn"][quant_mode - 2], "float8_e8m0fnu"
        rows, pairs = (value.exact for value in mx_quantized(rows, row_type))
        scales = pairs.reshape(len(rows), 2 * pairs.shape[1])
    if scale_type == "float8_e8m0fnu":
        scales = 2.0 ** (wide(scales) - 127)

    counts = np.array([len(routes) for routes in routes_of.values()])
    pairs = [(expert, len(routes)) for expert, routes in routes_of.items() if len(routes)]
    forms = [counts.cumsum(), counts, np.array(pairs + [(0, 0)] * (expert_num - len(pairs)))]
    order = sorted(range(len(ids)), key=lambda route: np.inf if ids[route] < start else ids[route])
    return [
        Value(rows.reshape(*leading, x.shape[1]), row_type),
        _integers(order if row_idx_type else row_of),
        _integers(forms[expert_tokens_num_type], "int64"),
        Value(wide(scales), scale_type),
    ]


def npu_moe_finalize_routing(
    expanded_permuted_rows: Array,
    skip1: Array | None,
    skip2: Array | None,
    bias: Array | None,
    scales: Array | None,
    expanded_src_to_dst_row: Array,
    export_for_source_row: Array | None,
    drop_pad_mode: int = 0,
    k: int = 1,
) -> list[Value]:
    width, index = expanded_permuted_rows.shape[-1], expanded_src_to_dst_row
    rows = wide(expanded_permuted_rows).reshape(-1, width)
    weights = np.ones((len(index) // k, k)) if scales is None else wide(scales)
    tokens, choices = weights.shape
    out = np.zeros((tokens, width)) + wide(skip1) + wide(skip2)
    for t, choice in np.ndindex(tokens, choices):
        row = index[choice * tokens + t if drop_pad_mode < 2 else t * choices + choice]
        out[t] += weights[t, choice] * (0 if row == -1 else rows[row])
        if bias is not None and export_for_source_row is not None:
            out[t] += weights[t, choice] * wide(bias[export_for_source_row[t, choice]])
    return [Value(out, expanded_permuted_rows.dtype.name)]

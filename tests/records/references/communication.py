"""The calls that communicate, as one rank alone sees them. programs/fused_ranks.py has more."""

from typing import Any

import numpy as np

from records.references.quantization import by_rows
from records.references.values import Array, Value, wide


def _sent(expert_ids: Array, x_active_mask: Array | None) -> list[tuple[int, int]]:
    """Each active route's token and choice, in the order of their experts."""
    mask = np.broadcast_to(True if x_active_mask is None else x_active_mask.T, expert_ids.T.shape).T
    routes = [route for route in np.ndindex(expert_ids.shape) if mask[route]]
    return sorted(routes, key=lambda route: expert_ids[route])


def npu_moe_distribute_dispatch_v2(
    x: Array,
    expert_ids: Array,
    moe_expert_num: int,
    x_active_mask: Array | None = None,
    expert_scales: Array | None = None,
    tp_world_size: int = 0,
    quant_mode: int = 0,
    global_bs: int = 0,
    expert_token_nums_type: int = 1,
    **_: object,
) -> list[Value]:
    choices = expert_ids.shape[1]
    room = (global_bs or len(x)) * choices
    rows, weights = np.zeros((room, x.shape[1])), np.zeros(room)
    sources, counts = np.zeros(128 * room, np.int64), np.zeros(moe_expert_num, np.int64)
    for row, (t, k) in enumerate(_sent(expert_ids, x_active_mask)):
        rows[row], sources[row] = wide(x[t]), t * choices + k
        weights[row] = 0 if expert_scales is None else expert_scales[t, k]
        counts[expert_ids[t, k]] += 1
    copied = [Value(rows, x.dtype.name), Value(np.zeros(room), "float32")]
    return [
        *(by_rows(rows) if quant_mode else copied),
        Value(sources, "int32"),
        Value(counts if expert_token_nums_type else counts.cumsum(), "int64"),
        Value(counts.cumsum(), "int32"),
        Value(np.zeros(tp_world_size, np.int64), "int32"),
        Value(weights, "float32"),
    ]


def npu_moe_distribute_combine_v2(
    expand_x: Array,
    expert_ids: Array,
    expert_scales: Array,
    x_active_mask: Array | None = None,
    shared_expert_x: Array | None = None,
    **_: object,
) -> list[Value]:
    out = np.zeros((len(expert_ids), expand_x.shape[1])) + wide(shared_expert_x)
    for row, (t, k) in enumerate(_sent(expert_ids, x_active_mask)):
        out[t] += wide(expert_scales[t, k]) * wide(expand_x[row])
    return [Value(out, expand_x.dtype.name)]


def npu_mm_reduce_scatter_base(
    self: Array,
    x2: Array,
    x1_scale: Array | None = None,
    x2_scale: Array | None = None,
    output_dtype: str | None = None,
    **_: object,
) -> list[Value]:
    dtype = self.dtype.name if x2_scale is None else "bfloat16"
    if x2_scale is not None and x2_scale.dtype == np.int64:
        x2_scale, dtype = x2_scale.astype(np.uint32).view(np.float32), "float16"
    y = wide(self) @ wide(x2) * wide(x1_scale, 1) * wide(x2_scale, 1)
    return [Value(y, output_dtype or dtype)]


def npu_all_gather_base_mm(self: Array, gather_output: bool = True, **others: Any) -> list[Value]:
    gathered = Value(wide(self) if gather_output else np.zeros(0), self.dtype.name)
    return [*npu_mm_reduce_scatter_base(self, **others), gathered]

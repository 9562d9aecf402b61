"""Writes to a paged cache, and copies from it."""

from typing import Any

import numpy as np

from records.references.values import Array, Value, wide


def npu_scatter_pa_kv_cache(
    key: Array,
    value: Array,
    key_cache: Array,
    value_cache: Array,
    slot_mapping: Array,
    cache_mode: str | None = "PA_NZ",
) -> list[Value]:
    results = []
    for tokens, cache in [(key, key_cache), (value, value_cache)]:
        written = wide(cache)
        for token, slot in zip(wide(tokens), slot_mapping, strict=True):
            if slot >= 0 and cache_mode == "PA_NZ":
                block, place = divmod(slot, cache.shape[-2])
                written[block, ..., place, :] = token.reshape(*cache.shape[1:-2], -1)
            elif slot >= 0:
                written[divmod(slot, cache.shape[1])] = token
        results.append(Value(written, cache.dtype.name))
    return results


def npu_reshape_and_cache(slot_indices: Array, **arguments: Any) -> list[Value]:
    return npu_scatter_pa_kv_cache(slot_mapping=slot_indices, cache_mode="Norm", **arguments)


def npu_scatter_nd_update_(self: Array, indices: Array, updates: Array) -> list[Value]:
    written = wide(self)
    for row in np.ndindex(indices.shape[:-1]):
        if -1 not in indices[row]:
            written[tuple(indices[row])] = wide(updates[row])
    return [Value(written, self.dtype.name)]


def npu_gather_pa_kv_cache(
    key_cache: Array,
    value_cache: Array,
    block_tables: Array,
    seq_lens: Array,
    key: Array,
    value: Array,
    seq_offset: Array | None = None,
    is_seq_lens_cumsum: bool = False,
) -> list[Value]:
    lengths, block_size = np.diff(seq_lens) if is_seq_lens_cumsum else seq_lens, key_cache.shape[1]
    tokens = [(b, j) for b, length in enumerate(lengths) for j in range(length)]
    results = []
    for cache, target in [(key_cache, key), (value_cache, value)]:
        written = wide(target)
        for row, (b, j) in zip(written, tokens, strict=False):
            skipped = 0 if seq_offset is None else seq_offset[b] // block_size
            block = block_tables[b, skipped + j // block_size]
            row[...] = wide(cache[block, j % block_size]) if 0 <= block < len(cache) else 0
        results.append(Value(written, target.dtype.name))
    return results

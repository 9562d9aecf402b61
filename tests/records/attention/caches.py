"""Writes to a paged cache, and copies from it."""

from collections.abc import Iterator

from records.record import (
    EXACT,
    CallRecord,
    Sample,
    codes,
    in_each_float,
    int32,
    int64,
    normal,
    sample,
)
from records.references.attention import caches as reference


def _write(slots: str, **options: str) -> Iterator[Sample]:
    usual = sample(
        "a step",
        key=normal(5, 2, 16),
        value=normal(5, 2, 8),
        key_cache=normal(3, 4, 2, 16),
        value_cache=normal(3, 4, 2, 8),
        **{slots: int32(7, 0, -1, 10, 4)},
        **options,
    )
    yield from in_each_float(usual)
    yield usual.but("no tokens", key=normal(0, 2, 16), value=normal(0, 2, 8), **{slots: int32()})
    yield usual.refused_by_value(f"{slots} holds 12", **{slots: int32(7, 0, 1, 2, 12)})
    yield usual.refused("value is float16", value=usual.value.half())
    yield usual.refused("value_cache has shape", value_cache=normal(2, 4, 2, 8))


def _scatter_pa_kv_cache() -> Iterator[Sample]:
    usual, *others = _write("slot_mapping", cache_mode="Norm")
    yield from (usual, *others)
    yield usual.but(
        "in pieces", key_cache=normal(3, 2, 4, 16), value_cache=normal(3, 1, 4, 16), cache_mode=...
    )
    int8 = {
        "key": codes(5, 4, 16),
        "value": codes(5, 4, 16),
        "key_cache": codes(3, 2, 4, 32),
        "value_cache": codes(3, 2, 4, 32),
    }
    yield usual.but("int8 pieces", **int8, slot_mapping=usual.slot_mapping.long(), cache_mode=...)
    views = usual.but(
        "5-D views of int8 pieces",
        key=codes(5, 2, 96),
        value=codes(5, 2, 32),
        key_cache=codes(3, 2, 3, 4, 32),
        value_cache=codes(3, 2, 1, 4, 32),
        cache_mode=...,
    )
    yield views
    yield views.but("one 5-D view", key_cache=codes(3, 6, 4, 32))
    yield views.refused("key_cache, in cache_mode 'PA_NZ',", key_cache=codes(3, 2, 2, 4, 32))
    yield views.refused("key_cache has shape", cache_mode="Norm")
    yield usual.limited(
        "share a type", value=usual.value.half(), value_cache=usual.value_cache.half()
    )
    yield usual.limited("contiguous", value=normal(5, 2, 16)[..., :8])
    yield usual.refused("in cache_mode 'PA_NZ'", cache_mode=...)
    yield usual.refused_by_value("slot_mapping holds -2", slot_mapping=int32(7, 0, -2, 2, 1))


def _reshape_and_cache() -> Iterator[Sample]:
    usual, *others = _write("slot_indices")
    yield from (usual, *others)
    yield usual.but("any negative slot", slot_indices=int32(7, -5, -1, 10, 4))


def _scatter_nd_update() -> Iterator[Sample]:
    usual = sample(
        "rows", self=normal(6, 2, 3), indices=int32([4], [-1], [0]), updates=normal(3, 2, 3)
    )
    yield from in_each_float(usual)
    yield usual.but(
        "two indices",
        self=codes(6, 2, 3),
        indices=int64([[4, 1], [0, -1]], [[5, 0], [4, 0]]),
        updates=codes(2, 2, 3),
    )
    yield usual.limited("int64 or int8", self=codes(6, 2, 3).int(), updates=codes(3, 2, 3).int())
    yield usual.limited("at least 2 dimensions", indices=int32(4), updates=normal(2, 3))
    yield usual.refused_by_value("indices holds 6", indices=int32([4], [1], [6]))
    yield usual.refused_by_value("indices holds -2", indices=int32([4], [1], [-2]))
    yield usual.refused("updates has shape", updates=normal(3, 6))


def _gather_pa_kv_cache() -> Iterator[Sample]:
    usual = sample(
        "three sequences",
        key_cache=normal(6, 4, 2, 16),
        value_cache=normal(6, 4, 2, 8),
        block_tables=int32([5, 0, 2], [-1, -1, -1], [3, 1, 4]),
        seq_lens=int32(6, 0, 3),
        key=normal(11, 2, 16),
        value=normal(11, 2, 8),
    )
    yield from in_each_float(usual)
    yield usual.but("int8 values", value_cache=codes(6, 4, 2, 8), value=codes(11, 2, 8))
    yield usual.but("cumulative", seq_lens=int64(0, 6, 6, 9), is_seq_lens_cumsum=True)
    yield usual.but("offsets", seq_offset=int32(7, 0, 8))
    yield usual.but("blocks that do not exist", block_tables=int32([6, 0], [1, 1], [-1, 2]))
    yield usual.but("more tokens than fit", seq_lens=int32(6, 0, 500))
    yield usual.but("no tokens", seq_lens=int32(0, 0, 0))
    yield usual.refused("seq_lens has shape", is_seq_lens_cumsum=True)
    yield usual.refused("value_cache has shape", value=normal(11, 2, 16))
    yield usual.refused("key is float16", key=usual.key.half())
    yield usual.refused_by_value("has room for 12", seq_offset=int32(8, 0, 0))
    yield usual.refused_by_value("seq_offset holds -4", seq_offset=int32(0, 0, -4))
    yield usual.refused_by_value(
        "seq_lens begins with 1", seq_lens=int32(1, 6, 6, 9), is_seq_lens_cumsum=True
    )
    yield usual.refused_by_value(
        "outside the format FRACTAL_NZ",
        key_cache=normal(6, 2, 4, 16),
        value_cache=normal(6, 1, 4, 16),
    )


RECORDS = [
    CallRecord(
        "npu_gather_pa_kv_cache",
        reference.npu_gather_pa_kv_cache,
        EXACT,
        _gather_pa_kv_cache,
        only_checked="is_seq_lens_cumsum",
    ),
    CallRecord(
        "npu_scatter_pa_kv_cache",
        reference.npu_scatter_pa_kv_cache,
        EXACT,
        _scatter_pa_kv_cache,
        only_checked="cache_mode",
    ),
    CallRecord(
        "_npu_reshape_and_cache", reference.npu_reshape_and_cache, EXACT, _reshape_and_cache
    ),
    CallRecord(
        "npu_scatter_nd_update_", reference.npu_scatter_nd_update_, EXACT, _scatter_nd_update
    ),
]

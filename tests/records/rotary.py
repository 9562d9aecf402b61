"""Rotary embedding."""

from collections.abc import Iterator

from torch import float32

from records.record import (
    ELEMENTWISE,
    CallRecord,
    Sample,
    in_each_float,
    int64,
    integers,
    normal,
    sample,
)
from records.references import rotary as reference


def _rotary_mul() -> Iterator[Sample]:
    def shaped(x: tuple[int, ...], tables: tuple[int, ...]) -> Sample:
        label = f"{x} with {tables}"
        return sample(label, self=normal(*x), r1=normal(*tables), r2=normal(*tables))

    usual = shaped((2, 3, 5, 8), (2, 1, 5, 8)).but("BNSD", self=normal(2, 5, 3, 8).transpose(1, 2))
    yield from in_each_float(usual)
    for x, tables in [
        ((2, 5, 3, 8), (1, 5, 1, 8)),
        ((5, 2, 3, 8), (5, 1, 1, 8)),
        ((5, 3, 8), (5, 1, 8)),
    ]:
        yield shaped(x, tables)
        yield shaped(x, tables).but(f"{x} interleaved", rotary_mode="interleave").in_type(float32)
    yield usual.but("float32 tables", r1=usual.r1.float(), r2=usual.r2.float())
    yield usual.but("a matrix", rotate=normal(8, 8))
    yield shaped((0, 3, 8), (0, 1, 8))
    yield shaped((5, 8), (5, 8)).limited("3 or 4 dimensions")
    yield shaped((2, 2, 896), (2, 1, 896))
    yield shaped((2, 2, 898), (2, 1, 898)).limited("at most 896")
    yield shaped((2, 3, 5, 8), (5, 8)).limited("one of these shapes")
    yield usual.limited("for 'interleave' the first", rotary_mode="interleave")
    yield shaped((2, 1000, 2), (2, 1, 2)).limited("below 1000")
    yield shaped((33, 32, 2, 2), (1, 1, 2, 2)).limited_backward("at most 1024")
    yield usual.refused("rotary_mode is 'quarter'", rotary_mode="quarter")
    yield usual.refused("r1 has shape (2, 1, 5, 4)", r1=normal(2, 1, 5, 4))
    yield usual.refused("r2 has shape (2, 1, 4, 8)", r2=normal(2, 1, 4, 8))
    yield shaped((2, 2, 3), (2, 1, 3)).refused("must be even")


def _mrope() -> Iterator[Sample]:
    usual = sample(
        "plain RoPE",
        positions=integers(0, 9, 5).long(),
        query=normal(5, 128),
        key=normal(5, 64),
        cos_sin_cache=normal(9, 64),
        head_size=64,
        mrope_section=[0, 0, 0],
    )
    yield from in_each_float(usual)
    yield usual.but("part of a head", cos_sin_cache=normal(9, 32), rotary_mode="interleave")
    yield usual.but("no tokens", positions=int64(), query=normal(0, 128), key=normal(0, 64))
    sections = usual.but("sections", positions=integers(0, 9, 3, 5), mrope_section=[8, 12, 12])
    yield sections
    wide = sections.but("", key=normal(5, 128), cos_sin_cache=normal(9, 128), head_size=128)
    yield wide.but("interleaved rows", mrope_section=[24, 20, 20], cache_mode="interleave")
    four = wide.but("four sections", positions=integers(0, 9, 4, 5), mrope_section=[16] * 4)
    yield four
    yield usual.limited("share a type", cos_sin_cache=usual.cos_sin_cache.float())
    yield usual.limited("multiples of 32", cos_sin_cache=normal(9, 16))
    yield sections.limited("must be all zeros", mrope_section=[12, 10, 10])
    yield usual.limited("not 'interleaved'", rotary_mode="interleaved")
    yield usual.refused_by_value("positions holds 9", positions=int64(0, 1, 9, 2, 3))
    yield usual.refused_by_value("positions holds -1", positions=int64(0, 1, -1, 2, 3))
    yield sections.refused("sum to 32", mrope_section=[16, 24, 24])
    yield sections.refused("positions has shape (3, 5)", mrope_section=None)
    yield four.refused("four sections", cache_mode="interleave")
    yield usual.refused("at most head_size", head_size=32)
    yield usual.refused("key is 96 wide", key=normal(5, 96))


RECORDS = [
    CallRecord(
        "npu_rotary_mul", reference.npu_rotary_mul, ELEMENTWISE, _rotary_mul, ("self", "r1", "r2")
    ),
    CallRecord("npu_mrope", reference.npu_mrope, ELEMENTWISE, _mrope),
]

"""Norms, activations, rotary embeddings and the loss."""

from collections.abc import Iterator

import torch
from torch import float16, float32

from records.record import (
    ELEMENTWISE,
    CallRecord,
    Sample,
    in_each_float,
    int64,
    integers,
    normal,
    positive,
    sample,
)
from records.references import layers as reference

_NINE_DIMENSIONS = (1,) * 8 + (4,)


def _rms_norm() -> Iterator[Sample]:
    usual = sample("a layer", self=normal(2, 5, 24), gamma=normal(24))
    yield from in_each_float(usual)
    yield usual.but("two dimensions", gamma=normal(5, 24), epsilon=0.5)
    yield usual.but("a float32 gamma", gamma=normal(24, dtype=float32))
    yield usual.but("no rows", self=normal(0, 24))
    yield usual.limited("2 to 8 dimensions", self=normal(24))
    yield usual.limited("the type of self", gamma=normal(24, dtype=float16))
    yield usual.limited("the end of the shape", gamma=normal(1, 24))
    for dtype, width in [(float16, 16), (float32, 8)]:
        least = usual.but("rows of 32 bytes", self=normal(3, width), gamma=normal(width))
        yield least.in_type(dtype).on("inference")
        short = least.but("short rows", self=least.self[:, 1:], gamma=least.gamma[1:]).in_type(
            dtype
        )
        yield short
        yield short.limited("at least 32 bytes").on("inference")
    yield usual.refused("gamma has shape (5,)", gamma=normal(5))
    yield usual.refused("epsilon is -1", epsilon=-1.0)


def _add_rms_norm() -> Iterator[Sample]:
    usual = sample("a layer", x1=normal(5, 24), x2=normal(5, 24), gamma=normal(24), epsilon=0.01)
    yield from in_each_float(usual)
    yield usual.limited("share a type", gamma=normal(24, dtype=float32))
    yield usual.limited("not be empty", x1=normal(0, 24), x2=normal(0, 24))
    yield usual.in_type(float16).on("inference")
    yield usual.limited("must be float16 or float32").on("inference")
    yield usual.refused("x2 has shape", x2=normal(1, 24))


def _gemma_rms_norm() -> Iterator[Sample]:
    # Adding 1 to so small a gamma in bfloat16 would lose most of it.
    usual = sample("a layer", self=normal(2, 5, 24), gamma=normal(24) / 100)
    yield from in_each_float(usual)
    yield usual.but("two dimensions", gamma=normal(5, 24), epsilon=0.5)
    yield usual.but("a leading 1", self=normal(3, 1, 24), gamma=normal(1, 24))
    yield usual.limited("1 to 8 dimensions", self=normal(*_NINE_DIMENSIONS), gamma=normal(4))
    yield usual.limited("share a type", gamma=normal(24, dtype=float32))
    yield usual.limited("not be empty", self=normal(0, 24))
    yield usual.limited("contiguous", self=normal(24, 3).T)
    yield usual.refused("gamma has shape (5,)", gamma=normal(5))
    yield usual.refused("epsilon is nan", epsilon=float("nan"))


def _halving() -> Iterator[Sample]:
    usual = sample("a layer", self=3 * normal(2, 6, 20))
    yield from in_each_float(usual)
    yield usual.but("a middle dim", dim=1).in_type(float32)
    yield usual.but("no tokens", self=normal(0, 8))
    yield usual.limited("8 dimensions", self=normal(*_NINE_DIMENSIONS))
    yield usual.refused("must be even", self=normal(2, 5))
    yield usual.refused("dim is 3", dim=3)
    yield usual.refused("self is float64", self=usual.self.double())


def _geglu() -> Iterator[Sample]:
    yield from _halving()
    usual = sample("erf", self=2 * normal(4, 10, dtype=float32), approximate=0)
    yield usual
    yield usual.but("the left half", activate_left=True)
    yield usual.refused("approximate is 2", approximate=2)


def _fast_gelu() -> Iterator[Sample]:
    usual = sample("a layer", self=3 * normal(5, 20))
    yield from in_each_float(usual)
    yield usual.but("one number", self=normal())
    yield usual.but("empty", self=normal(0, 3))
    yield usual.limited("8 dimensions", self=normal(*_NINE_DIMENSIONS))
    yield usual.refused("self is int64", self=int64(1))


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


def _cross_entropy_loss() -> Iterator[Sample]:
    mean = sample("the mean", input=3 * normal(6, 11), target=int64(3, 0, -100, 10, 3, 7))
    usual = mean.but("each row", reduction="none")
    yield from in_each_float(usual)
    mean = mean.in_type(float32)
    yield mean
    yield mean.but(
        "a sum", reduction="sum", weight=positive(11), ignore_index=3, target=mean.target % 11
    )
    yield mean.limited_backward(
        "label_smoothing must be 0", label_smoothing=0.25, weight=positive(11)
    )
    yield mean.limited_backward("the defaults", weight=positive(11))
    yield usual.limited("1 to 200000 rows", input=normal(0, 11), target=int64())
    yield usual.limited("target must be int64", target=usual.target.int())
    yield usual.limited("weight must be float32", weight=positive(11, dtype=torch.bfloat16))
    yield usual.refused_by_value("target holds 11", target=int64(3, 0, 11, 1, 3, 7))
    yield usual.refused_by_value("target holds -100", ignore_index=3)
    yield usual.refused("reduction is 'max'", reduction="max")
    yield usual.refused("target has shape (1,)", target=int64(0))


RECORDS = [
    CallRecord("npu_rms_norm", reference.npu_rms_norm, ELEMENTWISE, _rms_norm, ("self", "gamma")),
    CallRecord("npu_add_rms_norm", reference.npu_add_rms_norm, ELEMENTWISE, _add_rms_norm),
    CallRecord("npu_gemma_rms_norm", reference.npu_gemma_rms_norm, ELEMENTWISE, _gemma_rms_norm),
    CallRecord("npu_swiglu", reference.npu_swiglu, ELEMENTWISE, _halving, ("self",)),
    CallRecord("npu_fast_gelu", reference.npu_fast_gelu, ELEMENTWISE, _fast_gelu, ("self",)),
    CallRecord("npu_geglu", reference.npu_geglu, ELEMENTWISE, _geglu, ("self",)),
    CallRecord(
        "npu_rotary_mul", reference.npu_rotary_mul, ELEMENTWISE, _rotary_mul, ("self", "r1", "r2")
    ),
    CallRecord("npu_mrope", reference.npu_mrope, ELEMENTWISE, _mrope),
    CallRecord(
        "npu_cross_entropy_loss",
        reference.npu_cross_entropy_loss,
        ELEMENTWISE,
        _cross_entropy_loss,
        ("input",),
    ),
]

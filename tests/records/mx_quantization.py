"""Quantisation to MX formats, and to four bits."""

from collections.abc import Iterator

import torch
from torch import float8_e4m3fn, float8_e5m2, float32

from records.narrow import FP4
from records.record import (
    ELEMENTWISE,
    EXACT,
    CallRecord,
    Sample,
    int32,
    integers,
    normal,
    positive,
    sample,
)
from records.references import mx_quantization as reference


def _every_value(dtype):
    """Each finite value of a 16-bit type, in rows of rising magnitude, so ties of every kind."""
    values = torch.arange(-(2**15), 2**15, 3).short().view(dtype)
    return values[values.isfinite()][: 160 * 128].view(160, 128)


def _mx() -> Iterator[Sample]:
    usual = sample("FP4", input=normal(3, 200) * 2.0 ** integers(-9, 9, 3, 200).bfloat16()).on(
        "950"
    )
    yield usual
    ties = (integers(-64, 64, 4, 64) / 8).bfloat16()
    for mode in ("rint", "round", "floor"):
        yield usual.but(f"FP4, {mode}", input=ties, round_mode=mode)
        for dtype in (float8_e4m3fn, float8_e5m2):
            yield usual.but(f"{dtype}, {mode}", dst_type=dtype, round_mode=mode)
    for dtype in (float8_e4m3fn, float8_e5m2):
        yield usual.but(f"{dtype}, rounded up", dst_type=dtype, scale_alg=1)
    yield usual.but("all sizes", input=_every_value(torch.bfloat16), dst_type=float8_e4m3fn)
    yield usual.but("all sizes of float16", input=_every_value(torch.float16))
    yield usual.but("along the rows", input=normal(2, 70, 6), axis=-2)
    yield usual.but("along the rows, FP8", input=normal(70, 5), axis=0, dst_type=float8_e5m2)
    yield usual.but("long blocks", block_size=64)
    yield usual.but("zeros", input=torch.zeros(2, 64).half())
    yield usual.but("empty", input=normal(0, 64))
    yield usual.but(
        "far apart", input=torch.tensor([[3e38, -1e-38]]).bfloat16(), round_mode="floor"
    )
    special = normal(2, 96)
    special[0, 3], special[1, 40] = torch.nan, -torch.inf
    yield usual.but("not finite", input=special)
    yield usual.but("not finite, FP8", input=special, dst_type=float8_e4m3fn)
    yield usual.limited("needs product 950").on("a2")
    yield usual.limited("float16 or bfloat16", input=normal(2, 64, dtype=float32))
    yield usual.limited("multiple of 32", block_size=16)
    yield usual.refused("multiple of 2", input=normal(2, 33))
    yield usual.refused("axis is 2", axis=2)
    yield usual.refused("block_size is 0", block_size=0)
    yield usual.refused("round_mode is 'ceil'", round_mode="ceil")
    yield usual.refused("for FP4, scale_alg is 1", scale_alg=1)
    yield usual.refused("not implemented", scale_alg=2, dst_type=float8_e5m2)
    yield usual.refused("dst_type is 297", dst_type=297)


def _after_a_norm(usual: Sample, name: str) -> Iterator[Sample]:
    yield usual
    yield usual.but("FP8", beta=normal(72, dtype=float32), dst_type=float8_e4m3fn, scale_alg=1)
    yield usual.but("rounded down", round_mode="floor", epsilon=0.5)
    yield usual.limited("needs product 950").on("a2")
    yield Sample("float16 or bfloat16", usual.in_type(float32).arguments, "limited", "950")
    yield usual.refused("gamma has shape (8,)", gamma=normal(8))
    yield usual.refused(f"{name} is int32", **{name: int32(1)})


def _norm() -> Iterator[Sample]:
    return _after_a_norm(sample("FP4", x=normal(2, 3, 72), gamma=normal(72)).on("950"), "x")


def _add_norm() -> Iterator[Sample]:
    usual = sample("FP4", x1=normal(5, 72), x2=normal(5, 72), gamma=normal(72)).on("950")
    yield from _after_a_norm(usual, "x1")
    yield usual.refused("x2 has shape (72,)", x2=normal(72))


def _dual_level() -> Iterator[Sample]:
    usual = sample("a layer", input=normal(3, 600) * positive(3, 1).bfloat16()).on("950")
    yield usual
    yield usual.but("rounded down", input=normal(2, 2, 70, dtype=torch.float16), round_mode="floor")
    yield usual.but("zeros", input=torch.zeros(4).half())
    yield usual.limited("needs product 950").on("a2")
    yield usual.limited("float16 or bfloat16", input=normal(2, 64, dtype=float32))
    yield usual.limited("1 to 7 dimensions", input=normal(*[1] * 7, 4))
    yield usual.limited("not be empty", input=normal(0, 4))
    yield usual.refused("multiple of 2", input=normal(3))
    yield usual.refused("smooth_scale is not implemented", smooth_scale=normal(600))


def _pack() -> Iterator[Sample]:
    usual = sample("int4", weight=integers(-8, 8, 5, 16))
    yield usual
    yield usual.but("only the low bits count", weight=integers(-999, 999, 2, 3, 8), inner_k_tiles=1)
    values = integers(-13, 14, 6, 16) / 2
    values[:, 7::8] = 1  # so that no packed element is a NaN
    yield usual.but("FP4", weight=values).on("950")
    yield usual.limited("needs product 950", weight=values)
    yield usual.limited("2 or 3 dimensions", weight=integers(-8, 8, 8))
    yield usual.limited("be contiguous", weight=integers(-8, 8, 8, 3).T)
    yield usual.limited("not be empty", weight=integers(-8, 8, 0, 8))
    yield usual.refused("multiple of 8", weight=integers(-8, 8, 2, 12))
    yield usual.refused("weight is bfloat16", weight=normal(2, 8))


def _kronecker() -> Iterator[Sample]:
    usual = sample(
        "a layer", x=normal(3, 5, 16), kronecker_p1=normal(5, 5), kronecker_p2=normal(16, 16)
    )
    yield usual
    yield usual.but("clipped", clip_ratio=0.8, dst_dtype=torch.int32)
    yield usual.but("zeros", x=torch.zeros(1, 5, 16).bfloat16())
    yield usual.but("no tokens", x=normal(0, 5, 16))
    yield usual.limited("float16 or bfloat16", x=normal(3, 5, 16, dtype=float32))
    yield usual.limited("share a type", kronecker_p1=normal(5, 5, dtype=torch.float16))
    yield usual.refused("clip_ratio is 0.0", clip_ratio=0.0)
    yield usual.refused("FP4, which is not implemented", dst_dtype=FP4)
    yield usual.refused("kronecker_p2 has shape (5, 5)", kronecker_p2=normal(5, 5))
    yield usual.refused("multiple of 8", x=normal(3, 5, 4), kronecker_p2=normal(4, 4))


RECORDS = [
    CallRecord("npu_dynamic_mx_quant", reference.npu_dynamic_mx_quant, EXACT, _mx),
    CallRecord(
        "npu_rms_norm_dynamic_mx_quant", reference.npu_rms_norm_dynamic_mx_quant, ELEMENTWISE, _norm
    ),
    CallRecord(
        "npu_add_rms_norm_dynamic_mx_quant",
        reference.npu_add_rms_norm_dynamic_mx_quant,
        ELEMENTWISE,
        _add_norm,
    ),
    CallRecord(
        "npu_dynamic_dual_level_mx_quant",
        reference.npu_dynamic_dual_level_mx_quant,
        ELEMENTWISE,
        _dual_level,
    ),
    CallRecord(
        "npu_convert_weight_to_int4pack", reference.npu_convert_weight_to_int4pack, EXACT, _pack
    ),
    CallRecord(
        "npu_kronecker_quant",
        reference.npu_kronecker_quant,
        ELEMENTWISE,
        _kronecker,
        only_checked="dst_dtype",
    ),
]

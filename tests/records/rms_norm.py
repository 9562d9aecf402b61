"""RMSNorm."""

from collections.abc import Iterator

import torch
from torch import bfloat16, float16, float32

from records.record import (
    ELEMENTWISE,
    NINE_DIMENSIONS,
    CallRecord,
    Sample,
    in_each_float,
    integers,
    normal,
    positive,
    sample,
)
from records.references import rms_norm as reference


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


def _rms_norm_backward() -> Iterator[Sample]:
    def shaped(rows: tuple[int, ...], row: tuple[int, ...]) -> Sample:
        tensors = {"dy": normal(*rows, *row), "self": normal(*rows, *row), "gamma": normal(*row)}
        return sample(f"{rows} of {row}", **tensors, rstd=positive(*rows, *[1] * len(row)))

    usual = shaped((2, 5), (24,))
    yield usual
    yield usual.in_type(float16).but("float16", rstd=usual.rstd)
    yield usual.in_type(float32)
    yield usual.but("a float32 gamma", gamma=normal(24, dtype=float32))
    yield shaped((2,), (5, 24))
    yield shaped((0,), (24,))
    yield usual.refused("rstd is bfloat16", rstd=usual.rstd.bfloat16())
    yield usual.refused("rstd has shape (2, 5)", rstd=positive(2, 5))
    yield usual.refused("dy has shape (5, 24)", dy=normal(5, 24))
    yield usual.refused("gamma has shape (5,)", gamma=normal(5))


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
    yield usual.limited("1 to 8 dimensions", self=normal(*NINE_DIMENSIONS), gamma=normal(4))
    yield usual.limited("share a type", gamma=normal(24, dtype=float32))
    yield usual.limited("not be empty", self=normal(0, 24))
    yield usual.limited("contiguous", self=normal(24, 3).T)
    yield usual.refused("gamma has shape (5,)", gamma=normal(5))
    yield usual.refused("epsilon is nan", epsilon=float("nan"))


def _add_rms_norm_quant() -> Iterator[Sample]:
    usual = sample(
        "as a fusion pass calls it",
        x1=normal(5, 32),
        x2=normal(5, 32),
        gamma=normal(32),
        scales1=positive(32, dtype=bfloat16) / 30,
        zero_points1=normal(32),
        epsilon=1e-5,
    )
    yield usual
    yield usual.but(
        "two outputs", beta=normal(32), scales2=usual.scales1 * 2, zero_points2=normal(32)
    )
    yield usual.in_type(float16).but(
        "float16", scales1=positive(32) / 30, zero_points1=integers(-9, 9, 32)
    )
    yield usual.in_type(float32).limited("x1 is float32")
    yield usual.limited("share a type", beta=normal(32, dtype=float32))
    yield usual.limited("axis must be -1", axis=1)
    yield usual.refused("scales1 has shape", scales1=normal(5))


def _add_rms_norm_dynamic_quant() -> Iterator[Sample]:
    usual = sample("a layer", x1=normal(2, 3, 16), x2=normal(2, 3, 16), gamma=normal(16))
    yield usual
    yield usual.but("as fused", beta=normal(16), epsilon=0.1, output_mask=[True, False]).in_type(
        float16
    )
    yield usual.but("both", smooth_scale1=normal(16), smooth_scale2=normal(16))
    yield usual.but("the second alone", smooth_scale2=normal(16), output_mask=[False, True])
    yield usual.in_type(float32).limited("float16 or bfloat16")
    yield usual.limited("2 to 8 dimensions", x1=normal(16), x2=normal(16))
    yield usual.limited("not be empty", x1=normal(0, 16), x2=normal(0, 16))
    yield usual.limited("share a type", gamma=positive(16))
    yield usual.limited("int8 or quint4x2", y_dtype=torch.float8_e4m3fn)
    yield usual.refused("output_mask is [False, False]", output_mask=[False, False])
    yield usual.refused("smooth_scale2 is given", smooth_scale2=normal(16))
    yield usual.refused("gamma has shape", gamma=normal(3, 16))


RECORDS = [
    CallRecord(
        "npu_rms_norm",
        reference.npu_rms_norm,
        ELEMENTWISE,
        _rms_norm,
        ("self", "gamma"),
        has_second_derivative=False,
    ),
    CallRecord(
        "npu_rms_norm_backward", reference.npu_rms_norm_backward, ELEMENTWISE, _rms_norm_backward
    ),
    CallRecord("npu_add_rms_norm", reference.npu_add_rms_norm, ELEMENTWISE, _add_rms_norm),
    CallRecord("npu_gemma_rms_norm", reference.npu_gemma_rms_norm, ELEMENTWISE, _gemma_rms_norm),
    CallRecord(
        "npu_add_rms_norm_quant", reference.npu_add_rms_norm_quant, ELEMENTWISE, _add_rms_norm_quant
    ),
    CallRecord(
        "npu_add_rms_norm_dynamic_quant",
        reference.npu_add_rms_norm_dynamic_quant,
        ELEMENTWISE,
        _add_rms_norm_dynamic_quant,
    ),
]

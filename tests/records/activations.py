"""Activations."""

from collections.abc import Iterator

from torch import float32

from records.record import (
    ELEMENTWISE,
    NINE_DIMENSIONS,
    CallRecord,
    Sample,
    in_each_float,
    int64,
    normal,
    sample,
)
from records.references import activations as reference


def _halving() -> Iterator[Sample]:
    usual = sample("a layer", self=3 * normal(2, 6, 20))
    yield from in_each_float(usual)
    yield usual.but("a middle dim", dim=1).in_type(float32)
    yield usual.but("no tokens", self=normal(0, 8))
    yield usual.limited("8 dimensions", self=normal(*NINE_DIMENSIONS))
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
    yield usual.limited("8 dimensions", self=normal(*NINE_DIMENSIONS))
    yield usual.refused("self is int64", self=int64(1))


def _swiglu_backward() -> Iterator[Sample]:
    usual = sample("a layer", grad_output=normal(2, 6, 10), self=3 * normal(2, 6, 20))
    yield from in_each_float(usual)
    yield usual.but("a middle dim", grad_output=normal(2, 3, 20), dim=1)
    yield usual.but("no tokens", grad_output=normal(0, 4), self=normal(0, 8))
    yield usual.refused("grad_output has shape (2, 6, 10)", dim=1)
    yield usual.refused("grad_output is float32", grad_output=usual.grad_output.float())
    yield usual.refused("must be even", self=normal(2, 5))


def _clipped_swiglu() -> Iterator[Sample]:
    usual = sample("a layer", x=6 * normal(2, 6, 20))
    yield from in_each_float(usual)
    yield usual.but("halves", interleaved=False, alpha=0.5, limit=2.0, bias=-0.25)
    yield usual.but("groups", group_index=int64(4, 0, 3))
    yield usual.but("a middle dim", dim=1, group_index=int64(1))
    yield usual.but("the first dim", dim=-3)
    yield usual.but("no tokens", x=normal(0, 8), group_index=int64(0))
    yield usual.refused_by_value("group_index covers 13 rows", group_index=int64(4, 9))
    yield usual.refused_by_value("group_index holds -1", group_index=int64(4, -1))
    yield usual.refused("group_index is int32", group_index=int64(4).int())
    yield usual.refused("x has shape (2, 5)", x=normal(2, 5))
    yield usual.refused("dim is 3", dim=3)
    yield usual.refused("limit is -1", limit=-1.0)


def _gelu() -> Iterator[Sample]:
    yield from _fast_gelu()
    usual = sample("tanh", self=2 * normal(4, 10, dtype=float32), approximate="tanh")
    yield usual
    yield usual.refused("approximate is 'erf'", approximate="erf")


def _scaled_masked_softmax() -> Iterator[Sample]:
    mask = normal(2, 1, 32, 64) > 0.5
    mask[0, 0, 3] = True
    usual = sample("a layer", x=2 * normal(2, 2, 32, 64), mask=mask, scale=0.5)
    yield from in_each_float(usual)
    yield usual.but("causal", fixed_triu_mask=True, scale=...)
    yield usual.limited("4 dimensions", x=normal(32, 64), mask=mask[0, 0])
    yield usual.limited("multiples of 32", x=normal(1, 1, 3, 64), mask=mask[1, 0, 0])
    yield usual.limited("to 4096", x=normal(1, 1, 32, 4128), mask=normal(4128) > 0)
    yield usual.refused("mask is bfloat16", mask=normal(32, 64))
    yield usual.refused("mask has shape (64, 32)", mask=mask[0, 0].T)
    yield usual.refused("x has 1 dimensions", x=normal(64))
    yield usual.refused("scale is 1j", scale=1j)


RECORDS = [
    CallRecord("npu_swiglu", reference.npu_swiglu, ELEMENTWISE, _halving, ("self",)),
    CallRecord("npu_fast_gelu", reference.npu_fast_gelu, ELEMENTWISE, _fast_gelu, ("self",)),
    CallRecord("npu_geglu", reference.npu_geglu, ELEMENTWISE, _geglu, ("self",)),
    CallRecord(
        "npu_swiglu_backward",
        reference.npu_swiglu_backward,
        ELEMENTWISE,
        _swiglu_backward,
        only_checked="dim",
    ),
    CallRecord("npu_clipped_swiglu", reference.npu_clipped_swiglu, ELEMENTWISE, _clipped_swiglu),
    CallRecord("npu_gelu", reference.npu_gelu, ELEMENTWISE, _gelu, ("self",)),
    CallRecord(
        "npu_scaled_masked_softmax",
        reference.npu_scaled_masked_softmax,
        ELEMENTWISE,
        _scaled_masked_softmax,
        ("x",),
    ),
]

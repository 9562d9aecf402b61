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


RECORDS = [
    CallRecord("npu_swiglu", reference.npu_swiglu, ELEMENTWISE, _halving, ("self",)),
    CallRecord("npu_fast_gelu", reference.npu_fast_gelu, ELEMENTWISE, _fast_gelu, ("self",)),
    CallRecord("npu_geglu", reference.npu_geglu, ELEMENTWISE, _geglu, ("self",)),
]

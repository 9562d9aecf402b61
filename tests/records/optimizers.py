"""Optimisers."""

from collections.abc import Iterator

from torch import bfloat16, float32

from records.record import (
    ELEMENTWISE,
    CallRecord,
    Sample,
    in_each_float,
    int32,
    normal,
    positive,
    sample,
)
from records.references import optimizers as reference


def _step(*shape: int) -> Sample:
    return sample(
        f"the third step, of shape {shape}",
        beta1_power=0.9**2,
        beta2_power=0.95**2,
        lr=0.1,
        weight_decay=0.2,
        beta1=0.9,
        beta2=0.95,
        epsilon=0.01,
        grad=normal(*shape),
        max_grad_norm=None,
        amsgrad=False,
        maximize=False,
        var=normal(*shape),
        m=normal(*shape),
        v=positive(*shape, dtype=bfloat16),
    )


def _apply_adam_w() -> Iterator[Sample]:
    usual = _step(5, 8)
    yield from in_each_float(usual)
    yield usual.in_type(float32).but("a narrow gradient", grad=usual.grad, maximize=True)
    yield usual.but("amsgrad", amsgrad=True, max_grad_norm=positive(5, 8, dtype=bfloat16))
    yield usual.but("no amsgrad", amsgrad=None, maximize=None, max_grad_norm=usual.v * 2)
    yield usual.but("the first step", beta1_power=1, beta2_power=1, weight_decay=0)
    yield from (_step(), _step(0, 3), _step(3, 50_000))
    yield usual.refused("max_grad_norm is None", amsgrad=True)
    yield usual.refused("beta2_power * beta2 is 1", beta2_power=1, beta2=1)
    yield usual.refused("m has shape (8,)", m=normal(8))
    yield usual.refused("grad is int32", grad=int32(1))
    yield usual.refused("lr is 1j", lr=1j)
    yield usual.refused("out is missing", var=..., m=..., v=...)


def _plain_step(*shape: int) -> Sample:
    only_adam_w = dict.fromkeys(["weight_decay", "max_grad_norm", "amsgrad", "maximize"], ...)
    label = f"the second step, of shape {shape}"
    return _step(*shape).but(label, **only_adam_w, use_locking=False, use_nesterov=False)


def _apply_adam() -> Iterator[Sample]:
    usual = _plain_step(5, 8)
    yield from in_each_float(usual)
    yield usual.in_type(float32).but("a narrow gradient", grad=usual.grad, use_nesterov=True)
    yield usual.but("locking", use_locking=True, use_nesterov=None)
    yield from (_plain_step(), _plain_step(0, 3), _plain_step(3, 50_000))
    yield usual.refused("beta1_power is 1", beta1_power=1)
    yield usual.refused("beta2_power is 2", beta2_power=2)
    yield usual.refused("v has shape (8,)", v=normal(8))
    yield usual.refused("grad is int32", grad=int32(1))
    yield usual.refused("out is missing", var=..., m=..., v=...)


RECORDS = [
    CallRecord("npu_apply_adam_w", reference.npu_apply_adam_w, ELEMENTWISE, _apply_adam_w),
    CallRecord("npu_apply_adam", reference.npu_apply_adam, ELEMENTWISE, _apply_adam),
]

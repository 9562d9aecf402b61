"""The loss."""

from collections.abc import Iterator

import torch
from torch import float32

from records.record import (
    ELEMENTWISE,
    CallRecord,
    Sample,
    in_each_float,
    int64,
    normal,
    positive,
    sample,
)
from records.references import loss as reference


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
    CallRecord(
        "npu_cross_entropy_loss",
        reference.npu_cross_entropy_loss,
        ELEMENTWISE,
        _cross_entropy_loss,
        ("input",),
    ),
]

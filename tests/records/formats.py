"""Storage formats."""

from collections.abc import Iterator

import torch

from records.record import (
    EXACT,
    CallRecord,
    Sample,
    codes,
    normal,
    sample,
)
from records.references import formats as reference


def _format_cast(model: str) -> Iterator[Sample]:
    """`model` names the argument that may give the format in place of a number."""
    usual = sample("a weight", self=normal(4, 6), acl_format=29)
    yield usual
    yield usual.but("a batch", self=normal(2, 3, 4), acl_format=0)
    yield usual.but("as another tensor", acl_format=..., **{model: codes(1, 1, 1, 1)})
    yield usual.refused("acl_format is 7", acl_format=7)


def _get_npu_format() -> Iterator[Sample]:
    yield sample("a weight", self=codes(4, 6))


def _empty_with_format() -> Iterator[Sample]:
    usual = sample("a weight", size=[0, 4], dtype=torch.bfloat16, device="cpu", acl_format=29)
    yield usual
    yield usual.but("all given", dtype=torch.int8, layout=torch.strided, pin_memory=False)
    yield usual.refused("size is [2, -1]", size=[2, -1])
    yield usual.refused("acl_format is 7", acl_format=7)
    yield usual.refused("layout is", layout=torch.sparse_coo)
    yield usual.refused("pin_memory is True", pin_memory=True)


def _confusion_transpose() -> Iterator[Sample]:
    usual = sample(
        "heads", self=normal(2, 3, 4), perm=[1, 2, 0], shape=[6, 4], transpose_first=True
    )
    yield usual
    yield usual.but("the reshape first", shape=[4, 2, 3], transpose_first=False)
    yield usual.but("either order fits", shape=[-1, 2, 3], perm=[-1, 0, 1])
    yield usual.but("nothing moves", perm=[0, 1, 2], shape=[2, 3, 4])
    yield usual.but("empty", self=normal(2, 0, 4), shape=[0, 8])
    yield usual.refused("perm is [1, 2, 0]", transpose_first=False)
    yield usual.refused("perm is [1, 1, 0]", perm=[1, 1, 0])
    yield usual.refused("shape is [5, -1]", shape=[5, -1])
    yield usual.refused("shape is [-1, -1, 24]", shape=[-1, -1, 24])


def _prefetch() -> Iterator[Sample]:
    usual = sample("a weight", self=normal(4, 6), dependency=normal(2), max_size=2**20)
    yield usual
    yield usual.but("a part", dependency=None, max_size=8, offset=16)
    yield usual.refused("max_size is 0", max_size=0)
    yield usual.refused("offset is -1", offset=-1)


RECORDS = [
    CallRecord(
        "npu_format_cast", reference.npu_format_cast, EXACT, lambda: _format_cast("dst"), ("self",)
    ),
    CallRecord("npu_format_cast_", reference.npu_format_cast, EXACT, lambda: _format_cast("src")),
    CallRecord("get_npu_format", reference.get_npu_format, EXACT, _get_npu_format),
    CallRecord(
        "empty_with_format",
        reference.empty_with_format,
        EXACT,
        _empty_with_format,
        only_checked="layout pin_memory",
    ),
    CallRecord(
        "npu_confusion_transpose",
        reference.npu_confusion_transpose,
        EXACT,
        _confusion_transpose,
        ("self",),
    ),
    CallRecord("npu_prefetch", reference.npu_prefetch, EXACT, _prefetch),
]

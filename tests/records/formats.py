"""Storage formats."""

from collections.abc import Iterator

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


RECORDS = [
    CallRecord(
        "npu_format_cast", reference.npu_format_cast, EXACT, lambda: _format_cast("dst"), ("self",)
    ),
    CallRecord("npu_format_cast_", reference.npu_format_cast, EXACT, lambda: _format_cast("src")),
    CallRecord("get_npu_format", reference.get_npu_format, EXACT, _get_npu_format),
]

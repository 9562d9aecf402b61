"""Sampling."""

from collections.abc import Iterator

import torch

from records.record import EXACT, CallRecord, Sample, in_each_float, int32, normal, sample
from records.references import sampling as reference


def _top_k_top_p() -> Iterator[Sample]:
    p, k = torch.tensor([0.9, 0.3, 1, 0]).bfloat16(), int32(12, 40, 1, 5)
    usual = sample("both", logits=normal(4, 40), p=p, k=k)
    yield from in_each_float(usual)
    yield usual.but("only k", p=...)
    yield usual.but("only p", k=...)
    yield usual.but("neither", p=..., k=...)
    yield usual.but("many ties", logits=usual.logits.round())
    yield usual.but(
        "some are barred", logits=usual.logits.masked_fill(usual.logits < 0, -torch.inf)
    )
    yield usual.but("a large k", logits=normal(1, 1100), p=..., k=int32(1050))
    yield usual.but("no rows", logits=normal(0, 40), p=normal(0), k=int32())
    yield usual.limited("share a type", p=p.float())
    yield usual.limited("k must be int32", k=k.long())
    yield usual.refused_by_value("k holds 0", k=int32(1, 0, 1, 1))
    yield usual.refused_by_value("k holds 41", k=int32(1, 41, 1, 1))
    yield usual.refused("p is int32", p=k, k=p)
    yield usual.refused("p has shape (4, 1)", p=p[:, None])
    yield usual.refused("k has shape (1,)", k=int32(3))
    yield usual.refused("logits has shape (40,)", logits=normal(40))


RECORDS = [CallRecord("npu_top_k_top_p", reference.npu_top_k_top_p, EXACT, _top_k_top_p)]

"""Linear attention."""

from collections.abc import Iterator

import torch
from torch import float16, float32

from records.record import SUMMED, CallRecord, Sample, int32, normal, positive, sample
from records.references import recurrent as reference


def _sequences(*lengths: int, key_heads: int = 2, heads: int = 4, width: int = 6) -> Sample:
    tokens = sum(lengths)
    return sample(
        f"lengths {lengths}",
        query=normal(tokens, key_heads, 8),
        key=torch.nn.functional.normalize(normal(tokens, key_heads, 8), dim=-1),
        value=normal(tokens, heads, width),
        beta=(positive(tokens, heads) - 0.5).bfloat16(),
        initial_state=normal(len(lengths), heads, width, 8),
        actual_seq_lengths=int32(*lengths),
        scale=0.35,
        g=-positive(tokens, heads) / 20,
    )


def _chunk_gated_delta_rule() -> Iterator[Sample]:
    usual, long = _sequences(5, 0, 1, 3), _sequences(130, 64, 65)
    yield usual
    yield long
    yield long.but("no decay", g=...)
    # A float32 state shows errors that bfloat16 would hide.
    exact = long.but("a float32 state", initial_state=long.initial_state.float()).on("950")
    yield exact
    yield exact.but("strong decay", g=long.g * 1000)
    for size in (-1e6, -torch.inf):
        forgetful = long.g.index_fill(0, torch.tensor([3, 135, 200]), size)
        yield exact.but(f"a g of {size} among small ones", g=forgetful)
    yield _sequences()
    yield long.in_type(float32).limited("beta must be bfloat16")
    yield usual.limited("initial_state must be bfloat16", initial_state=usual.initial_state.float())
    yield usual.limited("bfloat16 or float32", initial_state=usual.initial_state.to(float16)).on(
        "950"
    )
    yield usual.limited("g must be float32", g=usual.g.bfloat16())
    yield usual.limited("must be int32", actual_seq_lengths=usual.actual_seq_lengths.long())
    yield _sequences(2, heads=66).limited("at most 64 heads")
    yield _sequences(2, width=129).limited("at most 128 wide")
    for name in ("beta", "initial_state", "actual_seq_lengths", "scale"):
        yield usual.refused(f"{name} is missing", **{name: ...})
    yield usual.refused_by_value("covers 25 rows", actual_seq_lengths=int32(5, 5, 6, 9))
    yield usual.refused_by_value("covers 8 rows", actual_seq_lengths=int32(5, 0, 0, 3))
    yield usual.refused_by_value("holds -1", actual_seq_lengths=int32(5, -1, 2, 3))
    yield _sequences(2, heads=3).refused("value has 3 heads")
    yield usual.refused("initial_state has shape (4, 4, 8, 6)", initial_state=normal(4, 4, 8, 6))
    yield usual.refused("key has shape (9, 4, 8)", key=normal(9, 4, 8))
    yield usual.refused("g has shape (9, 2)", g=positive(9, 2))


RECORDS = [
    CallRecord(
        "npu_chunk_gated_delta_rule",
        reference.npu_chunk_gated_delta_rule,
        SUMMED,
        _chunk_gated_delta_rule,
    )
]

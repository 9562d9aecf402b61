"""Attention for training, and its gradient."""

import functools
import math
from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor, float32
from torch.utils._pytree import tree_map

from records.record import (
    SUMMED,
    CallRecord,
    Sample,
    for_reference,
    in_each_float,
    integers,
    normal,
    sample,
)
from records.references.attention import training as reference


@functools.cache
def compressed_mask() -> Tensor:
    return torch.ones(2048, 2048, dtype=torch.bool).triu(1)


def random_mask(*shape: int) -> Tensor:
    return integers(0, 3, *shape) == 0


def _heads(layout: str, query: tuple[int, ...], key: tuple[int, ...], heads: int) -> Sample:
    tensors = {"query": normal(*query), "key": normal(*key), "value": normal(*key)}
    return sample(layout, **tensors, head_num=heads, input_layout=layout)


def _attention() -> Iterator[Sample]:
    causal = {"atten_mask": compressed_mask(), "sparse_mode": 3, "scale": 0.35}
    usual = _heads("BSND", (2, 5, 4, 8), (2, 7, 2, 8), 4).but("causal BSND", **causal)
    yield from in_each_float(usual)
    usual = usual.in_type(float32)
    yield usual.but("mode 3 with no mask, and the default scale", atten_mask=..., scale=...)
    yield usual.but(
        "mode 2, and narrow values", sparse_mode=2, value=usual.value[..., :4], sync=True
    )
    yield usual.but("a window", sparse_mode=4, pre_tockens=2, next_tockens=1)
    yield usual.but("a window in the past", sparse_mode=4, pre_tockens=4, next_tockens=-3)
    yield usual.but("queries that see nothing", key=usual.key[:, :3], value=usual.value[:, :3])
    yield usual.but("no keys", key=usual.key[:, :0], value=usual.value[:, :0])
    yield usual.but("a bias and a sink", pse=normal(1, 4, 5, 7).float(), sink=normal(4).float())
    for rows in (5, 1):
        yield usual.but(f"a bias with {rows} rows", pse=normal(2, 4, rows, 7).float())
    for choice in (1, 2):
        yield usual.but(f"inner_precise {choice}", inner_precise=choice)
    for shape in [(5, 7), (1, 1, 5, 7), (2, 1, 5, 7), (2, 4, 5, 7)]:
        yield usual.but(f"a mask of {shape}", atten_mask=random_mask(*shape), sparse_mode=...)
    is_padding = torch.arange(7) >= torch.tensor([4, 7])[:, None]
    key, value = (
        tensor.masked_fill(is_padding[..., None, None], math.nan)
        for tensor in (usual.key, usual.value)
    )
    padding = is_padding[:, None, None].expand(2, 1, 5, 7).byte() * 3
    yield usual.but("NaN in the padding", key=key, value=value, atten_mask=padding, sparse_mode=1)
    for layout, query, key_shape in [
        ("BSH", (2, 5, 32), (2, 7, 16)),
        ("sbh", (5, 2, 32), (7, 2, 8)),
        ("BNSD", (2, 4, 5, 8), (2, 2, 7, 8)),
    ]:
        laid_out = _heads(layout, query, key_shape, 4).in_type(float32)
        for mode in range(5):
            mask = random_mask(2, 1, 5, 7) if mode < 2 else compressed_mask()
            window = {"pre_tockens": 2, "next_tockens": 1} if mode == 4 else {}
            yield laid_out.but(
                f"{layout} in mode {mode}", atten_mask=mask, sparse_mode=mode, scale=0.35, **window
            )
    long = (
        _heads("BNSD", (1, 2, 300, 4), (1, 1, 330, 4), 2)
        .but("several tiles", **causal)
        .in_type(float32)
    )
    yield long
    yield long.but("a window over several tiles", sparse_mode=4, pre_tockens=140, next_tockens=9)
    lengths = {"actual_seq_qlen": (3, 3, 4, 9, 0), "actual_seq_kvlen": (4, 6, 6, 11, 0)}
    packed = (
        _heads("TND", (9, 4, 8), (11, 2, 8), 4).but("TND", **causal, **lengths).in_type(float32)
    )
    yield packed
    yield packed.but("TND statistics", softmax_layout="TND")
    for mode in (0, 1):
        yield packed.but(f"TND in mode {mode}", atten_mask=random_mask(5, 5), sparse_mode=mode)
    yield packed.but("TND in mode 2", sparse_mode=2)
    yield packed.but("TND in mode 4", sparse_mode=4, pre_tockens=1, next_tockens=1)
    fewer = packed.but(
        "sequences that take no part",
        query=packed.query.index_fill(0, torch.arange(5, 9), math.nan),
        value=packed.value.index_fill(0, torch.arange(6, 11), math.nan),
        actual_seq_qlen=(2, 5, 0, 0),
        actual_seq_kvlen=(4, 6, 0, 0),
    )
    yield fewer
    yield fewer.but("the same, with TND statistics", softmax_layout="TND")
    yield fewer.but("the same, with a mask for all", atten_mask=random_mask(5, 5), sparse_mode=1)
    yield fewer.but("none takes part", actual_seq_qlen=(0, 0), actual_seq_kvlen=(0, 0))

    wide = _heads("BNSD", (1, 1, 2, 769), (1, 1, 2, 769), 1).but("wide heads", scale=0.03)
    for product in ("a2", "950"):
        yield usual.limited("share a type", value=usual.value.half()).on(product)
        yield wide.limited("at most 768").on(product)
    yield usual.limited("query and pse must share", pse=normal(1, 4, 5, 7))
    for shape in [(5, 7), (2, 1, 5, 7), (1, 4, 1, 7)]:
        yield usual.limited("pse must be (B, N", pse=normal(*shape).float())
    yield usual.limited("sink must be float32", sink=normal(4))
    yield usual.limited("no wider", value=normal(2, 7, 2, 9).float())
    yield _heads("BNSD", (1, 257, 1, 2), (1, 1, 2, 2), 257).limited("at most 256")
    many = {"actual_seq_qlen": [0] * 1024 + [9], "actual_seq_kvlen": [0] * 1024 + [11]}
    yield packed.limited("at most 1024", **many)
    yield usual.limited("a row for each", atten_mask=random_mask(2, 1, 1, 7), sparse_mode=0)
    yield usual.limited("bool or uint8", atten_mask=compressed_mask().to(torch.int8))
    yield usual.limited(
        "must hide all", atten_mask=random_mask(5, 7), sparse_mode=0, next_tockens=0
    )
    yield usual.refused(
        "atten_mask, in sparse_mode 3, has shape (5, 7)", atten_mask=random_mask(5, 7)
    )
    yield usual.refused(
        "atten_mask has shape (2, 1, 5, 1)", atten_mask=random_mask(2, 1, 5, 1), sparse_mode=0
    )
    yield usual.refused_by_value("not the compressed mask", atten_mask=~compressed_mask())
    yield usual.refused("head_num is 2", head_num=2)
    yield usual.refused(
        "multiple of the 3 key heads", key=normal(2, 7, 3, 8), value=normal(2, 7, 3, 8)
    )
    yield usual.refused("value has shape", value=usual.value[:, :6])
    yield usual.refused("input_layout is 'NBSD'", input_layout="NBSD")
    yield usual.refused("sparse_mode is 5, which is not implemented", sparse_mode=5)
    yield usual.refused("keep_prob is 0", keep_prob=0.0)
    yield usual.refused("softmax_layout is 'TND'", softmax_layout="TND")
    yield packed.refused("actual_seq_kvlen is missing", actual_seq_kvlen=...)
    yield packed.refused("falls from 4 to 3", actual_seq_qlen=(4, 3, 4, 9, 0))
    yield packed.refused(
        "covers 8 rows, but query has 9", actual_seq_qlen=(3, 8), actual_seq_kvlen=(4, 11)
    )
    yield fewer.refused("covers 10 rows, but query has 9", actual_seq_qlen=(2, 10, 0, 0))
    yield fewer.refused("covers 3 queries and 3 keys", atten_mask=random_mask(3, 3), sparse_mode=1)
    yield usual.refused("inner_precise is 3", inner_precise=3)
    yield packed.refused("equally long", actual_seq_qlen=(3, 9))


def gradient_call(
    forward: Sample, out: Tensor, largest: Tensor, total: Tensor, dy: Tensor
) -> Sample:
    """The call of npu_fusion_attention_grad that follows `forward` and its first three results."""
    call = forward.but(
        forward.label,
        scale=...,
        scale_value=forward.arguments.get("scale", ...),
        dy=dy,
        softmax_max=largest,
        softmax_sum=total,
        attention_in=out,
    )
    return replace(call, fate=forward.fate, product=forward.product)


def _with_results(forward: Sample, source: Sample) -> Sample:
    """The gradient call of `forward`, given what the reference makes of `source`."""
    results = reference.npu_fusion_attention(**tree_map(for_reference, source.arguments))
    out, largest, total = (
        torch.from_numpy(result.exact).to(getattr(torch, result.dtype)) for result in results[:3]
    )
    return gradient_call(forward, out, largest, total, normal(*out.shape, dtype=out.dtype))


def _attention_grad() -> Iterator[Sample]:
    forwards = list(_attention())
    yield from (
        _with_results(forward, forward)
        for forward in forwards
        if forward.fate in ("computed", "limited")
    )
    whole = forwards[0].in_type(float32).but("", atten_mask=...)
    block = whole.but("a block of a ring", key=whole.key[:, :3], value=whole.value[:, :3])
    block = _with_results(block, whole)
    lse = block.softmax_max + block.softmax_sum.log()
    yield block.but(block.label, softmax_max=lse, softmax_sum=torch.ones_like(lse))
    yield block.refused("softmax_max is missing", softmax_max=None)
    yield block.refused("softmax_sum has shape", softmax_sum=lse[..., :1])
    yield block.refused("dy has shape", dy=block.dy[:1])


_DROPOUT = {"keep_prob": 0.5, "seed": 1, "offset": 1}

RECORDS = [
    CallRecord(
        "npu_fusion_attention",
        reference.npu_fusion_attention,
        SUMMED,
        _attention,
        ("query", "key", "value", "pse", "sink"),
        only_checked="head_num input_layout",
        one_more_sample=_DROPOUT,
        has_second_derivative=False,
    ),
    CallRecord(
        "npu_fusion_attention_grad",
        reference.npu_fusion_attention_grad,
        SUMMED,
        _attention_grad,
        only_checked="head_num input_layout softmax_in",
        one_more_sample=_DROPOUT,
    ),
]

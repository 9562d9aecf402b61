import numpy as np
from acl.records.record import SUMMED, integers, normal, output, record, sample
from support import BF16, F16


def _attention(
    query,
    key,
    value,
    pseShiftOptional,
    attenMaskOptional,
    actualSeqLengthsOptional,
    actualSeqLengthsKvOptional,
    blockTableOptional,
    keyAntiquantScaleOptional,
    keyAntiquantOffsetOptional,
    valueAntiquantScaleOptional,
    valueAntiquantOffsetOptional,
    scaleValue,
    inputLayout,
):
    """For the layouts BSND and BNSD, and for full masks."""
    (k,), (v,) = key, value
    if keyAntiquantScaleOptional is not None:
        k = (k + keyAntiquantOffsetOptional) * keyAntiquantScaleOptional
        v = (v + valueAntiquantOffsetOptional) * valueAntiquantScaleOptional
    if blockTableOptional is not None:
        width = query.shape[-1]
        k, v = (
            x[blockTableOptional].reshape(len(query), -1, x.shape[-1] // width, width)
            for x in (k, v)
        )
    order = ["BNSD".index(letter) for letter in inputLayout]
    q, k, v = (x.transpose(order) for x in (query, k, v))
    k, v = (x.repeat(q.shape[1] // x.shape[1], 1) for x in (k, v))
    scores = scaleValue * q @ k.swapaxes(2, 3)
    if pseShiftOptional is not None:
        scores += pseShiftOptional
    if attenMaskOptional is not None:
        scores = np.where(attenMaskOptional, -np.inf, scores)
    for sequence, length in enumerate(actualSeqLengthsOptional or ()):
        scores[sequence, :, length:] = -np.inf
    for sequence, length in enumerate(actualSeqLengthsKvOptional or ()):
        scores[sequence, :, :, length:] = -np.inf
    total = np.exp(scores).sum(-1, keepdims=True)
    return (np.exp(scores) @ v / np.where(total, total, 1)).transpose(order), np.log(total)


def _halves(*shape):
    return normal(*shape, dtype=F16)


def _causal(queries, keys, seen):
    """As llama.cpp has it: the first query sees `seen` keys, and all heads share the values."""
    hidden = np.arange(keys) >= seen + np.arange(queries)[:, None]
    return np.broadcast_to(np.where(hidden, -np.inf, 0).astype(F16), (1, 4, queries, keys))


@record("aclnnFusedInferAttentionScoreV2", _attention, SUMMED)
def fused_infer_attention_score():
    usual = sample(
        "as llama.cpp calls it",
        query=_halves(2, 3, 4, 16),
        key=[_halves(2, 60, 2, 16)],
        value=[_halves(2, 60, 2, 16)],
        pseShiftOptional=_causal(3, 60, 7),
        numHeads=4,
        scaleValue=0.25,
        preTokens=65535,
        nextTokens=65535,
        inputLayout="BSND",
        numKeyValueHeads=2,
        **dict.fromkeys(["sparseMode", "innerPrecise", "blockSize", "antiquantMode"], 0),
        **dict.fromkeys(["keyAntiquantMode", "valueAntiquantMode"], 0),
        softmaxLseFlag=False,
        attentionOut=output(2, 3, 4, 16, dtype=F16),
    )
    yield usual
    yield usual.but("a row that is all -inf", pseShiftOptional=_causal(3, 60, 0))
    yield usual.but("a bias for each head", pseShiftOptional=_halves(2, 4, 3, 60))
    plain = usual.but("no bias", pseShiftOptional=None)
    yield plain
    yield usual.but(
        "BNSD in bfloat16",
        query=normal(2, 4, 3, 16, dtype=BF16),
        key=[normal(2, 2, 60, 16, dtype=BF16)],
        value=[normal(2, 2, 60, 16, dtype=BF16)],
        inputLayout="BNSD",
        attentionOut=output(2, 4, 3, 16, dtype=BF16),
    )
    yield usual.but("a mask too", attenMaskOptional=normal(3, 60) > 0)
    yield usual.but("lengths", actualSeqLengthsOptional=[3, 1], actualSeqLengthsKvOptional=[5, 60])
    yield usual.but("the log-sum-exp", softmaxLseFlag=True, softmaxLseOptional=output(2, 4, 3, 1))
    paged = plain.but(
        "a paged cache",
        key=[_halves(4, 16, 32)],
        value=[_halves(4, 16, 32)],
        blockTableOptional=np.int32([[2, 0], [3, 1]]),
        actualSeqLengthsKvOptional=[20, 32],
        blockSize=16,
    )
    yield paged
    yield usual.but(
        "int8 caches",
        key=[integers(2, 60, 2, 16, dtype="i1", bound=3)],
        value=[integers(2, 60, 2, 16, dtype="i1")],
        **{
            f"{cache}Antiquant{part}Optional": _halves(2, 16)
            for cache in ("key", "value")
            for part in ("Scale", "Offset")
        },
    )
    yield plain.but("no keys", key=[_halves(2, 0, 2, 16)], value=[_halves(2, 0, 2, 16)])
    yield usual.limited(
        "a2", "query must be float16", query=normal(2, 3, 4, 16), attentionOut=output(2, 3, 4, 16)
    )
    yield usual.refused("key lists 2 tensors", key=[_halves(1, 60, 2, 16)] * 2)
    yield usual.refused("value lists 0 tensors", value=[])
    yield usual.refused("pseShiftOptional has shape", pseShiftOptional=_halves(1, 4, 3, 59))
    yield paged.refused("pseShiftOptional is given", pseShiftOptional=_halves(1, 4, 3, 16))
    yield usual.refused("numHeads is 2", numHeads=2)
    yield usual.refused("inputLayout is", inputLayout="SBH")
    yield usual.refused("attentionOut is float32", attentionOut=output(2, 3, 4, 16))
    yield usual.refused("actualSharedPrefixLenOptional is given", actualSharedPrefixLenOptional=[1])
    for name in (
        *("deqScale1", "quantScale1", "deqScale2", "quantScale2", "quantOffset2", "antiquantScale"),
        *("antiquantOffset", "queryPaddingSize", "kvPaddingSize", "keySharedPrefix"),
        "valueSharedPrefix",
    ):
        yield usual.refused(f"{name}Optional is given", **{f"{name}Optional": normal(1)})
    for name in ("antiquantMode", "keyAntiquantMode", "valueAntiquantMode"):
        yield usual.refused(f"{name} is 1, which is not implemented", **{name: 1})

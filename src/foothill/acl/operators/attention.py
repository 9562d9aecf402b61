"""Attention."""

from typing import NamedTuple

from torch import Tensor

from foothill.acl.composite_phase import aclnn
from foothill.backends import cpu
from foothill.composite import rules
from foothill.composite.attention import inference_formula, inference_limits, kernel
from foothill.composite.attention.inference_rules import Inference
from foothill.composite.attention.int8_caches import Scales
from foothill.composite.attention.spelling import Spelling
from foothill.composite.attention.tiles import Window
from foothill.composite.declaration import Composite
from foothill.composite.rules import TensorMeta
from foothill.core.errors import AclError
from foothill.core.operator import Launch
from foothill.core.tensor import Shape, Spec


class _Unimplemented(NamedTuple):
    deq_scale1: Tensor | None
    quant_scale1: Tensor | None
    deq_scale2: Tensor | None
    quant_scale2: Tensor | None
    quant_offset2: Tensor | None
    antiquant_scale: Tensor | None
    antiquant_offset: Tensor | None
    query_padding_size: Tensor | None
    kv_padding_size: Tensor | None
    key_shared_prefix: Tensor | None
    value_shared_prefix: Tensor | None
    actual_shared_prefix_len: list[int] | None


class _Modes(NamedTuple):
    """Only mode 0, a scale for each channel, is implemented."""

    antiquant_mode: int
    key_antiquant_mode: int
    value_antiquant_mode: int


def _rule(
    a: Inference, scales: Scales, unimplemented: _Unimplemented, modes: _Modes
) -> tuple[TensorMeta, TensorMeta]:
    rules.absent("since that is not implemented", **unimplemented._asdict())
    for name, mode in modes._asdict().items():
        rules.choice(name, mode, (0,), unimplemented=range(1, 7))
    rules.floats(query=a.query)
    rules.between("block_size", a.block_size, 0)
    return inference_formula.rule(a, scales)


def _only_tensor(name: str, tensors: list[Tensor]) -> Tensor:
    if len(tensors) != 1:
        raise AclError(
            f"{name} lists {len(tensors)} tensors; it must list 1, since a tensor for each "
            "sequence is not implemented"
        )
    return tensors[0]


def _kernel(
    query: Spec,
    key: tuple[Spec],
    value: tuple[Spec],
    pseShiftOptional: Spec | None,
    attenMaskOptional: Spec | None,
    actualSeqLengthsOptional: Shape | None,
    actualSeqLengthsKvOptional: Shape | None,
    keyAntiquantScaleOptional: Spec | None,
    scaleValue: float,
    inputLayout: str,
    softmaxLseFlag: bool,
    attentionOut: Spec,
) -> Launch | None:
    """For whole sequences, with at most a bias. A block table would come with lengths."""
    has_lengths = (actualSeqLengthsOptional, actualSeqLengthsKvOptional) != (None, None)
    has_more = attenMaskOptional or keyAntiquantScaleOptional or softmaxLseFlag
    if has_lengths or has_more or inputLayout not in ("BSND", "BNSD"):
        return None
    out = attentionOut.with_ones_as((*query.shape[:-1], value[0].shape[-1]))
    given = {"query": query, "key": key[0], "value": value[0], "out": out}
    order = [inputLayout.index(letter) for letter in "BNSD"]
    specs = {name: spec.permuted(order) for name, spec in given.items()}
    if pseShiftOptional:
        specs["bias"] = pseShiftOptional.broadcast((query.shape[0], *pseShiftOptional.shape[1:]))
    sequences = [part.fields() for part in kernel.whole_batch(specs, Window())]
    return cpu.attention(list(map(specs.get, cpu.ATTENTION_OPERANDS)), None, sequences, scaleValue)


_IN_C = Spelling(
    renamed={},
    fixed={
        **dict.fromkeys(["query_rope", "key_rope", "learnable_sink", "dequant_scale_query"]),
        "query_quant_mode": 0,
    },
    converted={"key": _only_tensor, "value": _only_tensor},
)


@aclnn(
    "aclnnFusedInferAttentionScoreV2(const aclTensor* query, const aclTensorList* key, "
    "const aclTensorList* value, const aclTensor* pseShiftOptional, "
    "const aclTensor* attenMaskOptional, const aclIntArray* actualSeqLengthsOptional, "
    "const aclIntArray* actualSeqLengthsKvOptional, const aclTensor* deqScale1Optional, "
    "const aclTensor* quantScale1Optional, const aclTensor* deqScale2Optional, "
    "const aclTensor* quantScale2Optional, const aclTensor* quantOffset2Optional, "
    "const aclTensor* antiquantScaleOptional, const aclTensor* antiquantOffsetOptional, "
    "const aclTensor* blockTableOptional, const aclTensor* queryPaddingSizeOptional, "
    "const aclTensor* kvPaddingSizeOptional, const aclTensor* keyAntiquantScaleOptional, "
    "const aclTensor* keyAntiquantOffsetOptional, const aclTensor* valueAntiquantScaleOptional, "
    "const aclTensor* valueAntiquantOffsetOptional, const aclTensor* keySharedPrefixOptional, "
    "const aclTensor* valueSharedPrefixOptional, "
    "const aclIntArray* actualSharedPrefixLenOptional, int64_t numHeads, double scaleValue, "
    "int64_t preTokens, int64_t nextTokens, char* inputLayout, int64_t numKeyValueHeads, "
    "int64_t sparseMode, int64_t innerPrecise, int64_t blockSize, int64_t antiquantMode, "
    "bool softmaxLseFlag, int64_t keyAntiquantMode, int64_t valueAntiquantMode, "
    "aclTensor* attentionOut, aclTensor* softmaxLseOptional)",
    renames={"scaleValue": "scale"},
    kernel=_kernel,
)
@_IN_C.of(Composite(inference_formula.compute, rule=_rule), _IN_C.limits(inference_limits.LIMITS))
def fused_infer_attention_score() -> None:
    """out = softmax(mask(scale * query @ key.T + pse_shift)) @ value, as in
    npu_fused_infer_attention_score. key and value each list one tensor. A row that sees nothing, or
    whose pse_shift is all -inf, gives zeros. Shared prefixes, padding sizes and quantisation are
    not implemented, except for int8 caches with key_antiquant_scale and value_antiquant_scale.
    """

"""The calls that are inference_formula.py, each under its own names and limits."""

from foothill.composite.attention import inference_formula as formula
from foothill.composite.attention import inference_limits
from foothill.composite.attention.int8_caches import Scales
from foothill.composite.attention.spelling import Spelling

_FIRST = Spelling(
    renamed={},
    fixed={
        "learnable_sink": None,
        "dequant_scale_query": None,
        "query_quant_mode": 0,
    },
)
_FIRST_LIMITS = _FIRST.limits(inference_limits.LIMITS)


@_FIRST.of(formula.both_results, _FIRST_LIMITS)
def fused_infer_attention_score() -> None:
    """out = softmax(mask(scale * query @ key.T + pse_shift)) @ value.

    The overload `.out` takes `out=[attention_out, softmax_lse]`, and a `workspace`.

    Args:
        query: floats in `input_layout`: BSH, BSND, BNSD, TND or NTD. What is said of TND holds for
            NTD too.
        input_layout: it may name the result's layout after an underscore: BNSD_BSND, BSH_BNSD,
            BSND_BNSD, BSH_NBSD, BSND_NBSD, BNSD_NBSD, TND_NTD or NTD_TND.
        key, value: in query's layout, with `num_key_value_heads` heads; 0 means `num_heads`.
            With a block_table they are caches: (blocks, block_size, heads * D); or the NZ view
            (blocks, heads, D / c, block_size, c), where c elements fill 32 bytes; or, for BNSD and
            TND, (blocks, heads, block_size, D).
        block_table: integers, (B, blocks of a sequence). Unneeded entries may hold anything.
        actual_seq_lengths: each sequence's queries. Cumulative in TND. Elsewhere one entry may
            serve for all, and queries beyond a length give zeros. If Sq is 1, it has no effect.
        actual_seq_lengths_kv: likewise for keys, but cumulative only in TND with no block_table.
        atten_mask: True or non-zero hides a key. In sparse modes 0 and 1 it is (Sq, Skv),
            (1, Sq, Skv) or (B or 1, 1, Sq, Skv), or (B, Skv) if Sq is 1, and may be larger than
            the lengths. In modes 2 to 4 it is the compressed mask. Without it, all is visible.
        pse_shift: floats, (B or 1, N, Sq, Skv), that are added to the scores. Not in TND, and not
            with a block_table.
        sparse_mode: if Sq is 1 outside TND, it has an effect only with ropes.
        inner_precise: 0 to 3. A device chooses its precision by it; here that is always float32.
        scale: 1 by default, and not 1 / sqrt(D).
        query_rope, key_rope: laid out as query and key. Their product adds to query @ key.T.
        key_antiquant_scale, value_antiquant_scale: for an int8 key and value, which stand for
            (int8 + offset) * scale. They are floats, one for each key head and channel:
            (heads, 1, D), (heads, D) or (heads * D,).
        key_antiquant_offset, value_antiquant_offset: likewise, or None for 0.

    Returns:
        out: in the result's layout and query's type, with value's width.
        softmax_lse: float32, (T, N, 1) in TND and (B, N, Sq, 1) elsewhere. It is empty without
            `softmax_lse_flag`.

    Readings:
        A query that sees nothing gives zeros, and a log-sum-exp of -inf.
        pse_shift is added after the scale, as llama.cpp expects.
        Sources differ on softmax_lse's shape without the flag: (0,) or (1,).
        If Sq is 1 outside TND and there are no ropes, the compressed mask hides nothing.
        With ropes, mode 4 keeps to its window even if Sq is 1. The sources say that the mode then
            holds, but also that pre_tokens is ignored.
        In MLA, callers pass one tensor as key and value. Only their shapes are compared here.
        One source forbids softmax_lse with ropes and a D of 512, but callers ask for it.
        NBSD is (N, B, S, D), although one source puts B first.
        The sources give limits only for int8 caches that are NZ, and no scale's shape for TND.
            Other int8 keys compute alike, and TND takes a scale of any of the three shapes.

    Outside check:
        Tested, with real callers' code. That leaves out sparse modes 2 and 4, NTD, layouts with an
            underscore, and int8 caches.
    """


@_FIRST.of(formula.in_place, _FIRST_LIMITS)
def fused_infer_attention_score_out() -> None:
    """Without softmax_lse_flag, softmax_lse may be any tensor, and is left alone."""


@_FIRST.of(formula.workspace, _FIRST_LIMITS)
def fused_infer_attention_score_get_max_workspace() -> None:
    """Checks npu_fused_infer_attention_score's arguments, and returns one byte as a workspace.

    Outside check:
        Tested, with real callers' code.
    """


_SECOND = Spelling(
    renamed={
        "actual_seq_lengths": "actual_seq_qlen",
        "actual_seq_lengths_kv": "actual_seq_kvlen",
        "num_heads": "num_query_heads",
        "scale": "softmax_scale",
        "softmax_lse_flag": "return_softmax_lse",
        "key_antiquant_scale": "dequant_scale_key",
        "key_antiquant_offset": "dequant_offset_key",
        "value_antiquant_scale": "dequant_scale_value",
        "value_antiquant_offset": "dequant_offset_value",
    },
    fixed={},
)
_SECOND_LIMITS = _SECOND.limits(inference_limits.SECOND_VERSION_LIMITS)


@_SECOND.of(formula.both_results, _SECOND_LIMITS)
def fused_infer_attention_score_v2() -> None:
    """npu_fused_infer_attention_score under other names, with sinks and with int8 MLA.

    The overload `.out` takes `out=[attention_out, softmax_lse]`, and a `workspace`.

    Args:
        actual_seq_qlen, actual_seq_kvlen: its actual_seq_lengths and actual_seq_lengths_kv.
        num_query_heads, softmax_scale, return_softmax_lse: its num_heads, scale and
            softmax_lse_flag.
        dequant_scale_key, dequant_offset_key: its key_antiquant_scale and key_antiquant_offset.
            Likewise for value.
        learnable_sink: (N,), a score for each head that joins the softmax, unscaled, and has no
            value.
        dequant_scale_query: for an int8 query, which needs query_quant_mode 3, ropes, and an int8
            key and value. It has a number for each token and head, in query's order: (T, N),
            (B, S, N) and so on. dequant_scale_key and dequant_scale_value are then single numbers.

    Returns:
        out, softmax_lse: as from the first version. With an int8 query, out has query_rope's type.

    Readings:
        softmax_lse counts the sink.
        The sources allow a sink only in TND, and ignore sparse_mode if Sq is 1. But callers decode
            in BSND with a sink, mode 4 and the compressed mask, so that keeps to its window.
        No source gives the formula of int8 MLA. Here query, key and value are each multiplied by
            their scale, and the ropes by none.

    Outside check:
        Golden, for plain attention only.
    """


@_SECOND.of(formula.in_place, _SECOND_LIMITS)
def fused_infer_attention_score_v2_out() -> None:
    """Without return_softmax_lse, softmax_lse may be any tensor, and is left alone."""


@_SECOND.of(formula.workspace, _SECOND_LIMITS)
def fused_infer_attention_score_v2_get_max_workspace() -> None:
    """Checks npu_fused_infer_attention_score_v2's arguments, and returns one byte as a workspace.

    Outside check:
        Unchecked.
    """


_PROMPT = Spelling(
    renamed={"scale": "scale_value"},
    fixed={
        **dict.fromkeys(["block_table", "query_rope", "key_rope", "learnable_sink"]),
        **dict.fromkeys(Scales._fields),
        "query_quant_mode": 0,
        "inner_precise": 0,
        "block_size": 0,
        "softmax_lse_flag": False,
    },
)


@_PROMPT.of(formula.first_result, _PROMPT.limits(inference_limits.PROMPT_LIMITS))
def prompt_flash_attention() -> None:
    """The first result of npu_fused_infer_attention_score, for keys that are not paged.

    Args:
        scale_value: its `scale`.
        pse_shift: floats, (B or 1, N, Sq, Skv), that are added to the scores. Not in TND.
        next_tokens: 0 by default. Like pre_tokens, it has no effect without atten_mask.

    Readings:
        pse_shift is added after the scale, unlike npu_fusion_attention's pse. Callers pass the
            bias of scaled_dot_product_attention there.

    Outside check:
        Unchecked.
    """

"""What Atlas A2 needs of npu_fused_infer_attention_score, and of the calls that share it."""

import torch

from foothill.composite import limits
from foothill.composite.attention import layouts
from foothill.composite.attention.inference_rules import Inference, sequence_lengths
from foothill.composite.attention.int8_caches import Scales, channel_shapes
from foothill.composite.rules import HALVES


def _is_latent(a: Inference) -> bool:
    """Whether this is multi-head latent attention (MLA), for which a device has its own kernel."""
    return a.query_rope is not None and a.query_sizes().width == 512


def _ropes_fit(a: Inference) -> bool:
    if a.key_rope is None:
        return True
    return a.query_sizes().width in (128, 512) and a.key_sizes("key_rope", a.key_rope).width == 64


def _latent_heads_fit(a: Inference) -> bool:
    return not _is_latent(a) or (a.num_heads in (1, 2, 4, 8, 16, 32, 64, 128) and a.key_heads == 1)


def _latent_value_fits(a: Inference) -> bool:
    return not _is_latent(a) or a.value.shape == a.key.shape


def _latent_mode_fits(a: Inference) -> bool:
    return not _is_latent(a) or a.sparse_mode in (0, 3, 4)


def _precision_fits(a: Inference) -> bool:
    return not a.is_decoding or a.inner_precise in (0, 1)


def _block_size_fits(a: Inference) -> bool:
    if a.is_packed or _is_latent(a):
        step, most = 16, 1024
    else:
        step, most = 16 if a.is_decoding else 128, 512
    return a.block_table is None or (a.block_size % step == 0 and a.block_size <= most)


def _heads_fit(a: Inference) -> bool:
    width = max(a.query_sizes().width, a.key_sizes("value", a.value).width)
    return width <= 512 and (_is_latent(a) or a.num_heads <= min(256, 64 * a.key_heads))


def _mask_spans_the_table(a: Inference) -> bool:
    if a.block_table is None or a.atten_mask is None or a.has_compressed_mask or not a.is_decoding:
        return True
    return a.atten_mask.shape[-1] >= a.block_table.shape[1] * a.block_size


def _window_agrees(a: Inference) -> bool:
    if a.mode != 0 or a.atten_mask is None or a.is_decoding:
        return True
    queries, keys = (max(lengths, default=0) for lengths in sequence_lengths(a))
    mask = a.atten_mask[..., :queries, :keys]
    return layouts.hides_all_outside(mask, a.pre_tokens, a.next_tokens)


def _avoids_the_wrong_decode(a: Inference) -> bool:
    is_paged_decode = a.block_table is not None and a.is_decoding and a.sparse_mode == 0
    has_shared_mask = a.atten_mask is not None and a.atten_mask.shape[:-1] == (1, 1, 1)
    return not (
        is_paged_decode and has_shared_mask and max(sequence_lengths(a)[1], default=0) > 512
    )


def _types_agree(a: Inference) -> bool:
    tensors = a.query, a.key, a.value, a.query_rope, a.key_rope
    return len({x.dtype for x in tensors if x is not None and x.is_floating_point()}) == 1


def _sequences_are_few(a: Inference) -> bool:
    return not a.is_packed or a.sequence_count() <= 4096


def _has_int8_nz_caches(a: Inference) -> bool:
    """Beside a float query. Nothing is known of the limits on other int8 caches."""
    is_nz = a.key_layout(a.key) == layouts.NZ
    return is_nz and a.key.dtype == torch.int8 and a.query.is_floating_point()


def _int8_sizes_fit(a: Inference) -> bool:
    if not _has_int8_nz_caches(a):
        return True
    q = a.query_sizes()
    return q.width == 128 and (a.is_packed or q.length <= 16) and a.block_size in (128, 512)


def _int8_types_fit(a: Inference, scales: Scales) -> bool:
    given = [x for x in (a.query, *scales.of_caches().values()) if x is not None]
    return not _has_int8_nz_caches(a) or all(x.dtype == torch.bfloat16 for x in given)


def _int8_scales_suit_the_layout(a: Inference, scales: Scales) -> bool:
    if a.is_packed or not _has_int8_nz_caches(a):
        return True
    rank = len(channel_shapes(1, 1)[a.layout])
    return all(x is None or x.ndim == rank for x in scales.of_caches().values())


def _int8_query_fits(a: Inference, scales: Scales) -> bool:
    if a.query.is_floating_point():
        return True
    given = scales.dequant_scale_query, *scales.of_caches().values()
    has_bfloat16_ropes = a.query_rope is not None and a.query_rope.dtype == torch.bfloat16
    has_float32_scales = all(x is None or x.dtype == torch.float32 for x in given)
    return _is_latent(a) and has_bfloat16_ropes and has_float32_scales


def _sink_fits(a: Inference) -> bool:
    return a.learnable_sink is None or a.key_sizes("value", a.value).width <= 128


_WITH_INT8 = "with int8 NZ caches and a float query"
_FEW_SEQUENCES = limits.needs(
    "in TND and NTD, actual_seq_lengths must have at most 4096 entries", _sequences_are_few
)
_WINDOW_AGREES = limits.needs(
    "in sparse_mode 0, atten_mask must hide all that lies outside pre_tokens and next_tokens",
    _window_agrees,
    reads_values=True,
    only_with="atten_mask",
)
_IN_MLA = "in MLA (ropes, and a query with heads of 512)"

LIMITS = [
    limits.needs(
        "a float query must be float16 or bfloat16",
        lambda query: query.dtype in HALVES or not query.is_floating_point(),
    ),
    limits.needs(
        "query, key, value, query_rope and key_rope must share a type, those in int8 aside",
        _types_agree,
    ),
    limits.types("block_table", torch.int32),
    limits.needs(
        "with query_rope and key_rope, their heads must be 64 wide, and those of query 128 or 512",
        _ropes_fit,
    ),
    limits.needs(
        f"{_IN_MLA}, num_heads must be a power of two up to 128, and num_key_value_heads 1",
        _latent_heads_fit,
    ),
    limits.needs(f"{_IN_MLA}, value must have the shape of key", _latent_value_fits),
    limits.needs(f"{_IN_MLA}, sparse_mode must be 0, 3 or 4", _latent_mode_fits),
    limits.needs(
        "a head of query or value must be at most 512 wide and, outside MLA, num_heads at most "
        "256, and at most 64 times num_key_value_heads",
        _heads_fit,
    ),
    limits.needs("if Sq is 1 outside TND, inner_precise must be 0 or 1", _precision_fits),
    _FEW_SEQUENCES,
    limits.needs(
        "a cache's block_size must be a multiple of 16 up to 1024 in MLA and for input_layout TND; "
        "otherwise at most 512, and a multiple of 128, or of 16 if Sq is 1",
        _block_size_fits,
    ),
    limits.needs(
        "in paged decoding, a full atten_mask must be as wide as block_table times block_size",
        _mask_spans_the_table,
    ),
    _WINDOW_AGREES,
    limits.needs(
        "paged decoding in sparse_mode 0 must not have an atten_mask of shape (1, 1, 1, S) with "
        "actual_seq_lengths_kv above 512, since it gives wrong results",
        _avoids_the_wrong_decode,
        "vllm-ascend#15503",
    ),
    limits.needs(
        f"{_WITH_INT8}, its heads must be 128 wide, Sq at most 16, and block_size 128 or 512",
        _int8_sizes_fit,
    ),
    limits.needs(
        f"{_WITH_INT8}, the query, key_antiquant_scale, value_antiquant_scale and their offsets "
        "must be bfloat16",
        _int8_types_fit,
    ),
    limits.needs(
        f"{_WITH_INT8}, key_antiquant_scale, value_antiquant_scale and their offsets must be "
        "(heads, 1, D) for input_layout BNSD, (heads, D) for BSND, and (heads * D,) for BSH",
        _int8_scales_suit_the_layout,
    ),
]

SECOND_VERSION_LIMITS = [
    *LIMITS,
    limits.types("learnable_sink", torch.bfloat16),
    limits.needs("with learnable_sink, a head of value must be at most 128 wide", _sink_fits),
    limits.needs(
        "an int8 query needs heads of 512, a bfloat16 query_rope, and float32 for "
        "dequant_scale_query, key_antiquant_scale and value_antiquant_scale",
        _int8_query_fits,
    ),
]

PROMPT_LIMITS = [
    limits.needs("this call needs a product other than 950", lambda: False).on("950"),
    limits.types("query", *HALVES),
    limits.one_type("query key value"),
    limits.needs(
        "a head of query or value must be at most 512 wide, and num_heads at most 256, and at most "
        "64 times num_key_value_heads",
        _heads_fit,
    ),
    _FEW_SEQUENCES,
    _WINDOW_AGREES,
]

"""What Atlas A2 needs of npu_fused_infer_attention_score."""

import torch

from foothill.composite import limits
from foothill.composite.attention import layouts
from foothill.composite.attention.inference_rules import Inference, sequence_lengths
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


_IN_MLA = "in MLA (ropes, and a query with heads of 512)"

LIMITS = [
    limits.types("query", *HALVES),
    limits.one_type("query key value query_rope key_rope"),
    limits.types("block_table", torch.int32),
    limits.needs(
        "with query_rope and key_rope, their heads must be 64 wide, and those of query 128 or 512",
        _ropes_fit,
    ),
    limits.needs(
        f"{_IN_MLA}, num_heads must be a power of two up to 128, and num_key_value_heads 1",
        _latent_heads_fit,
    ),
    limits.needs(f"{_IN_MLA}, sparse_mode must be 0, 3 or 4", _latent_mode_fits),
    limits.needs(
        "a head of query or value must be at most 512 wide and, outside MLA, num_heads at most "
        "256, and at most 64 times num_key_value_heads",
        _heads_fit,
    ),
    limits.needs("if Sq is 1 outside TND, inner_precise must be 0 or 1", _precision_fits),
    limits.needs(
        "in TND, actual_seq_lengths must have at most 4096 entries",
        lambda input_layout, actual_seq_lengths: (
            input_layout != "TND" or len(actual_seq_lengths) <= 4096
        ),
    ),
    limits.needs(
        "a cache's block_size must be a multiple of 16 up to 1024 in MLA and for input_layout TND; "
        "otherwise at most 512, and a multiple of 128, or of 16 if Sq is 1",
        _block_size_fits,
    ),
    limits.needs(
        "in paged decoding, a full atten_mask must be as wide as block_table times block_size",
        _mask_spans_the_table,
    ),
    limits.needs(
        "in sparse_mode 0, atten_mask must hide all that lies outside pre_tokens and next_tokens",
        _window_agrees,
        reads_values=True,
    ),
    limits.needs(
        "paged decoding in sparse_mode 0 must not have an atten_mask of shape (1, 1, 1, S) with "
        "actual_seq_lengths_kv above 512, since it gives wrong results",
        _avoids_the_wrong_decode,
        "vllm-ascend#15503",
    ),
]

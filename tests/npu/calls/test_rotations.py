"""Rotations and the latent caches, with results that are worked out by hand."""

from types import SimpleNamespace

import pytest
import torch
from support import refused

from foothill.npu.calls.table import FUNCTIONS

npu = SimpleNamespace(**FUNCTIONS)


def counting(width):
    return torch.arange(1.0, width + 1).view(1, 1, 1, width)


def right_angle(width):
    """Its cosines and its sines."""
    return torch.zeros(1, 1, 1, width), torch.ones(1, 1, 1, width)


def test_pairs_go_in_interleaved_and_come_out_in_halves():
    zeros, ones = right_angle(4)
    assert npu.npu_interleave_rope(counting(4), ones, zeros).flatten().tolist() == [1, 3, 2, 4]
    assert npu.npu_interleave_rope(counting(4), zeros, ones).flatten().tolist() == [-2, -4, 1, 3]


@pytest.mark.parametrize(
    ("mode", "width", "expected"),
    [
        ("half", 8, [-5, -6, -7, -8, 1, 2, 3, 4]),
        ("interleave", 8, [-2, 1, -4, 3, -6, 5, -8, 7]),
        ("quarter", 8, [-3, -4, 1, 2, -7, -8, 5, 6]),
        ("half", 4, [-3, -4, 1, 2, 5, 6, 7, 8]),
    ],
)
def test_which_elements_pair(mode, width, expected):
    query, key = counting(8), counting(8)
    npu.npu_apply_rotary_pos_emb(query, key, *right_angle(width), rotary_mode=mode)
    assert query.flatten().tolist() == key.flatten().tolist() == expected


@pytest.mark.parametrize(("is_neox", "expected"), [(True, [-3, -4, 1, 2]), (False, [-2, 1, -4, 3])])
def test_neox_style_pairs_the_halves(is_neox, expected):
    query, key = counting(4)[0, 0], counting(4)[0, 0]
    cache = torch.tensor([[1.0, 1, 0, 0], [0, 0, 1, 1]])
    assert npu._npu_rotary_embedding(torch.tensor([1]), query, key, 4, cache, is_neox) is None
    assert query.tolist() == key.tolist() == [expected]


def test_tensors_that_overlap_are_refused_before_either_is_written():
    query, key, (cos, sin) = counting(4), counting(4), right_angle(4)
    with refused("query overlaps key"):
        npu.npu_apply_rotary_pos_emb(query, query, cos, sin)
    with refused("key overlaps sin"):
        npu.npu_apply_rotary_pos_emb(query, key, cos, key)
    with refused("query overlaps key"):
        npu._npu_rotary_embedding(torch.tensor([0]), query[0, 0], query[0, 0], 4, sin[0, 0], True)
    cache = query.view(1, 2, 1, 2)
    with refused("k_cache overlaps ckv_cache"):
        npu.npu_kv_rmsnorm_rope_cache(
            key, torch.ones(2), *right_angle(2), torch.tensor([0]), cache, cache, cache_mode="PA"
        )
    assert query.flatten().tolist() == key.flatten().tolist() == [1, 2, 3, 4]


def test_a_scale_multiplies_and_the_rope_cache_comes_first():
    kv, gamma = torch.tensor([[[[3.0, -3, 5, 7]]]]), torch.tensor([1.0, 2])
    caches = torch.zeros(2, 1, 2, 1, 2, dtype=torch.int8)
    k_cache, ckv_cache, k, c = npu.npu_kv_rmsnorm_rope_cache(
        *(kv, gamma, *right_angle(2), torch.tensor([1]), *caches),
        **{"k_rope_scale": torch.tensor([0.5, 100]), "c_kv_scale": torch.tensor([8.0, 8])},
        **{"epsilon": 7.0, "cache_mode": "PA", "is_output_kv": True},
    )
    assert (k.flatten().tolist(), c.flatten().tolist()) == ([-7, 5], [0.75, -1.5])
    assert k_cache.flatten().tolist() == [0, 0, -4, 127]
    assert ckv_cache.flatten().tolist() == [0, 0, 6, -12]


def test_an_nz_block_holds_its_tokens_32_bytes_at_a_time():
    k_cache, ckv_cache = torch.zeros(2, 1, 2, 1, 16)
    operands = torch.ones(1, 1, 1, 32), counting(16).flatten(), *right_angle(16), torch.tensor([1])
    npu.npu_kv_rmsnorm_rope_cache(*operands, k_cache, ckv_cache, epsilon=0, cache_mode="PA_NZ")
    assert ckv_cache.flatten().tolist() == [*[0] * 8, *range(1, 9), *[0] * 8, *range(9, 17)]

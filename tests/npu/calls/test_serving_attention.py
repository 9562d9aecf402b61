"""Results worked out by hand for the attention calls of serving, and where those calls live."""

import math
import sys
from unittest import mock

import pytest
import torch
from records.record import int32
from support import refused
from torch.testing import assert_close

import foothill
from foothill.composite.attention import indexer, sparse, tiles
from foothill.npu.calls.table import FUNCTIONS

infer = FUNCTIONS["npu_fused_infer_attention_score_v2"]
index = FUNCTIONS["npu_lightning_indexer"]
attend_sparsely = FUNCTIONS["npu_sparse_flash_attention"]
gather = FUNCTIONS["npu_gather_pa_kv_cache"]
ring = FUNCTIONS["npu_ring_mla"]


def column(*values):
    """(T, 1, 1): one head, of width 1."""
    return torch.tensor(values, dtype=torch.float32).view(-1, 1, 1)


def test_nbsd_puts_the_heads_first():
    """With one key, the output is its value: 10 * sequence + head."""
    value = torch.tensor([[0.0, 1, 2], [10, 11, 12]]).view(2, 3, 1, 1)
    out, _ = infer(value, value, value, num_query_heads=3, input_layout="BNSD_NBSD")
    assert out[..., 0, 0].tolist() == [[0, 10], [1, 11], [2, 12]]


def test_a_sink_is_not_scaled_and_counts_in_the_lse():
    """The key's weight is exp(0) = 1 and the sink's is 3."""
    options = {"softmax_scale": 5.0, "return_softmax_lse": True}
    sink = torch.tensor([math.log(3)])
    out, lse = infer(column(0), column(1), column(8), learnable_sink=sink, **options)
    assert (out.item(), lse.item()) == pytest.approx((2, math.log(4)))


def test_an_int8_offset_is_added_before_the_scale():
    """The key is (2 + 1) * 2 = 6, and the value (5 - 1) * 3 = 12."""
    terms = {"scale_key": 2.0, "offset_key": 1.0, "scale_value": 3.0, "offset_value": -1.0}
    options = {f"dequant_{name}": torch.tensor([term]) for name, term in terms.items()}
    out, lse = infer(
        column(1), column(2).char(), column(5).char(), **options, return_softmax_lse=True
    )
    assert (out.item(), lse.item()) == (12, 6)


def test_int8_mla_does_not_scale_the_ropes():
    """The score is 0.5 * (2 * 3 * 10 * 100 + 4 * 1)."""
    out, lse = infer(
        *[column(number).char() for number in (2, 3, 5)],
        query_rope=column(4),
        key_rope=column(1),
        dequant_scale_query=column(10),
        dequant_scale_key=torch.tensor([100.0]),
        dequant_scale_value=torch.tensor([7.0]),
        query_quant_mode=3,
        softmax_scale=0.5,
        return_softmax_lse=True,
    )
    assert (out.item(), lse.item()) == (35, 3002)


def test_the_prompt_call_adds_its_bias_after_the_scale():
    """The weights are 1 and 3."""
    bias, value = torch.tensor([[[[0, math.log(3)]]]]), torch.tensor([[[0.0], [4.0]]])
    attend = FUNCTIONS["npu_prompt_flash_attention"]
    assert attend(column(0), value, value, pse_shift=bias, scale_value=2.0).item() == pytest.approx(
        3
    )


def test_the_indexer_weighs_each_head_after_the_relu():
    """The heads are 1 and -1, with weights 1 and -2. So keys 1, -3, 2 score 1, -6, 2."""
    query = torch.tensor([1.0, -1]).expand(1, 2, 2)[..., None]
    weights = torch.tensor([1.0, -2]).expand(1, 2, 2)
    found, scores = index(query, column(1, -3, 2)[None], weights, sparse_count=3, return_value=True)
    assert found.view(2, 3).tolist() == [[0, 1, -1], [2, 0, 1]]
    assert scores.view(2, 3).tolist() == [[1, -6, -math.inf], [2, 1, -6]]


def test_a_list_of_keys_ends_at_its_first_minus_one():
    """Keys score alike. Entry 2 is key 4 alone, since the sequence ends there."""
    value, entries = column(1, 2, 4, 8, 18)[None], int32(2, 0, -1, 1).view(1, 1, 1, 4)
    options = {"sparse_block_size": 2, "attention_mode": 2}
    out, _, _ = attend_sparsely(column(0)[None], value, value, entries, 1.0, **options)
    assert out.item() == (18 + 1 + 2) / 3


def test_sparse_attention_over_all_chosen_keys_is_causal_attention(monkeypatch):
    """Both calls take their queries a few at a time here, and attention must use the kernel."""
    monkeypatch.setattr(indexer, "_TILE_QUERIES", 4)
    monkeypatch.setattr(indexer, "_TILE_KEYS", 7)
    monkeypatch.setattr(sparse, "_MOST_IN_PLACE", 100)
    monkeypatch.delattr(tiles, "attend")
    query, cache, table = torch.randn(2, 11, 4, 8), torch.randn(6, 16, 1, 8), int32([4, 1], [0, 5])
    lengths, shared = int32(30, 17), {"block_table": table}
    chosen, _ = index(
        query,
        cache,
        query[..., 0],
        actual_seq_lengths_key=lengths,
        layout_key="PA_BSND",
        sparse_count=32,
        **shared,
    )
    out, _, _ = attend_sparsely(
        query,
        cache,
        cache,
        chosen,
        0.3,
        actual_seq_lengths_kv=lengths,
        layout_kv="PA_BSND",
        attention_mode=2,
        **shared,
    )
    for sequence, length in enumerate(lengths.tolist()):
        keys = cache[table[sequence]].view(-1, 8)[:length]
        is_later = torch.ones(11, 1, length, dtype=torch.bool)
        is_later[:, 0] = is_later[:, 0].triu(length - 10)
        scores = (0.3 * query[sequence] @ keys.T).masked_fill(is_later, -math.inf)
        assert_close(out[sequence], scores.softmax(-1) @ keys)


def test_a_gather_drops_the_remainder_of_its_offset():
    cache, key, value = torch.arange(8.0).view(4, 2, 1, 1), column(9, 9, 9, 9), column(9, 9, 9, 9)
    gather(cache, -cache, int32([0, 3, 1]), int32(3), key, value, seq_offset=int32(3))
    assert (key.flatten().tolist(), value.flatten().tolist()) == ([6, 7, 2, 9], [-6, -7, -2, 9])


@pytest.mark.parametrize("shape", [(5, 2, 16), (5, 32)])
def test_a_gather_from_nz_caches_undoes_a_scatter(shape):
    def as_nz(cache):
        return FUNCTIONS["npu_format_cast"](cache, 29)

    tokens, caches = torch.randn(2, 5, 2, 16).half(), torch.zeros(2, 3, 2, 4, 16).half()
    FUNCTIONS["npu_scatter_pa_kv_cache"](*tokens, *caches, int32(8, 9, 10, 11, 0))
    found, where = torch.zeros(2, *shape).half(), (int32([2, 0]), int32(5))
    gather(*map(as_nz, caches), *where, *found)
    assert torch.equal(found.flatten(), tokens.flatten())
    with refused("only one of key_cache and value_cache"):
        gather(as_nz(caches[0]), caches[1], *where, *found)


def test_an_update_of_type_0_returns_none_for_the_lse():
    lses, outs = torch.tensor([[1.0], [3.0]]).log(), torch.tensor([[[8.0]], [[4.0]]])
    out, lse = FUNCTIONS["npu_attention_update"](list(lses), list(outs), 0)
    assert (out.item(), lse) == (pytest.approx(5), None)


def test_a_ring_is_causal_from_the_start_and_merges_in_place():
    def over(*values, **options):
        query, key = column(0, 0), column(*values)
        lengths = int32([2], [len(values)])
        return ring(query, query, key, key, key, torch.ones(512, 512), lengths, 1, 1, **options)

    out, lse = over(2, 4, 99, mask_type="mask_type_triu")
    assert out.flatten().tolist() == [2, 3]
    over(6, pre_out=out, prev_lse=lse, output=out, softmax_lse=lse, calc_type="calc_type_default")
    assert_close((out, lse.exp()), (column(4, 4), torch.tensor([[2.0, 3.0]])))


def test_the_stand_in_has_the_ring_only_in_atb(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch_npu", None)
    module = foothill.torch.install_npu()
    assert module.atb.npu_ring_mla is ring
    with pytest.raises(AttributeError, match=r"it is torch_npu\.atb\.npu_ring_mla"):
        _ = module.npu_ring_mla


def test_a_mock_of_atb_computes_until_it_is_configured(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch_npu", mock.MagicMock())
    call, x = foothill.torch.install_npu().atb.npu_ring_mla, column(3)
    assert call(x, x, x, x, x, x, int32(1), 1, 1)[0].item() == 3
    call.return_value = "the suite's"
    assert call() == "the suite's"

"""What only the device has of the attention calls: updates in graphs, and torch_npu.atb."""

import pytest
import torch
import torch_npu
from torch_npu.atb import npu_ring_mla


@pytest.mark.parametrize("writes", [False, True])
def test_an_update_changes_the_lengths_of_mla_decoding(writes):
    """Keys score alike, and key j holds j. So n keys give (n - 1) / 2."""
    cache = torch.arange(16.0).view(1, 1, 16, 1).repeat(1, 1, 1, 512).half().npu()
    query = torch.zeros(1, 2, 1, 512).half().npu()
    options = {
        "query_rope": query[..., :64],
        "key_rope": cache[..., :64],
        "block_table": torch.zeros(1, 1).int().npu(),
        "block_size": 16,
        "num_query_heads": 2,
        "num_key_value_heads": 1,
        "input_layout": "BNSD_NBSD",
        "actual_seq_kvlen": [1],
    }
    call = torch_npu.npu_fused_infer_attention_score_v2
    if writes:
        get_workspace = torch_npu._npu_fused_infer_attention_score_v2_get_max_workspace
        options["workspace"] = get_workspace(query, cache, cache, **options)
        call, options["out"] = call.out, [query.new_empty(2, 1, 1, 512), query.new_empty(1)]
    with torch.npu.graph(graph := torch.npu.NPUGraph(), auto_dispatch_capture=True):
        out, _ = call(query, cache, cache, **options)
    for lengths, mean in [([9], 4), (torch.tensor([4]), 1.5)]:
        graph.replay()
        graph.update([{"actual_seq_kvlen": lengths}])
        assert out.cpu().unique().tolist() == [mean]


def test_the_ring_lives_in_the_module_atb():
    assert torch_npu.atb.npu_ring_mla is npu_ring_mla
    assert npu_ring_mla.out == torch.ops.atb.npu_ring_mla.out
    assert "npu_ring_mla" in dir(torch_npu.atb)
    assert not hasattr(torch_npu, "npu_ring_mla")
    assert not hasattr(torch_npu.atb, "npu_swiglu")


def test_a_replayed_gather_still_knows_the_format():
    """Place 1 of an NZ block of 2 tokens is its second and fourth piece."""
    pieces = torch.arange(4.0).view(1, 2, 2, 1).repeat(1, 1, 1, 16).half().npu()
    cache = torch_npu.npu_format_cast(pieces, 29)
    key, value = pieces.new_zeros(2, 2, 16), pieces.new_zeros(2, 2, 16)
    table, lengths = torch.tensor([[0]]).int().npu(), torch.tensor([2]).int().npu()
    with torch.npu.graph(graph := torch.npu.NPUGraph()):
        torch_npu.npu_gather_pa_kv_cache(cache, cache, table, lengths, key, value)
    graph.replay()
    assert key[..., 0].tolist() == [[0, 2], [1, 3]]

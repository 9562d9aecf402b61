"""What the records cannot show of attention: dropout, memory, and how arguments are spelt."""

import pytest
import torch
from records.running import largest_inside
from support import refused

from foothill.composite import kernels
from foothill.composite.attention import layouts
from foothill.npu.calls.table import FUNCTIONS

attention = FUNCTIONS["npu_fusion_attention"]
infer = FUNCTIONS["npu_fused_infer_attention_score"]


def test_dropout_keeps_its_share_and_the_gradient_drops_the_same_weights():
    """With the identity for values, the output is the weights themselves."""
    torch.manual_seed(0)
    query, key = (torch.randn(1, 2, 200, 200).mul_(0.2).requires_grad_() for _ in range(2))
    value = torch.eye(200).repeat(1, 2, 1, 1).requires_grad_()
    out = attention(query, key, value, 2, "BNSD", keep_prob=0.75)[0]
    kept = out != 0
    assert kept.float().mean().item() == pytest.approx(0.75, abs=0.01)
    assert not torch.equal(kept[0, 0], kept[0, 1])
    assert not torch.equal(out, attention(query, key, value, 2, "BNSD", keep_prob=0.75)[0])

    expected, grad = ((query @ key.mT).softmax(-1) * kept / 0.75) @ value, torch.randn_like(out)
    torch.testing.assert_close(out, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(result, (query, key, value), grad) for result in (out, expected))
    )


@pytest.fixture
def in_tiles(monkeypatch):
    """As on a GPU, where PyTorch's operators do the kernel's work."""
    monkeypatch.setattr(kernels, "serve", lambda *_: False)


def test_memory_is_linear_in_the_length(in_tiles):
    x, mask = torch.randn(1, 1, 8192, 4), torch.ones(2048, 2048, dtype=torch.bool).triu(1)
    options = {"atten_mask": mask, "sparse_mode": 3}
    layouts.check_compressed(mask, 3)  # its first use makes a mask to compare with
    forward, results = largest_inside("npu_fusion_attention", x, x, x, 1, "BNSD", **options)
    saved = dict(zip(("attention_in", "softmax_max", "softmax_sum"), results, strict=False))
    backward, _ = largest_inside(
        "npu_fusion_attention_grad", x, x, x, x, 1, "BNSD", **options, **saved
    )
    assert 8192 < forward == backward <= 128 * 8192


def test_a_paged_call_reads_only_its_own_blocks(in_tiles):
    cache, query = torch.randn(1000, 4, 1, 8), torch.randn(1, 1, 8)
    table, lengths = torch.tensor([[999, 3]]), torch.tensor([7])
    arguments = query, cache, cache, 1, 1, 1.0, table, lengths, query.clone()
    assert largest_inside("_npu_paged_attention", *arguments)[0] == 2 * 4 * 8


def test_nan_in_a_padded_query_reaches_no_gradient():
    q, k, v, grad = torch.randn(4, 1, 2, 3, 4)
    hidden = torch.tensor([[0, 0, 0], [0, 0, 0], [1, 1, 1]]).bool()

    def gradients(padding):
        query, given = (tensor.index_fill(2, torch.tensor([2]), padding) for tensor in (q, grad))
        sources = [tensor.clone().requires_grad_() for tensor in (query, k, v)]
        out = attention(*sources, 2, "BNSD", atten_mask=hidden)[0]
        return torch.autograd.grad(out, sources, given)

    torch.testing.assert_close(gradients(torch.nan), gradients(0))


def infer_over_equal_keys(function, **arguments):
    """Two sequences of one query each, whose keys score alike. The values count up from 0."""
    query, key = torch.ones(2, 1, 1), torch.ones(2, 4, 1)
    return function(query, key, torch.arange(8.0).view(2, 4, 1), **arguments)[0].flatten().tolist()


@pytest.mark.parametrize("compiles", [False, True])
def test_the_out_overload_takes_a_list_as_vllm_ascend_passes_it(compiles):
    def write(*args, **kwargs):
        return infer.out(*args, **kwargs)

    out = [torch.zeros(2, 1, 1), torch.zeros(1)]
    function = torch.compile(write, backend="aot_eager", fullgraph=True) if compiles else write
    infer_over_equal_keys(function, workspace=torch.zeros(1), out=out)
    assert out[0].flatten().tolist() == [1.5, 5.5]
    assert torch.ops.npu.npu_fused_infer_attention_score.out in {infer.out}


@pytest.mark.parametrize("compiles", [False, True])
def test_lengths_may_be_a_cpu_vector(compiles):
    function = torch.compile(infer, backend="aot_eager", fullgraph=True) if compiles else infer
    for lengths, expected in [([1, 3], [0, 5]), ([2, 4], [0.5, 5.5])]:
        given = torch.tensor(lengths)
        # PyTorch 2.7 must be told what later versions take from fullgraph.
        with torch._dynamo.config.patch(capture_scalar_outputs=torch.__version__ < "2.13"):
            assert infer_over_equal_keys(function, actual_seq_lengths_kv=given) == expected


@pytest.mark.parametrize("lengths", [torch.ones(2, 1).long(), torch.ones(2).long().to("meta")])
def test_lengths_may_be_no_other_tensor(lengths):
    with refused("actual_seq_lengths_kv is on"):
        infer_over_equal_keys(infer, actual_seq_lengths_kv=lengths)


def test_a_misspelt_keyword_is_named():
    x = torch.ones(1, 1, 1)
    with refused("no argument named pre_tokens; did you mean pre_tockens?"):
        attention(x, x, x, 1, "BSH", pre_tokens=3)

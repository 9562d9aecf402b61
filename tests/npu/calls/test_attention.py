"""What the records cannot show of attention: dropout, and how much memory a call touches."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from foothill.npu import calls
from foothill.npu.calls.declaration import CALLS

attention = calls.public_names()["npu_fusion_attention"]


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
        *(torch.autograd.grad(e, (query, key, value), grad) for e in (out, expected))
    )


class LargestResult(TorchDispatchMode):
    """Counts the elements of each tensor that is made, views aside."""

    largest = 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **kwargs or {})
        if torch.is_tensor(result) and not operator.is_view:
            self.largest = max(self.largest, result.numel())
        return result


def largest_inside(name, *args, **kwargs):
    with LargestResult() as mode:
        results = CALLS[name].run(CALLS[name].bind(args, kwargs))
    return mode.largest, results


def test_memory_is_linear_in_the_length():
    x, mask = torch.randn(1, 1, 8192, 4), torch.ones(2048, 2048, dtype=torch.bool).triu(1)
    options = {"atten_mask": mask, "sparse_mode": 3}
    forward, results = largest_inside("npu_fusion_attention", x, x, x, 1, "BNSD", **options)
    saved = dict(zip(("attention_in", "softmax_max", "softmax_sum"), results, strict=False))
    backward, _ = largest_inside(
        "npu_fusion_attention_grad", x, x, x, x, 1, "BNSD", **options, **saved
    )
    assert 8192 < forward == backward <= 128 * 8192


def test_a_paged_call_reads_only_its_own_blocks():
    cache, query = torch.randn(1000, 4, 1, 8), torch.randn(1, 1, 8)
    table, lengths = torch.tensor([[999, 3]]), torch.tensor([7])
    arguments = query, cache, cache, 1, 1, 1.0, table, lengths, query.clone()
    assert largest_inside("_npu_paged_attention", *arguments)[0] == 2 * 4 * 8

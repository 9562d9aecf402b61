"""Sampling, gates, the delta rule and AdamW, with results that are worked out by hand."""

import math
from types import SimpleNamespace

import pytest
import torch
from support import compiled, refused

from foothill.npu.calls.table import FUNCTIONS, define_operators

npu = SimpleNamespace(**FUNCTIONS)


@pytest.mark.parametrize(
    ("odds", "p", "k", "kept"),
    [
        ([1, 4, 2, 3], 0.75, None, [1, 2, 3]),
        ([1, 4, 2, 3], 0.65, None, [1, 3]),
        ([1, 4, 2, 3], 0.5, 2, [1]),  # after k, the largest alone holds 4/7
        ([1, 4, 2, 3], 0.0, None, [1]),
        ([2, 4, 2, 1], None, 2, [0, 1, 2]),
        ([1, 1, 1, 1], 0.5, None, [2, 3]),  # a sum of exactly 1 - p goes, from the first tie on
    ],
)
def test_which_logits_stay(odds, p, k, kept):
    logits = torch.tensor([odds]).log()
    p, k = (x if x is None else torch.tensor([x]) for x in (p, k))
    assert npu.npu_top_k_top_p(logits, p, k)[0].isfinite().nonzero().flatten().tolist() == kept


def test_the_gate_is_clipped_only_from_above():
    x, options = torch.tensor([10.0, -10, -20, 4]), {"alpha": 0, "limit": 8}
    assert npu.npu_clipped_swiglu(x, **options).tolist() == [4 * -7, -10 * 5]
    assert npu.npu_clipped_swiglu(x, **options, interleaved=False).tolist() == [4 * -7, -5 * 5]


def test_a_hidden_score_is_finite_and_is_not_scaled():
    x, mask = torch.tensor([[-5000.0, 7], [3, 7]]), torch.tensor([[False, True], [True, True]])
    assert npu.npu_scaled_masked_softmax(x, mask, 2).tolist() == [[0.5, 0.5]] * 2
    assert npu.npu_scaled_masked_softmax(0 * x, mask, 1, True).tolist() == [[1, 0], [0.5, 0.5]]


def test_the_state_decays_before_it_is_corrected():
    """S goes from (8, 4) to (4, 2), then (7, 2); and then to (3.5, 1), and (3.5, 3)."""
    out, state = npu.npu_chunk_gated_delta_rule(
        *(torch.ones(2, 1, 2), torch.eye(2)[:, None], torch.tensor([10.0, 5]).view(2, 1, 1)),
        beta=torch.full((2, 1), 0.5),
        initial_state=torch.tensor([[[[8.0, 4]]]]),
        actual_seq_lengths=torch.tensor([2]),
        scale=2,
        g=torch.full((2, 1), -math.log(2)),
    )
    assert out.flatten().tolist() == pytest.approx([18, 13])
    assert state.flatten().tolist() == pytest.approx([3.5, 3])


@pytest.mark.parametrize("is_compiled", [False, True])
def test_adam_w_follows_pytorch_when_given_the_previous_step_s_powers(is_compiled):
    torch.manual_seed(0)
    var, m, v = torch.randn(8), torch.zeros(8), torch.zeros(8)
    theirs = var.clone()
    optimizer = torch.optim.AdamW([theirs], 0.1, (0.8, 0.9), 0.01, 0.2)

    def step(done, grad):
        options = 0.1, 0.2, 0.8, 0.9, 0.01, grad, None, False, False
        FUNCTIONS["npu_apply_adam_w"](0.8**done, 0.9**done, *options, out=(var, m, v))

    define_operators()
    ours = compiled(step, fullgraph=True) if is_compiled else step
    for done in range(3):
        theirs.grad = torch.randn(8)
        optimizer.step()
        ours(done, theirs.grad)
        torch.testing.assert_close(var, theirs)


def test_adam_follows_pytorch_when_given_this_step_s_powers():
    """They add epsilon at different points, so it is 0."""
    torch.manual_seed(0)
    var, m, v = torch.randn(8), torch.zeros(8), torch.zeros(8)
    optimizer = torch.optim.Adam([theirs := var.clone()], 0.1, (0.8, 0.9), 0)
    for step in (1, 2, 3):
        theirs.grad = torch.randn(8)
        optimizer.step()
        options = 0.1, 0.8, 0.9, 0, theirs.grad, False, False
        npu.npu_apply_adam(0.8**step, 0.9**step, *options, out=(var, m, v))
        torch.testing.assert_close(var, theirs)


def test_adam_w_s_moments_need_memory_of_their_own():
    var, zeros = torch.ones(2), torch.zeros(2)
    with refused("m overlaps v"):
        npu.npu_apply_adam_w(
            1, 1, 0.1, 0, 0.9, 0.9, 0, var + 1, None, None, None, out=(var, zeros, zeros)
        )
    assert (var.tolist(), zeros.tolist()) == ([1, 1], [0, 0])

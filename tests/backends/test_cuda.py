"""What only a real GPU can show. `make gpu` runs these beside the contract tests."""

import pytest
import torch
from samples import each_sample
from support import assert_same_bytes, normal, refused, to_torch

import foothill

pytestmark = [
    pytest.mark.contract,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU"),
]


def on_gpu(array):
    return to_torch(array).cuda()


def on_host(results):
    return [result.cpu() for result in results]


@each_sample(lambda sample: "rounding" not in sample.options)
def test_accurate_repeatable_and_capturable(sample):
    placed = sample.map(on_gpu)
    expected = on_host(placed())
    assert sample.verdict(expected).passed
    # A capture fails if anything synchronises, or launches on another stream.
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        results = placed()
    for _ in range(3):
        for result in results:
            result.zero_()
        graph.replay()
        assert_same_bytes(on_host(results), expected)


def test_autograd_and_compile():
    x = on_gpu(normal((2, 2, 3, 4, 5))).requires_grad_()

    def loss(x):
        return foothill.exp_segsum(foothill.upsample_nearest3d(x, scales=2) / 9).sum()

    grads = [torch.autograd.grad(f(x), x)[0] for f in (loss, torch.compile(loss, fullgraph=True))]
    torch.testing.assert_close(*grads)
    assert grads[0].abs().max() > 0


def test_offsets_past_32_bits():
    rows = torch.empty(2, 2**31, dtype=torch.float32, device="cuda")[:, -2:]
    rows.copy_(torch.tensor([[3.0, 4], [5, 12]]))
    assert foothill.norm(rows).tolist() == [5, 13]


def test_cpu_and_gpu_do_not_mix():
    x = on_gpu(normal((3, 3)))
    with refused("output is on cpu", "cuda:0"):
        foothill.exp_segsum_backward(x, x.cpu())
    with refused("cuda:0", "CPU"):
        foothill.reference.exp_segsum(x)

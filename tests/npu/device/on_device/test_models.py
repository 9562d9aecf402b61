"""Layers, optimizers, autocast and torch.compile."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

LAYERS = {
    "lstm": lambda: nn.LSTM(8, 6, 2, bidirectional=True),
    "gru": lambda: nn.GRU(8, 6, 2),
    "gru without bias": lambda: nn.GRU(8, 6, bias=False),
    "convolutions": lambda: nn.Sequential(
        nn.Conv1d(4, 6, 3), nn.BatchNorm1d(6), nn.ConvTranspose1d(6, 2, 2)
    ),
    "transformer": lambda: nn.TransformerEncoderLayer(8, 2, 16, dropout=0),
}


@pytest.mark.parametrize("make", LAYERS.values(), ids=LAYERS)
def test_a_training_step_matches_the_cpu_s(make):
    def step(layer, x):
        optimizer = torch.optim.SGD(layer.parameters(), 0.1)
        layer.to(x.device)  # after the optimizer was made
        y = layer(x)
        (y[0] if isinstance(y, tuple) else y).sin().mean().backward()
        optimizer.step()
        return layer.state_dict()

    layer, x = make(), torch.randn(5, 4, 8)
    assert_close(step(copy.deepcopy(layer), x.npu()), step(layer, x), check_device=False)


@pytest.mark.parametrize("options", [{}, {"foreach": False}, {"fused": True}])
def test_adamw(options):
    def train(device):
        weight = torch.linspace(-1, 1, 5).to(device).requires_grad_()
        optimizer = torch.optim.AdamW([weight], 0.1, **options)
        for _ in range(3):
            weight.square().sum().backward()
            nn.utils.clip_grad_norm_([weight], 1)
            optimizer.step()
        return weight

    assert_close(train("npu").cpu(), train("cpu"))


def test_gradients_cross_devices():
    x = torch.tensor([2.0], requires_grad=True)
    (x.npu(1).square().npu(2) * 3).cpu().backward()
    assert x.grad.tolist() == [12]


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
def test_an_encoder_with_padding_in_inference():
    encoder = nn.TransformerEncoder(
        nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 2
    ).eval()
    x, padding = torch.randn(2, 3, 8), torch.tensor([[False] * 3, [False, False, True]])
    with torch.no_grad():
        expected = encoder(x, src_key_padding_mask=padding)
        actual = encoder.npu()(x.npu(), src_key_padding_mask=padding.npu())
    assert_close(actual.cpu()[~padding], expected[~padding])


def test_attention_takes_the_fused_kernel():
    q = torch.randn(1, 2, 8, 16, device="npu", requires_grad=True)
    assert "FlashAttention" in F.scaled_dot_product_attention(q, q, q).grad_fn.name()


@pytest.mark.parametrize("low", [torch.float16, torch.bfloat16])
def test_autocast(low):
    x = torch.randn(4, 4, device="npu", requires_grad=True)
    with torch.autocast("npu", low):
        y = F.linear(x, x)
        assert y.dtype == y.relu().dtype == torch.linalg.multi_dot([x, x, x]).dtype == low
        assert y.exp().dtype == y.softmax(0).dtype == y.sum().dtype == torch.float32
        assert y.sum(dtype=low).dtype == torch.dot(y[0], y[0]).dtype == low
        assert torch.dot(y[0], x[0]).dtype == torch.float32
        assert (x.to("npu", torch.float64) @ x.to("npu", torch.float64)).dtype == torch.float64
        assert (x.cpu() @ x.cpu()).dtype == torch.float32
    assert_close(y, F.linear(x.to(low), x.to(low)))
    assert torch.autograd.grad(y.sum(), x)[0].dtype == torch.float32
    with torch.autocast("cpu"):
        assert (x @ x).dtype == F.conv1d(x, x[..., None]).dtype == torch.float32


def test_a_scaler_skips_a_step_that_overflows():
    weight = torch.ones(1, 1, device="npu", requires_grad=True)
    optimizer, scaler = torch.optim.SGD([weight], 0.25), torch.npu.amp.GradScaler(2.0**15)
    for factor in (2, 0.5):
        optimizer.zero_grad()
        with torch.npu.amp.autocast():
            loss = (weight @ weight.new_full((1, 1), 2)).sum()
        scaler.scale(loss * factor).backward()
        scaler.step(optimizer)
        scaler.update()
    assert (weight.item(), scaler.get_scale()) == (0.75, 2.0**14)


def test_compile():
    layer, x = nn.Sequential(nn.Linear(4, 4), nn.GELU()).npu(), torch.randn(3, 4, device="npu")
    results = [
        (y := variant(x), torch.autograd.grad(y.sum(), list(layer.parameters())))
        for variant in (torch.compile(layer, fullgraph=True), layer)
    ]
    assert "Compiled" in results[0][0].grad_fn.name()
    assert_close(*results)
    assert y.is_npu
    assert torch.compile(lambda: torch.ones(2, device="npu") * 2)().tolist() == [2, 2]

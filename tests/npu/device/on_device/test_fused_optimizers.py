"""torch_npu.optim, against PyTorch's optimisers on the CPU."""

import copy
import warnings

import pytest
import torch
from torch import nn
from torch_npu import optim


def model_on(device, dtype=torch.float32):
    torch.manual_seed(0)
    return nn.Linear(3, 2).to(device, dtype)


def backward(model, step=0):
    """The gradients shrink, so that amsgrad matters."""
    x = torch.arange(6.0).view(2, 3).to(model.weight) / 4**step
    model(x).square().sum().backward()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("AdamW", {}),
        ("AdamW", {"lr": 0.1, "betas": (0.5, 0.6), "weight_decay": 0.3, "amsgrad": True}),
        ("Adam", {"lr": 0.1, "eps": 0.5, "weight_decay": 0.3}),
        ("SGD", {"lr": 0.01}),
        ("SGD", {"lr": 0.01, "momentum": 0.9, "dampening": 0.2, "weight_decay": 0.3}),
        ("SGD", {"lr": 0.01, "momentum": 0.9, "nesterov": True}),
    ],
)
def test_training_follows_pytorch_s_across_a_checkpoint(name, options):
    def trained(device, kind):
        model, saved = model_on(device), None
        for steps in (range(3), range(3, 5)):
            optimizer = kind(model.parameters(), **options)
            if saved:
                optimizer.load_state_dict(saved)
            for step in steps:
                optimizer.zero_grad()
                optimizer.step(lambda step=step: backward(model, step))
            saved = copy.deepcopy(optimizer.state_dict())
        return model.cpu().state_dict()

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        found = trained("npu", getattr(optim, f"NpuFused{name}"))
    torch.testing.assert_close(found, trained("cpu", getattr(torch.optim, name)))


def test_what_differs_from_pytorch_s():
    model = model_on("npu")
    optimizer = optim.NpuFusedAdamW(model.parameters())
    model.weight.grad, model.bias.grad = torch.zeros(2, 3).npu(), torch.tensor([3.0, -4]).npu()
    assert optimizer.clip_grad_norm_fused_(10, norm_type=1).item() == 7
    assert optimizer.clip_grad_norm_fused_(1).item() == 5
    assert model.bias.grad.tolist() == pytest.approx([0.6, -0.8])
    optimizer.step()
    assert type(optimizer.state[model.bias]["step"]) is int
    with pytest.raises(ValueError, match="set_to_none"):
        optimizer.zero_grad(set_to_none=True)
    optimizer.zero_grad()
    assert model.bias.grad.tolist() == [0, 0]


def test_a_replaced_gradient_is_followed_with_one_warning():
    model = model_on("npu")
    optimizer, start = optim.NpuFusedSGD([model.bias], lr=1), model.bias.detach().clone()

    def three_steps():
        for value in (1, 2, 4):
            model.bias.grad = torch.full_like(start, value)
            optimizer.step()

    with pytest.warns(UserWarning, match="may go on using the old one") as caught:
        three_steps()
    assert len(caught) == 1
    torch.testing.assert_close(model.bias.detach(), start - 7)


def test_refusals_change_no_parameter():
    good, transposed = model_on("npu"), model_on("npu")
    transposed.weight.data = transposed.weight.data.T.contiguous().T
    for bad, error, words in [
        (model_on("npu", torch.bfloat16), TypeError, "not torch.bfloat16"),
        (model_on("cpu"), RuntimeError, "one is on cpu"),
        (transposed, RuntimeError, "contiguous"),
    ]:
        backward(good), backward(bad)
        with pytest.raises(error, match=words):
            optim.NpuFusedAdamW([*good.parameters(), *bad.parameters()]).step()
    assert torch.equal(good.weight, model_on("npu").weight)
    for name, value in [("lr", -1), ("betas", (0.9, 1))]:
        with pytest.raises(ValueError, match=f"{name} is"):
            optim.NpuFusedAdam(good.parameters(), **{name: value})
    with pytest.raises(ValueError, match="nesterov"):
        optim.NpuFusedSGD(good.parameters(), 0.1, nesterov=True)

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

DRAWS = {
    "randn": lambda x: torch.randn_like(x),
    "randint": lambda x: torch.randint_like(x, 1000),
    "randperm": lambda x: torch.randperm(50, device=x.device),
    "bernoulli": lambda x: torch.bernoulli(x / 2),
    "multinomial": lambda x: torch.multinomial(x[0], 8),
    "poisson": torch.poisson,
    "gamma": torch._standard_gamma,
    "dropout": F.dropout,
    "dropout1d": F.dropout1d,
    "alpha_dropout": lambda x: F.alpha_dropout(x, training=True),
    "rrelu": lambda x: F.rrelu(-x, training=True),
    "attention": lambda x: F.scaled_dot_product_attention(*[x[None]] * 3, dropout_p=0.5),
}


@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
def test_a_draw_uses_only_its_own_device_s_generator(draw):
    x = torch.ones(4, 8, 16, device="npu:1")
    others = torch.get_rng_state(), torch.npu.get_rng_state(0)
    state = torch.npu.get_rng_state(1)
    first = draw(x)
    assert not torch.equal(draw(x), first)
    torch.npu.set_rng_state(state, 1)
    assert torch.equal(draw(x), first)
    assert_close((torch.get_rng_state(), torch.npu.get_rng_state(0)), others)


def test_seeds():
    torch.manual_seed(3)
    first, second = (torch.rand(8, device=device).cpu() for device in ("npu:0", "npu:1"))
    assert torch.equal(first, second)
    assert not torch.equal(first, torch.rand(8))
    torch.npu.random.manual_seed(3)
    assert torch.equal(torch.rand(8, device="npu").cpu(), first)
    assert not torch.equal(torch.rand(8, device="npu:1").cpu(), first)
    own = torch.Generator("npu").manual_seed(3)
    assert torch.equal(torch.rand(8, device="npu", generator=own).cpu(), first)


def test_the_state_is_a_seed_and_an_offset():
    torch.npu.manual_seed_all(2**40 + 5)
    torch.rand(3, device="npu")
    states = torch.npu.get_rng_state_all()
    assert [state.view(torch.int64).tolist() for state in states[:2]] == [
        [2**40 + 5, 4],
        [2**40 + 5, 0],
    ]
    torch.npu.set_rng_state_all(states[::-1])
    assert torch.npu.default_generators[7].get_offset() == 4


def test_moments():
    x = torch.stack([torch.randn(500, device="npu") for _ in range(200)])
    assert abs(x.mean()) < 0.02
    assert abs(x.std() - 1) < 0.02
    assert abs((x[1:] * x[:-1]).mean()) < 0.02  # calls are independent
    dropped = F.dropout(torch.ones(100_000, device="npu"), 0.2)
    assert dropped.unique().tolist() == [0, 1.25]
    assert abs(dropped.mean() - 1) < 0.01


def test_misuse():
    with pytest.raises(RuntimeError, match="Expected a 'npu' device type for generator"):
        torch.rand(2, device="npu", generator=torch.Generator())
    with pytest.raises(RuntimeError, match="Expected a 'cpu' device type for generator"):
        torch.rand(2, generator=torch.Generator("npu"))
    with pytest.raises(RuntimeError, match="16 bytes"):
        torch.npu.set_rng_state(torch.get_rng_state())
    with pytest.raises(TypeError, match="ByteTensor"):
        torch.npu.set_rng_state(torch.npu.get_rng_state().npu())


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing_replays_dropout(reentrant):
    x = torch.ones(200, device="npu", requires_grad=True)
    y = checkpoint(F.dropout, x, use_reentrant=reentrant)
    y.sum().backward()
    assert torch.equal(x.grad, y)

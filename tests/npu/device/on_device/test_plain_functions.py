"""foothill's own functions and modules take npu tensors."""

import pytest
import torch
from samples import each_small_sample
from support import assert_same_bytes, refused, to_torch

import foothill


@each_small_sample()
def test_each_gives_the_cpu_s_bytes_on_the_same_device(sample, monkeypatch):
    monkeypatch.setenv("FOOTHILL_NPU_LIMITS", "off")  # A2 has no float8_e4m3fn
    expected, placed = sample.map(to_torch)(), sample.map(lambda array: to_torch(array).to("npu:1"))
    for _ in range(2):  # the second call takes the shortcut
        results = placed()
        assert {result.device for result in results} == {torch.device("npu:1")}
        assert_same_bytes([result.cpu() for result in results], expected)


def test_out_is_written_in_place_and_devices_do_not_mix():
    x, out = torch.tensor([[3.0, 4]], device="npu"), torch.zeros(1, device="npu")
    assert foothill.norm(x, out=out) is out
    assert out.item() == 5
    for other in ("cpu", "npu:1"):
        with refused(f"out is on {other}"):
            foothill.norm(x, out=out.to(other))


def test_a_module_trains():
    x = torch.ones(1, 1, 1, 1, 2, device="npu", requires_grad=True)
    foothill.torch.UpsampleNearest3d(scale_factor=2)(x).sum().backward()
    assert (x.grad.is_npu, x.grad.flatten().tolist()) == (True, [8, 8])


def test_they_obey_only_a_chosen_product(monkeypatch):
    x = torch.zeros(4, device="npu")
    expected = foothill.exp_segsum(x)
    with foothill.product("a2"):
        with pytest.raises(foothill.AclError, match="a2"):
            foothill.exp_segsum(x)
        monkeypatch.setenv("FOOTHILL_NPU_LIMITS", "off")
        assert torch.equal(foothill.exp_segsum(x), expected)

import pytest
import torch
from support import assert_same_bytes, normal, refused, to_torch
from torch import nn

import foothill
from foothill.torch import AddRmsNormQuant, UpsampleNearest3d


@pytest.mark.parametrize("shape", [64, (2, 64)])
@pytest.mark.parametrize("eps", [1e-2, None])
def test_an_rms_norm_checkpoint_loads_and_gives_its_values(shape, eps):
    norm, fused = nn.Sequential(nn.RMSNorm(shape, eps)), nn.Sequential(AddRmsNormQuant(shape, eps))
    nn.init.normal_(norm[0].weight)
    fused[0].scale.fill_(0.05)
    fused[0].zero_point.fill_(3)
    fused.load_state_dict(norm.state_dict())
    x1, x2 = to_torch(normal((2, 9, 2, 64))) / 1000
    y, x = fused[0](x1.requires_grad_(), x2)
    assert torch.equal(x, x1 + x2)
    assert x.requires_grad
    assert (y - (norm(x) / 0.05 + 3).clamp(-128, 127)).abs().max() <= 0.501


def test_buffers_are_saved_and_half_a_pair_is_missed():
    source, target = (AddRmsNormQuant(8, quant_dtype="float8_e4m3fn").bfloat16() for _ in range(2))
    source.scale.fill_(0.25)
    assert list(source.state_dict()) == ["weight", "scale", "zero_point"]
    assert [name for name, _ in source.named_parameters()] == ["weight"]
    target.load_state_dict(source.state_dict())
    x = torch.ones(8, dtype=torch.bfloat16)
    assert target(x, x)[0].float().tolist() == [4] * 8
    with pytest.raises(RuntimeError, match="zero_point"):
        target.load_state_dict({"weight": source.weight, "scale": source.scale})


@pytest.mark.parametrize(
    "options",
    [{"size": 7}, {"size": (2, 9, 4)}, {"scale_factor": 2}, {"scale_factor": (1.5, 2.3, 0.5)}],
)
def test_upsample_mirrors_nn_upsample(options):
    x = to_torch(normal((2, 3, 4, 5, 6)))
    assert_same_bytes(UpsampleNearest3d(**options)(x), nn.Upsample(**options)(x))


def test_upsample_needs_one_of_its_arguments():
    for options in ({}, {"size": 2, "scale_factor": 2}):
        with refused("size", "scale_factor"):
            foothill.torch.UpsampleNearest3d(**options)


def test_a_checkpoint_brings_a_meta_module_to_life():
    module, x = AddRmsNormQuant(5, device="meta"), to_torch(normal((2, 5)))
    module.load_state_dict(nn.RMSNorm(5).state_dict(), assign=True)
    assert_same_bytes(module(x, x), AddRmsNormQuant(5)(x, x))

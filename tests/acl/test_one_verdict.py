"""A torch_npu call on host tensors and its aclnn operator agree, on each sample and product."""

import pytest
import torch
from acl.calling import call
from records import RECORDS
from support import assert_same_bytes

import foothill
from foothill.core.products import PRODUCTS


def rms_norm(self, gamma, epsilon=1e-6):
    rstd = torch.zeros(self.shape[: -max(gamma.squeeze().ndim, 1)])
    outputs = {"y": torch.zeros_like(self), "rstd": rstd}
    return "aclnnRmsNorm", {"x": self, "gamma": gamma, "eps": epsilon}, outputs


def add_rms_norm(x1, x2, gamma, epsilon=1e-6):
    _, _, outputs = rms_norm(x1, gamma)
    inputs = {"x1": x1, "x2": x2, "gamma": gamma, "eps": epsilon}
    return "aclnnAddRmsNorm", inputs, outputs | {"x": torch.zeros_like(x1)}


def halved(x, dim):
    shape = [size // 2 if dim in (i, i - x.ndim) else size for i, size in enumerate(x.shape)]
    return x.new_zeros(shape)


def swiglu(self, dim=-1):
    return "aclnnSwiGlu", {"x": self, "dim": dim}, {"out": halved(self, dim)}


def geglu(self, dim=-1, approximate=1, activate_left=False):
    inputs = {"self": self, "dim": dim, "approximate": approximate, "activateLeft": activate_left}
    return "aclnnGeGluV3", inputs, {"out": halved(self, dim), "gelu": halved(self, dim)}


def gelu(self, approximate="none"):
    code = {"none": 0, "tanh": 1}.get(approximate, 2)
    return "aclnnGeluV2", {"self": self, "approximate": code}, {"out": torch.zeros_like(self)}


def rotary_mul(self, r1, r2, rotary_mode="half"):
    mode = {"half": 0, "interleave": 1}.get(rotary_mode, 2)
    inputs = {"x": self, "cos": r1, "sin": r2, "mode": mode}
    return "aclnnRotaryPositionEmbedding", inputs, {"out": torch.zeros_like(self)}


def add_rms_norm_quant(
    x1, x2, gamma, scales1, zero_points1, scales2=None, zero_points2=None, **options
):
    inputs = {"x1": x1, "x2": x2, "gamma": gamma, "scales1": scales1, "scales2Optional": scales2}
    inputs |= {"zeroPoints1Optional": zero_points1, "zeroPoints2Optional": zero_points2, "axis": -1}
    inputs |= {"epsilon": options.pop("epsilon", 1e-6), "divMode": options.pop("div_mode", True)}
    assert not options
    y1, y2 = torch.zeros(2, *x1.shape, dtype=torch.int8)
    return "aclnnAddRmsNormQuant", inputs, {"y1Out": y1, "y2Out": y2, "xOut": torch.zeros_like(x1)}


TRANSLATIONS = {
    "npu_rms_norm": rms_norm,
    "npu_add_rms_norm": add_rms_norm,
    "npu_swiglu": swiglu,
    "npu_geglu": geglu,
    "npu_gelu": gelu,
    "npu_rotary_mul": rotary_mul,
    "npu_add_rms_norm_quant": add_rms_norm_quant,
}


def samples(name):
    """Without what the aclnn operator has no parameter for."""
    found = [sample for sample in RECORDS[name].samples() if "rotate" not in sample.arguments]
    if name != "npu_add_rms_norm_quant":
        return found
    # The page's function has no beta. It allows any axis, where torch_npu's documents allow -1.
    found = [sample.but(sample.label, beta=..., axis=...) for sample in found]
    return [*found, found[0].but("multiplying", div_mode=False)]


@pytest.mark.parametrize("product", [None, *PRODUCTS])
@pytest.mark.parametrize("name", TRANSLATIONS)
def test_one_verdict(name, product):
    for sample in samples(name):
        operator, inputs, outputs = TRANSLATIONS[name](**sample.arguments)
        with foothill.product(product):
            status = call(operator, inputs | outputs)
            try:
                results, code = RECORDS[name].run(sample.arguments), 0
            except foothill.AclError as refusal:
                results, code = None, refusal.code
        assert status == code, sample.label
        if results:
            flat = [tensor.flatten() for tensor in (*outputs.values(), *results)]
            assert_same_bytes(flat[: len(results)], flat[len(results) :])

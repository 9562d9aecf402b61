"""A result that float32 can hold must not be lost to an overflow on the way to it."""

import itertools
import math
from types import SimpleNamespace

import pytest
import torch
from records import RECORDS

from foothill.npu.calls.table import FUNCTIONS

npu = SimpleNamespace(**FUNCTIONS)

HUGE = 1.75 * 2.0**127  # about 3e38, and exact in bfloat16
each_wide_type = pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])


def gradient(function, x, grad=1.0):
    x = x.clone().requires_grad_()
    y = function(x)
    return torch.autograd.grad(y, x, torch.as_tensor(grad, dtype=y.dtype).expand_as(y))[0]


def assert_follows_the_reference(name, **arguments):
    record = RECORDS[name]
    assert not record.faults(record.run(arguments)[:1], record.expected(arguments)[:1])


@each_wide_type
def test_fast_gelu_is_relu_far_from_zero(dtype):
    largest = torch.finfo(dtype).max
    x = torch.tensor([HUGE, -HUGE, largest, -largest], dtype=dtype)
    assert npu.npu_fast_gelu(x).tolist() == [HUGE, 0, largest, 0]
    assert gradient(npu.npu_fast_gelu, x).tolist() == [1, 0, 1, 0]
    assert gradient(npu.npu_fast_gelu, x * math.nan).isnan().all()


GATES = {
    "swiglu": npu.npu_swiglu,
    "geglu by erf": lambda x: npu.npu_geglu(x, approximate=0, activate_left=True)[0],
    "geglu by tanh": lambda x: npu.npu_geglu(x, approximate=1, activate_left=True)[0],
}


@each_wide_type
@pytest.mark.parametrize("gated", GATES.values(), ids=GATES)
def test_a_gate_is_relu_far_from_zero(gated, dtype):
    gates = [sign * size for sign in (1, -1) for size in (2.0**13, 2.0**45, 2.0**70, HUGE)]
    cases = itertools.product(gates, [0.5, 0, -HUGE], [0.5, 4, HUGE])
    gate, other, grad = torch.tensor(list(cases), dtype=torch.float64).split(1, 1)
    x = torch.cat([gate, other], 1).to(dtype)
    assert torch.equal(gated(x), (gate.relu() * other).to(dtype))
    expected = torch.cat([grad * (gate > 0) * other, grad * gate.relu()], 1)
    assert torch.equal(gradient(gated, x, grad), expected.to(dtype))


@each_wide_type
@pytest.mark.parametrize(
    "options",
    [
        {"target": [0, 0, 0]},  # the sum of the losses overflows, and their mean does not
        {"target": [1, 1, 2]},  # one row's loss overflows
        {"target": [1, 1, 1], "label_smoothing": 0.25, "reduction": "none"},
        {"target": [1, 0, 2], "weight": [0.25, 1, 0], "reduction": "none"},
    ],
)
def test_the_loss_of_logits_that_lie_far_apart(options, dtype):
    logits = torch.tensor([[0, HUGE, -HUGE]] * 3, dtype=dtype)
    tensors = {name: torch.tensor(v) for name, v in options.items() if isinstance(v, list)}
    assert_follows_the_reference("npu_cross_entropy_loss", input=logits, **{**options, **tensors})


def test_the_gradient_of_the_loss_of_such_logits():
    def loss(logits):
        return npu.npu_cross_entropy_loss(logits, torch.tensor([2]))[0]

    assert gradient(loss, torch.tensor([[0, HUGE, -HUGE]])).tolist() == [[0, 1, -1]]


@pytest.mark.parametrize("options", [{"norm_type": 1}, {"norm_type": 0, "renorm": 1}])
def test_a_saturated_router_has_no_gradient(options):
    def weights(x):
        return npu.npu_moe_gating_top_k(x, 2, routed_scaling_factor=2.5, **options)[0]

    x = torch.tensor([[-(2.0**100), -HUGE, -HUGE], [HUGE, -HUGE, -HUGE]])
    assert gradient(weights, x, [HUGE, -HUGE]).tolist() == [[0, 0, 0]] * 2


@each_wide_type
def test_the_mean_of_large_values_is_as_large(dtype):
    query, key = torch.zeros(1, 2, 1, dtype=dtype), torch.zeros(1, 4, 1, dtype=dtype)
    training = npu.npu_fusion_attention(query, key, key + HUGE, 1, "BSH")
    serving = npu.npu_fused_infer_attention_score(query, key, key + HUGE)
    assert training[0].flatten().tolist() == serving[0].flatten().tolist() == [HUGE] * 2


def test_the_gradients_of_attention_scale_with_large_values():
    """dy @ value.T overflows here, for hidden keys too. A power of two changes no rounding."""
    torch.manual_seed(0)
    query, key, value = torch.rand(3, 1, 2, 4, 8)
    options = {"atten_mask": torch.ones(4, 4).triu(1).bool(), "scale": 0.125}
    others = {"pse": torch.rand(1, 2, 4, 4), "sink": torch.tensor([-4.0, -5])}

    def gradients(size):
        given = {"query": query, "key": key, "value": (1 + value / 2) * size, **others}
        sources = {name: tensor.clone().requires_grad_() for name, tensor in given.items()}
        out = npu.npu_fusion_attention(**sources, head_num=2, input_layout="BNSD", **options)[0]
        return dict(zip(sources, torch.autograd.grad(out.sum(), [*sources.values()]), strict=True))

    large = gradients(2.0**126)
    for name, expected in gradients(1).items():
        torch.testing.assert_close(large[name] / (1 if name == "value" else 2.0**126), expected)


@pytest.mark.parametrize("act_type", [1, 2, 4, 5])
def test_an_activation_of_a_product_that_overflows_below_zero(act_type):
    x, weight = torch.tensor([[HUGE]]), torch.tensor([[-4.0, 1]])
    (y,) = npu.npu_grouped_matmul([x], [weight], group_type=-1, act_type=act_type)
    assert y.tolist() == [[0, HUGE]]


@each_wide_type
@pytest.mark.parametrize("name", ["npu_rms_norm", "npu_gemma_rms_norm"])
def test_a_norm_of_a_row_whose_squares_overflow(name, dtype):
    x, gamma = torch.tensor([[[HUGE, -HUGE, 1, HUGE / 2]], [[1, 2, 3, 4]]], dtype=dtype)
    assert_follows_the_reference(name, self=x, gamma=gamma[0])

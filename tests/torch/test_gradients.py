"""What is particular to each operator's gradient."""

import pytest
import torch
from support import assert_same_bytes, normal, refused, to_torch

import foothill


def tensor(*shape, seed=0):
    return to_torch(normal(shape, seed=seed))


def doubled(x):
    return x.repeat_interleave(2, 2).repeat_interleave(2, 3).repeat_interleave(2, 4)


@pytest.mark.parametrize(("size", "target", "scale"), [(28, 4, None), (2, 82, None), (2, 4, 2.3)])
@pytest.mark.parametrize("layout", ["NCDHW", "NDHWC"])
def test_upsample_gradient_follows_the_forward_and_not_the_page(size, target, scale, layout):
    x = torch.arange(size, dtype=torch.float64).reshape(1, 1, size, 1, 1).requires_grad_()
    sizes, scales = [1, 1, 1], [None] * 3
    sizes[axis := 2 - layout.index("D")], scales[axis] = target, scale

    def function(x):
        return foothill.upsample_nearest3d(x, sizes, scales=scales, layout=layout)

    result = function(x)
    result.sum().backward()
    assert x.grad.flatten().tolist() == result.flatten().long().bincount(minlength=size).tolist()
    assert torch.autograd.gradgradcheck(function, x)


@pytest.mark.parametrize(("size", "large"), [(28, 4), (2, 82)])
def test_the_page_operator_is_differentiated_by_its_own_bounds(size, large):
    grad = tensor(1, 1, 1, 1, large).double().requires_grad_()
    assert torch.autograd.gradcheck(
        lambda g: foothill.upsample_nearest3d_backward(g, (1, 1, size)), grad
    )


def test_channels_last_is_kept_with_no_copy():
    x = tensor(2, 8, 3, 4, 5).contiguous(memory_format=torch.channels_last_3d).requires_grad_()
    with torch.profiler.profile() as profile:
        result = foothill.upsample_nearest3d(x, scales=2)
        (grad,) = torch.autograd.grad(result, x, result.detach())
    assert not any("copy" in event.name for event in profile.events())
    assert all(
        tensor.is_contiguous(memory_format=torch.channels_last_3d) for tensor in (result, grad)
    )


def test_segsum_keeps_only_its_output():
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
        result = foothill.exp_segsum(tensor(2, 9).requires_grad_())
    assert [tensor.data_ptr() for tensor in saved] == [result.data_ptr()]


@pytest.mark.parametrize("dtype", ["int8", "hifloat8", "float8_e5m2", "float8_e4m3fn"])
def test_codes_have_no_gradient(dtype):
    x, gamma = tensor(3, 8).requires_grad_(), torch.nn.Parameter(tensor(8))
    y1, y2, total = foothill.add_rms_norm_quant(x, x, gamma, 0.1, scales2=1, dtype=dtype)
    total.sum().backward()
    assert (y1.requires_grad, y2.requires_grad, gamma.grad) == (False, False, None)
    assert x.grad.unique().tolist() == [2]


def test_norm_gradients_at_the_extremes():
    a = torch.tensor([[0, 0], [3e-30, 4e-30], [3e30, 4e30]], requires_grad=True)
    foothill.norm(a).sum().backward()
    torch.testing.assert_close(a.grad, torch.tensor([[0, 0], [0.6, 0.8], [0.6, 0.8]]))
    b = torch.tensor([3, 4, torch.nan], requires_grad=True)
    foothill.normf(2, b).backward()
    torch.testing.assert_close(b.grad, torch.tensor([0.6, 0.8, 0]))


@pytest.mark.parametrize("size", [3e38, 1e-45])
@pytest.mark.parametrize(
    "function", [foothill.norm, lambda a: foothill.normf(2, a), lambda a: foothill.normf([2], a)]
)
def test_a_norm_beyond_float32_still_has_its_gradient(function, size):
    a = torch.full([2], size, requires_grad=True)
    torch.testing.assert_close(
        torch.autograd.grad(function(a).sum(), a)[0], torch.full([2], 0.5**0.5)
    )


def test_a_backward_pass_uses_its_forwards_product():
    x = tensor(1, 1, 2, 2, 3).requires_grad_()
    expected = torch.autograd.grad(foothill.exp_segsum(doubled(x)[0]).sum(), x)
    with foothill.product("a2"):
        loss = foothill.exp_segsum(foothill.upsample_nearest3d(x, scales=2)[0]).sum()
    with foothill.product("200i"):
        torch.testing.assert_close(torch.autograd.grad(loss, x), expected)
        with refused("200i"):
            foothill.exp_segsum(x)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_and_permuted_gradients(dtype):
    x, grad = -tensor(2, 3, 40).abs().to(dtype).requires_grad_(), tensor(40, 2, 40, 3).to(dtype)
    result, grad = foothill.exp_segsum(x), grad.permute(1, 3, 0, 2)
    expected = foothill.exp_segsum_backward(grad.contiguous(), result.detach())
    assert_same_bytes(torch.autograd.grad(result, x, grad)[0], expected)


def test_a_tracked_epsilon_is_told_that_it_gets_no_gradient():
    x, gamma, epsilon = tensor(2, 8), tensor(8), torch.tensor(0.5, requires_grad=True)
    with pytest.warns(UserWarning, match="epsilon .* gets no gradient"):
        y, _ = foothill.rms_norm(x, gamma, epsilon=epsilon)
    torch.testing.assert_close(y, torch.nn.functional.rms_norm(x, [8], gamma, 0.5))


@pytest.mark.parametrize(
    ("epsilon", "words"),
    [(torch.ones(2), "an array of shape (2,)"), (torch.ones((), device="meta"), "no value")],
)
def test_a_tensor_that_is_not_one_number_is_no_epsilon(epsilon, words):
    with refused(words):
        foothill.rms_norm(tensor(2, 8), tensor(8), epsilon=epsilon)

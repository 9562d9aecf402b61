"""A torch_npu call is one kernel: only its results are charged, even if it is interrupted."""

import gc
import itertools
import sys

import pytest
import torch
import torch_npu

import foothill


def r(*shape, dtype=torch.bfloat16):
    return torch.randn(shape, dtype=dtype, device="npu:4")


@pytest.mark.parametrize(
    "call",
    [
        torch_npu.npu_fast_gelu,
        torch_npu.npu_swiglu,
        lambda x: torch_npu.npu_geglu(x)[0],
        lambda x: torch_npu.npu_rms_norm(x, x.new_ones(256))[0],
        lambda x: torch_npu.npu_cross_entropy_loss(x, x.new_zeros(512, dtype=torch.long))[0],
        lambda x: torch_npu.npu_fusion_attention(*[x.view(1, 4, 256, 128)] * 3, 4, "BNSD")[0],
        torch.compile(lambda x: torch_npu.npu_fast_gelu(x)),
    ],
)
def test_a_backward_is_charged_for_its_results_alone(call):
    x = r(512, 256).requires_grad_()
    y = call(x)
    grad = torch.ones_like(y)
    gc.collect()
    torch.npu.reset_peak_memory_stats(4)
    before = torch.npu.memory_allocated(4)
    (gradient,) = torch.autograd.grad(y, x, grad, retain_graph=True)
    assert torch.npu.memory_allocated(4) == before + gradient.nbytes
    results = 3 if y.ndim == 4 else 1
    assert torch.npu.max_memory_allocated(4) - before <= (results + 0.1) * x.nbytes


def test_scratch_memory_may_be_larger_than_the_device():
    """The result fills over half of it, and the steps are float32."""
    gc.collect()
    count = torch.npu.mem_get_info(4)[1] // 4 + 1
    assert torch_npu.npu_fast_gelu(r(1).expand(count)).shape == (count,)


EPSILONS = itertools.count(1e-6, 1e-9)


def interrupted_at(step, call):
    """Raises KeyboardInterrupt before that line of Python runs. Returns whether there was one."""
    steps = itertools.count()

    def trace(frame, event, _):
        if event == "line" and next(steps) == step:
            raise KeyboardInterrupt
        return trace

    sys.settrace(trace)
    try:
        call()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(None)
    return next(steps) > step


@pytest.mark.parametrize(
    "call",
    [
        torch_npu.npu_fast_gelu,
        # A new epsilon keeps the device from repeating the call without Python.
        lambda x: torch_npu.npu_add_rms_norm_quant(x, x, x[0], x[0], None, epsilon=next(EPSILONS)),
    ],
)
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_an_interrupt_at_any_line_changes_nothing(call):
    x, wide = r(2, 32), r(2, dtype=torch.float64)
    call(x)
    for step in itertools.count():
        if not interrupted_at(step, lambda: call(x)):
            break
        before = torch.npu.memory_allocated(4)
        kept = x.clone()
        assert torch.npu.memory_allocated(4) >= before + kept.nbytes
        del kept
        with pytest.raises(foothill.AclError, match="must not be float64"):
            wide.repeat_interleave(2)
        assert foothill.core.products.current() is None
        assert torch.is_grad_enabled()
    assert step > 50

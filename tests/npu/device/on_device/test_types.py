"""Types that PyTorch's CPU kernels lack, or add up badly, and autocast's choice of types."""

import itertools

import pytest
import torch
from support import thorough
from torch.nn import functional
from torch.testing import assert_close
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_map, tree_map_only

# These entries test CUDA's own kernels, whatever the type. __rmod__'s samples divide by zero.
NOT_ABOUT_TYPES = "jiterator", "torch.ops.aten._", "__rmod__"
LACKING = [
    pytest.param(op, dtype, id=f"{op.name}.{op.variant_test_name}-{dtype}")
    for op in op_db
    if not op.name.startswith(NOT_ABOUT_TYPES) and op.supported_dtypes("cpu")
    for dtype in sorted(set(op.supported_dtypes("cuda")) - set(op.supported_dtypes("cpu")), key=str)
]


def in_double(value):
    if isinstance(value, torch.dtype) and value.itemsize <= 4:
        return torch.promote_types(value, torch.float64)
    if isinstance(value, torch.Tensor) and (value.is_floating_point() or value.is_complex()):
        return value.to(torch.complex128 if value.is_complex() else torch.float64)
    return value


@pytest.mark.parametrize(("op", "dtype"), LACKING)
@pytest.mark.filterwarnings("ignore")
def test_a_type_that_only_the_cpu_lacks(op, dtype):
    is_exact = not (dtype.is_floating_point or dtype.is_complex)
    samples = list(itertools.islice(op.sample_inputs("cpu", dtype), thorough(None, 4)))
    assert samples
    for sample in samples:
        arguments = sample.input, sample.args, sample.kwargs
        first, args, kwargs = tree_map_only(torch.Tensor, torch.Tensor.npu, arguments)
        if op.name.endswith("rrelu"):
            kwargs = {**kwargs, "training": False}
        result = op(first, *args, **kwargs)

        on_cpu = tree_map_only(torch.Tensor, torch.Tensor.cpu, (sample.input, sample.args, kwargs))
        wide, wide_args, wide_kwargs = tree_map(in_double, on_cpu)
        if op.name.startswith("nan"):
            wide = wide.where(~wide.isnan(), 0)
            if op.name == "nanmean":
                counts = (~sample.input.isnan()).double()
                wide = wide / counts.mean(kwargs.get("dim"), keepdim=True)
            expected = getattr(torch, op.name[3:])(
                wide, kwargs.get("dim"), kwargs.get("keepdim", False)
            )
        else:
            expected = op(wide.double() if is_exact else wide, *wide_args, **wide_kwargs)
        assert result.is_npu
        if not is_exact:
            assert result.dtype.to_real() == dtype.to_real()
        actual, rounded = in_double(result.cpu()), in_double(expected.to(result.dtype))
        is_finite = rounded.isfinite()
        assert torch.equal(actual.isfinite(), is_finite)
        # A complex convolution is a difference of rounded real ones, which cancel.
        slack = 2**-9 * rounded.abs().max().item() if "conv" in op.name else 1e-3
        assert_close(actual[is_finite], rounded[is_finite], rtol=2**-7, atol=slack)


@pytest.mark.parametrize("dtype", [torch.int8, torch.int32, torch.int64])
def test_histc_counts_in_the_type_of_its_input(dtype):
    x, expected = torch.tensor([[0, 1, 1, 3], [1, 2, 0, 1]], dtype=dtype).npu()
    assert_close(torch.histc(x, bins=4, min=0, max=4), expected)
    out = x.new_empty(0)
    assert torch.histc(x, bins=4, min=0, max=4, out=out) is out
    assert_close(out, expected)


def test_a_widened_operator_in_place_and_backward():
    x = torch.tensor([1.26], dtype=torch.half).npu()
    assert x.round_(decimals=1) is x
    assert x.item() == torch.tensor(1.3).half().item()
    x = torch.ones(1, 2, 2, 2, dtype=torch.bfloat16, device="npu", requires_grad=True)
    functional.avg_pool3d(x, 2).sum().backward()
    assert_close(x.grad, torch.full_like(x, 1 / 8))


def test_a_widened_gradient_that_has_no_meta_kernel():
    x = torch.zeros(1, 2, dtype=torch.half, device="npu", requires_grad=True)
    functional.multi_margin_loss(x, torch.tensor([0]).npu()).backward()
    assert_close(x.grad, x.new_tensor([[-0.5, 0.5]]))


def test_a_type_that_cuda_lacks_too_is_still_refused():
    with pytest.raises(RuntimeError, match="not implemented"):
        torch.ones(2, dtype=torch.int32).npu().softmax(0)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize(
    "spread",
    [
        lambda x, rows: x.repeat_interleave(rows.bincount(), 0),
        lambda x, rows: x.repeat_interleave(len(rows) // 2, 0),
        lambda x, rows: x.index_select(0, rows),
        torch.compile(lambda x, rows: x.index_select(0, rows)),
        lambda x, rows: x.gather(0, rows[:, None].expand(-1, 3)),
        lambda x, rows: x[rows],
        torch.compile(lambda x, rows: x[rows]),
        lambda x, rows: x.take(3 * rows[:, None] + torch.arange(3).npu()),
        lambda x, rows: functional.pad(x.T, (4999, 4999), "replicate").T,
        lambda x, rows: functional.embedding_bag(rows[:, None], x, mode="sum"),
        lambda x, rows: functional.embedding(rows, x),
    ],
)
def test_a_gradient_that_sums_copies_is_rounded_once(spread, dtype):
    """Sums of these eighths are exact in float32."""
    x = torch.ones(2, 3, dtype=dtype, device="npu", requires_grad=True)
    grad = torch.randint(8, (2, 5000, 3)) / 8
    spread(x, torch.arange(10000).npu() // 5000).backward(grad.flatten(0, 1).to(x))
    assert torch.equal(x.grad.cpu(), grad.sum(1).to(dtype))


@pytest.mark.parametrize(
    ("call", "given", "expected"),
    [
        (lambda x: functional.interpolate(x, scale_factor=2), torch.bfloat16, torch.bfloat16),
        (
            lambda x: functional.interpolate(x, 3, mode="bicubic", antialias=True),
            torch.bfloat16,
            torch.bfloat16,
        ),
        (lambda x: functional.rms_norm(x, [2]), torch.bfloat16, torch.bfloat16),
        (lambda x: torch.ops.aten.norm.Scalar(x), torch.bfloat16, torch.float32),
        (lambda x: torch.ops.aten.norm.ScalarOpt_dim(x, 2, [0]), torch.bfloat16, torch.float32),
        (lambda x: functional.layer_norm(x, [2]), torch.bfloat16, torch.float32),
        (lambda x: torch.linalg.vecdot(x, x), torch.float32, torch.float32),
    ],
)
def test_autocast_has_a_device_s_lists(call, given, expected):
    with torch.autocast("npu", torch.bfloat16):
        assert call(torch.ones(1, 1, 2, 2, dtype=given, device="npu")).dtype == expected


def test_autocast_to_float32():
    x = torch.ones(2, 2, dtype=torch.bfloat16, device="npu")
    with torch.autocast("npu", torch.float32):
        assert x.mm(x).dtype == torch.float32


def test_binary_cross_entropy_is_refused_under_autocast(monkeypatch):
    half = torch.full((2,), 0.5, device="npu")
    expected = functional.binary_cross_entropy(half, half)
    with torch.autocast("npu"):
        with pytest.raises(RuntimeError, match="unsafe to autocast"):
            functional.binary_cross_entropy(half, half)
        monkeypatch.setenv("FOOTHILL_NPU_LIMITS", "off")
        assert functional.binary_cross_entropy(half, half) == expected


@pytest.mark.parametrize(("dynamic", "scales"), [(True, [8, 4]), (False, [4, 4])])
def test_a_grad_scaler_s_fifth_argument_is_dynamic(dynamic, scales):
    weight = torch.nn.Parameter(torch.zeros(1, device="npu"))
    optimizer, scaler = (
        torch.optim.SGD([weight], 1),
        torch.npu.amp.GradScaler(4, 2, 0.5, 1, dynamic),
    )
    for slope, scale in zip([1, torch.inf], scales, strict=True):
        optimizer.zero_grad()
        scaler.scale(weight.sum() * slope).backward()
        assert weight.grad.item() == 4 * slope
        scaler.step(optimizer)
        scaler.update()
        assert (weight.item(), scaler.get_scale()) == (-1, scale)
    assert not torch.npu.amp.GradScaler(dynamic=dynamic, enabled=False).is_enabled()

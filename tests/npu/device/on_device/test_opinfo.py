"""PyTorch's own database of operators gives the CPU's results, gradients and `out=` behaviour."""

import contextlib
import itertools

import pytest
import torch
from support import thorough
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

NO_SPARSE_TENSORS = NotImplementedError, "(?i)sparse"
# In bfloat16, PyTorch picks a more accurate algorithm for these on the CPU alone.
ROUNDS_DIFFERENTLY = AssertionError, "not close"
# docs/reference/npu.md lists them too.
EXCEPTIONS = {
    "to_sparse": NO_SPARSE_TENSORS,
    "sparse.sampled_addmm": NO_SPARSE_TENSORS,
    "sparse.mm.reduce": NO_SPARSE_TENSORS,
    "nn.functional.linear_cross_entropy.chunked": ROUNDS_DIFFERENTLY,
    "nn.functional.linear_cross_entropy.chunked_none": ROUNDS_DIFFERENTLY,
}
# The CPU adds these gradients up in bfloat16. The device adds them in float32 and rounds once.
FLOAT32_SUMS = {
    "_unsafe_masked_index",
    "nn.functional.embedding_bag",
    "nn.functional.pad.replicate_negative",
}


def name_of(op):
    return f"{op.name}.{op.variant_test_name}".rstrip(".")


def copy_to(device, value):
    """A tensor keeps its strides and offset, and what lies around it in its storage."""
    if isinstance(value, torch.Tensor):
        if value.layout != torch.strided:
            return value.to(device)
        whole = (
            torch.empty(0, dtype=value.dtype).set_(value.untyped_storage()).to(device, copy=True)
        )
        copy = whole.as_strided(value.shape, value.stride(), value.storage_offset()).detach()
        return (copy.conj() if value.is_conj() else copy).requires_grad_(value.requires_grad)
    is_cpu = isinstance(value, str | torch.device) and str(value) == "cpu"
    return device if is_cpu else value


def arguments_on(device, op, sample):
    first, args, kwargs = tree_map(
        lambda value: value if isinstance(value, torch.Size) else copy_to(device, value),
        (sample.input, sample.args, sample.kwargs),
    )
    if op.name == "tensor_split":  # PyTorch wants its indices on the CPU
        args = sample.args
    if op.is_factory_function:
        kwargs["device"] = device
    return (first, *args), kwargs


def tensors_in(values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]


def run(op, args, kwargs, weight_type=torch.float32):
    """Returns the results, and the gradients of a weighted sum of them."""
    results = op(*args, **kwargs)
    inputs = [tensor for tensor in tensors_in((args, kwargs)) if tensor.requires_grad]
    # An eigenvector's phase is arbitrary, so its gradient exists only through its magnitude.
    weigh = torch.abs if op.name == "linalg.eig" else lambda tensor: tensor
    outputs = [weigh(tensor) for tensor in tensors_in(results) if tensor.requires_grad]
    if not inputs or not outputs:
        return results, []
    weights = [
        torch.linspace(1, 2, out.numel()).to(weight_type).view(out.shape).to(out) for out in outputs
    ]
    return results, torch.autograd.grad(outputs, inputs, weights, allow_unused=True)


def run_with_float32_sums(op, args, kwargs):
    """As `run` in bfloat16, but the gradients are computed in float32 and then rounded."""
    results, _ = run(op, args, kwargs)
    widened = tree_map_only(
        torch.Tensor, lambda x: x.float() if x.is_floating_point() else x, (args, kwargs)
    )
    _, gradients = run(op, *widened, weight_type=torch.bfloat16)
    return results, tree_map_only(torch.Tensor, torch.Tensor.bfloat16, gradients)


def assert_agree(actual, expected, values_too):
    for one, other in zip(tree_leaves(actual), tree_leaves(expected), strict=True):
        if not isinstance(other, torch.Tensor):
            assert one == other or (one != one and other != other)
            continue
        assert (one.device.type, one.shape, one.dtype) == ("npu", other.shape, other.dtype)
        if values_too:
            torch.testing.assert_close(one.cpu(), other, equal_nan=True)


def run_into_empty_outputs(op, args, kwargs, like, device):
    out = tree_map(lambda tensor: tensor.new_empty(0, device=device), like)
    with torch.no_grad():
        op(*args, **kwargs, out=out if isinstance(out, torch.Tensor) else tuple(out))
    return out


def compare(op, call):
    """Returns the CPU's results. If the CPU refuses the call, the device must refuse it too."""
    state = torch.get_rng_state()
    try:
        expected = call("cpu")
    except (RuntimeError, TypeError) as refusal:
        with pytest.raises(type(refusal)):
            call("npu")
        return None
    is_random = not torch.equal(state, torch.get_rng_state())
    assert_agree(call("npu"), expected, values_too=not is_random and "empty" not in op.name)
    return expected


def check(op, sample):
    widens = name_of(op) in FLOAT32_SUMS and sample.input.dtype == torch.bfloat16
    run_on = {"npu": run, "cpu": run_with_float32_sums if widens else run}
    found = compare(op, lambda device: run_on[device](op, *arguments_on(device, op, sample)))
    if found and op.supports_out and tensors_in(found[0]):
        compare(
            op,
            lambda device: run_into_empty_outputs(
                op, *arguments_on(device, op, sample), found[0], device
            ),
        )
    return found is not None


def types_to_check(op):
    """float32 and bfloat16. For an operator that takes neither, the first type that it does."""
    supported = op.supported_dtypes("cpu")
    others = [torch.int64, torch.complex64, torch.float8_e4m3fn]
    usual = {torch.float32, torch.bfloat16} & set(supported)
    return usual or [dtype for dtype in others if dtype in supported][:1]


def check_samples(op):
    assert types_to_check(op), "it takes none of the types"
    for dtype in types_to_check(op):
        needs_gradient = op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
        samples = op.sample_inputs("cpu", dtype, requires_grad=needs_gradient)
        computed = [check(op, sample) for sample in itertools.islice(samples, thorough(None, 4))]
        assert any(computed), f"the CPU computed no sample in {dtype}"


# The jiterator's entries are CUDA programs. Those with no type on the CPU are CUDA kernels.
OPERATORS = [op for op in op_db if op.supported_dtypes("cpu") and "jiterator" not in op.name]


@pytest.mark.parametrize("op", OPERATORS[:: thorough(1, 8)], ids=name_of)
@pytest.mark.filterwarnings("ignore")
def test_operator(op, monkeypatch):
    monkeypatch.setenv("FOOTHILL_NPU_LIMITS", "off")
    # The database reseeds around each random operator, which would hide that it drew.
    monkeypatch.setattr("torch.testing._utils.freeze_rng_state", contextlib.nullcontext)
    monkeypatch.setattr("torch.manual_seed", lambda seed: None)
    if name_of(op) in EXCEPTIONS:
        kind, words = EXCEPTIONS[name_of(op)]
        with pytest.raises(kind, match=words):
            check_samples(op)
    else:
        check_samples(op)

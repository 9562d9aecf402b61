"""Which arrays are read, and how: NumPy, PyTorch and DLPack."""

import numpy as np
import pytest
import torch
from samples import each_sample, each_sample_with_out
from support import BF16, F16, F32, assert_same_bytes, laid_out, normal, refused, to_torch
from torch.autograd import forward_ad

import foothill


class Foreign:
    """An array of a library that foothill has never heard of."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@each_sample()
def test_tensors_give_tensors(sample):
    results = sample.map(lambda array: to_torch(laid_out(array, "transposed")))()
    assert all(isinstance(result, torch.Tensor) for result in results)
    assert_same_bytes(results, sample())


@each_sample()
def test_dlpack_gives_numpy(sample):
    results = sample.map(lambda array: Foreign(to_torch(laid_out(array, "transposed"))))()
    assert all(isinstance(result, np.ndarray | np.generic) for result in results)
    assert_same_bytes(results, sample())


@each_sample_with_out
def test_writing_a_tensor_raises_its_version(sample):
    out = [to_torch(np.zeros_like(result)) for result in sample()]
    versions = [result._version for result in out]
    assert_same_bytes(sample.map(to_torch)(out), sample())
    assert all(result._version > before for result, before in zip(out, versions, strict=True))


@pytest.mark.parametrize("dtype", [F16, BF16, F32])
def test_other_byte_order_is_refused(dtype):
    with refused("x is byte-swapped"):
        foothill.exp_segsum(normal(4, dtype).view(dtype.newbyteorder()))


@pytest.mark.parametrize(
    ("x", "word"),
    [
        ([1.0, 2.0], "list"),
        ("text", "text"),
        (np.ma.masked_array(normal(3)), "masked"),
        (np.array([None]), "object"),
        (np.array(["a"]), "str"),
        (np.zeros(2, "M8[s]"), "datetime64"),
        (np.zeros(2, np.complex64), "complex64"),
        (torch.zeros(2, dtype=torch.int64), "int64"),
        (torch.zeros(2).to_sparse(), "sparse"),
        (Foreign(torch.zeros(2, dtype=torch.complex64)), "complex64"),
        (Foreign(torch.zeros(2, device="meta")), "CPU"),
    ],
)
def test_unusable_input(x, word):
    with refused("x is", word):
        foothill.exp_segsum(x)


def test_negated_views():
    x = to_torch(normal(5))
    assert_same_bytes(foothill.exp_segsum(torch._neg_view(x)), foothill.exp_segsum(-x))
    with refused("out", "negated"):
        foothill.exp_segsum(x, out=torch._neg_view(torch.zeros(5, 5)))


def test_gradients_are_never_dropped_silently():
    x = torch.nn.Parameter(to_torch(normal(5)))
    for source, out in [
        (x, torch.zeros(5, 5)),
        (x.detach(), torch.zeros(5, 5, requires_grad=True)),
    ]:
        with refused("out", "gradient"):
            foothill.exp_segsum(source, out=out)
        assert not out.any()
    with refused("x2 requires a gradient"):
        foothill.add_rms_norm_quant(normal(5), x, normal(5), 1)
    with refused("x requires a gradient"):
        foothill.reference.exp_segsum(x)
    for primal in (x, x.detach()):
        with forward_ad.dual_level(), refused("tangent"):
            foothill.exp_segsum(forward_ad.make_dual(primal, torch.ones(5)))
    with refused("tangent"):
        torch.func.jacfwd(foothill.exp_segsum)(x.detach())
    with torch.no_grad():
        assert_same_bytes(foothill.exp_segsum(x), foothill.exp_segsum(normal(5)))


def test_tensors_without_memory_are_refused():
    freed = torch.zeros(8)[4:]
    freed.untyped_storage().resize_(0)
    for hollow in (freed, torch._efficientzerotensor(3)):
        with refused("no memory"):
            foothill.exp_segsum(hollow)


def test_results_ignore_the_default_device():
    x = torch.zeros(3)
    with torch.device("meta"):
        result = foothill.exp_segsum(x)
    assert torch.equal(result, torch.ones(3, 3).tril())


@pytest.mark.parametrize("convert", [np.asarray, to_torch])
def test_large_outputs_ask_for_huge_pages(convert):
    result = foothill.exp_segsum(convert(normal((64, 256))))
    middle = np.asarray(result)[32].ctypes.data
    with open("/proc/self/smaps") as maps:
        for line in maps:
            if "-" in (first := line.split()[0]):
                low, high = (int(bound, 16) for bound in first.split("-"))
            elif first == "VmFlags:" and low <= middle < high:
                flags = line.split()
    assert "hg" in flags

"""Storage formats through copies and files. calls/test_formats.py has the calls themselves."""

import copy
import io
import pickle
from collections import OrderedDict

import pytest
import torch
import torch_npu
from torch.testing import assert_close
from torch_npu import Format, get_npu_format, npu_format_cast


def saved(value):
    torch.save(value, file := io.BytesIO())
    return io.BytesIO(file.getvalue())


@pytest.mark.parametrize("wrap", [lambda x: x, torch.nn.Parameter])
@pytest.mark.parametrize(
    "duplicate",
    [copy.deepcopy, lambda x: torch.load(saved(x)), lambda x: pickle.loads(pickle.dumps(x))],
)
def test_a_copy_keeps_the_format(duplicate, wrap):
    x = torch.randn(2, 3).npu()
    original = {"nz": wrap(npu_format_cast(x, 29)), "nd": wrap(x)}
    copies = duplicate(original)
    assert_close(copies, original)
    assert list(map(get_npu_format, copies.values())) == [Format.FRACTAL_NZ, Format.ND]


def test_a_file_with_a_format_loads_on_the_cpu():
    x = torch.randn(2, 3)
    assert_close(torch.load(saved(npu_format_cast(x.npu(), 29)), map_location="cpu"), x)


def test_the_operator_too_returns_a_tensor_that_has_the_format():
    x = torch.ones(2, 3).npu().T
    assert torch.ops.npu.npu_format_cast(x, 2) is x


def test_a_file_that_torch_npu_wrote():
    x = torch.arange(6.0).npu()

    class AsTorchNpuSaves:
        def __reduce__(self):
            arguments = x._typed_storage(), 1, (2, 2), (1, 2), False, OrderedDict(), 29
            return torch_npu.utils.storage._rebuild_npu_tensor, arguments

    loaded = torch.load(saved(AsTorchNpuSaves()), weights_only=True)
    assert (loaded.tolist(), get_npu_format(loaded)) == ([[1, 3], [2, 4]], Format.FRACTAL_NZ)
    assert torch.load(saved(AsTorchNpuSaves()), map_location="cpu").is_cpu

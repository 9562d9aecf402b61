"""npu_format_cast and get_npu_format, and the module's numbers for types."""

from types import SimpleNamespace

import pytest
import torch

import foothill
from foothill.npu.calls.table import CONSTANTS, FUNCTIONS

npu = SimpleNamespace(**FUNCTIONS, **CONSTANTS)


@pytest.mark.parametrize(("rank", "name"), [(1, "ND"), (3, "ND"), (4, "NCHW"), (5, "NCDHW")])
def test_a_new_tensor_s_format(rank, name):
    found = npu.get_npu_format(torch.ones([2] * rank))
    assert found is npu.Format[name]
    assert str(found) == f"{found}" == name


def test_a_vector_cannot_be_nz():
    assert npu.get_npu_format(npu.npu_format_cast(torch.ones(4), 29)) == 2


def test_a_tensor_that_has_the_format_is_returned_itself():
    x = torch.ones(2, 3, requires_grad=True)
    assert npu.npu_format_cast(x, 2) is npu.npu_format_cast(input=x, dst=torch.ones(1)) is x
    tiled = npu.npu_format_cast(x, 29)
    assert tiled.data_ptr() != x.data_ptr()
    assert npu.npu_format_cast(tiled, acl_format=npu.Format.FRACTAL_NZ) is tiled


@pytest.mark.parametrize("number", [29, 50, 54])
def test_every_overload(number):
    model = npu.npu_format_cast(torch.zeros(2, 2), number, customize_dtype=npu.int4)
    for target in (number, model):
        x = torch.ones(2, 3, requires_grad=True)
        (y := npu.npu_format_cast(x, target)).backward(x.detach() * 3)
        assert (npu.get_npu_format(x), npu.get_npu_format(y)) == (2, number)
        assert x.grad.tolist() == [[3] * 3] * 2
        assert npu.npu_format_cast_(z := torch.ones(2, 3), target) is z
        assert (npu.get_npu_format(z), z.tolist()) == (number, [[1] * 3] * 2)
    assert "Tensor src" in str(torch.ops.npu.npu_format_cast_.default._schema)
    assert "int acl_format" in str(torch.ops.npu.npu_format_cast_.acl_format._schema)


def test_every_type_has_a_number():
    assert (npu.float32, npu.float16, npu.int8, npu.bfloat16, npu.int4) == (256, 257, 258, 283, 285)
    codes, scale = torch.ones(2, 8, dtype=torch.int8), torch.ones(2)
    for name in ("bfloat16", "float16", "int8"):
        y = npu.npu_quant_matmul(codes, codes.T, scale, output_dtype=getattr(npu, name))
        assert (y.dtype, y.tolist()) == (getattr(torch, name), [[8, 8]] * 2)
    assert npu.npu_dynamic_quant(codes.half(), dst_type=npu.int4)[0].shape == (2, 1)
    with pytest.raises(foothill.AclError, match="output_dtype is 265"):
        npu.npu_quant_matmul(codes, codes.T, scale, output_dtype=npu.int64)

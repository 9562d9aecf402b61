"""The calls that concern storage, and the module's numbers for types."""

from types import SimpleNamespace

import pytest
import torch
from support import compiled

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


@pytest.mark.parametrize(("number", "c0"), [(50, 16), (51, 32), (52, 2), (53, 4), (54, 8)])
def test_a_tiling_changes_neither_shape_nor_values(number, c0):
    packed = torch.arange(32, dtype=torch.uint8).view(4, 8)
    tiling = {"customize_dtype": torch.float8_e4m3fn, "input_dtype": npu.float4_e2m1fn_x2}
    for tiled in (
        npu.npu_format_cast(packed, number, **tiling),
        npu.npu_format_cast_(packed.clone(), number, **tiling),
    ):
        assert str(npu.get_npu_format(tiled)) == f"FRACTAL_NZ_C0_{c0}"
        assert (tiled.dtype, tiled.tolist()) == (packed.dtype, packed.tolist())


def test_an_empty_tensor_with_a_format():
    x = npu.empty_with_format(size=(2, 3), dtype=torch.int8, device="cpu", acl_format=29)
    assert (x.shape, x.dtype, npu.get_npu_format(x)) == ((2, 3), torch.int8, 29)
    x = npu.empty_with_format([2, 1, 3, 4])
    assert (x.shape, x.dtype, npu.get_npu_format(x)) == ((2, 1, 3, 4), torch.float32, 2)


def test_which_comes_first_of_the_transpose_and_the_reshape():
    x = torch.arange(6).view(2, 3)
    assert npu.npu_confusion_transpose(x, [1, 0], [3, 2], True).tolist() == [[0, 3], [1, 4], [2, 5]]
    assert npu.npu_confusion_transpose(x, [1, 0], [3, 2], False).tolist() == [[0, 2, 4], [1, 3, 5]]


def test_a_transpose_copies_and_saves_no_tensor():
    leaf = torch.ones(2, 3, requires_grad=True)
    y = npu.npu_confusion_transpose(x := leaf * 2, [0, 1], [2, 3], True)
    x.zero_()
    y.sum().backward()
    assert y.tolist() == leaf.grad.tolist() == [[2] * 3] * 2


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_a_prefetch_of_a_parameter_compiles(backend):
    weight, x = torch.nn.Parameter(torch.eye(2)), torch.tensor([[1.0, 2]])
    assert npu.npu_prefetch(weight, x, 8) is None

    def layer(x):
        FUNCTIONS["npu_prefetch"](weight, x, 8)
        return x @ weight

    assert compiled(layer, backend, fullgraph=True)(x).tolist() == [[1, 2]]


def test_every_type_has_a_number():
    assert (npu.float32, npu.float16, npu.int8, npu.bfloat16, npu.int4) == (256, 257, 258, 283, 285)
    codes, scale = torch.ones(2, 8, dtype=torch.int8), torch.ones(2)
    for name in ("bfloat16", "float16", "int8"):
        y = npu.npu_quant_matmul(codes, codes.T, scale, output_dtype=getattr(npu, name))
        assert (y.dtype, y.tolist()) == (getattr(torch, name), [[8, 8]] * 2)
    assert npu.npu_dynamic_quant(codes.half(), dst_type=npu.int4)[0].shape == (2, 1)
    with pytest.raises(foothill.AclError, match="output_dtype is 265"):
        npu.npu_quant_matmul(codes, codes.T, scale, output_dtype=npu.int64)

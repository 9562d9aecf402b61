"""What the records cannot hold: int4 tensors, large weights, and the size of an NZ weight."""

import inspect

import numpy as np
import pytest
from acl.calling import assert_refused, call, prepared, run, upload
from acl.records import RECORDS
from acl.records.products import transposed, weight_quant
from acl.records.record import SUMMED, output
from support import BF16, F16, normal

import foothill
from foothill import acl
from foothill.reference import rounding


def assert_right(actual, exact):
    bound = rounding.ulp(exact, actual.dtype.name) / 2 + SUMMED * abs(exact).max()
    assert (abs(actual.astype(np.float64) - exact) <= bound).all()


def int4_tensor(values, shape, strides, offset=0):
    """`values` are in the order of their addresses."""
    halves = np.concatenate([np.zeros(offset, np.uint8), values.flatten().astype(np.uint8) & 15])
    _, address = upload(halves[::2] | halves[1::2] << 4)
    return acl.aclCreateTensor(shape, acl.ACL_INT4, strides, offset, 2, None, address)


def weight_quant_arguments(x, weight, scale, group_size, y):
    optional = "antiquantOffset", "quantScale", "quantOffset", "bias"
    given = {"x": x, "weight": weight, "antiquantScale": scale, "antiquantGroupSize": group_size}
    return {**given, **{f"{name}Optional": None for name in optional}, "y": y}


@pytest.mark.parametrize("rows", [1, 3, 300])
@pytest.mark.parametrize(
    ("depth", "width", "group_size", "order"),
    [
        (96, 39, 32, "F"),
        (32, 1, 0, "F"),
        (2, 6, 0, "F"),
        (70, 3, 64, "F"),
        (33, 6, 0, "C"),
        (5, 2, 0, "C"),
    ],
)
def test_an_int4_weight(rows, depth, width, group_size, order, stream):
    weight = np.random.default_rng(0).integers(-8, 8, (depth, width))
    x, y = normal((rows, depth), F16), output(rows, width, dtype=F16)
    scale = transposed(normal((-(-depth // (group_size or depth)), width), F16, 1))
    strides = (1, depth) if order == "F" else None
    handle = int4_tensor(weight.flatten(order), weight.shape, strides, offset=6)
    run("aclnnWeightQuantBatchMatmulV2", **weight_quant_arguments(x, handle, scale, group_size, y))
    assert_right(
        y, weight_quant(x.astype("f8"), weight, scale.astype("f8"), None, None, group_size)
    )


@pytest.mark.parametrize(
    ("shape", "strides", "offset"),
    [
        ((3, 4), (1, 4), 0),
        ((4, 4), (1, 5), 0),
        ((4, 4), (2, 8), 0),
        ((4, 4), (-1, 4), 4),
        ((4, 4), (1, 4), 1),
        ((), None, 0),
    ],
)
def test_an_int4_tensor_must_fill_whole_bytes(shape, strides, offset, stream):
    assert acl.aclCreateTensor(shape, acl.ACL_INT4, strides, offset, 2, None, None) is None
    assert "must fill whole bytes" in acl.aclGetRecentErrMsg()


def test_an_int4_weight_is_checked_in_half_bytes(stream):
    def status(handle, depth, width):
        x, scale, y = normal((1, depth), F16), normal((width,), F16), output(1, width, dtype=F16)
        return call("aclnnWeightQuantBatchMatmulV2", weight_quant_arguments(x, handle, scale, 0, y))

    values = np.zeros(32)
    assert_refused(status(int4_tensor(values, (8, 4), (1, 8)), 4, 8), "weight has shape (8, 4)")
    assert_refused(status(int4_tensor(values, (8, 4), None), 16, 2), "weight has shape (8, 4)")
    assert_refused(status(int4_tensor(values, (8, 5), (1, 8)), 8, 5), "weight", "block")


def test_other_operators_refuse_int4(stream):
    handle = int4_tensor(np.zeros(4), (4,), None)
    arguments = {"tensors": [handle], "dim": 0, "out": int4_tensor(np.zeros(4), (4,), None)}
    assert_refused(call("aclnnCat", arguments), "tensors[0] is int4")


@pytest.mark.parametrize("dtype", [F16, BF16])
def test_a_large_weight_is_widened_in_panels(dtype):
    x, weight = normal((2, 300, 1100), "f4"), transposed(normal((2, 1100, 500), dtype, 1))
    run("aclnnMatmul", self=x, mat2=weight, out=(out := output(2, 300, 500)), cubeMathType=0)
    assert_right(out, x.astype("f8") @ weight.astype("f8"))


@pytest.mark.parametrize("product", [None, "a2"])
@pytest.mark.parametrize(
    "name",
    [
        *("aclnnMm", "aclnnBatchMatMul", "aclnnMatmul", "aclnnMv", "aclnnTransMatmulWeight"),
        *("aclnnWeightQuantBatchMatmulV2", "aclnnFusedInferAttentionScoreV2"),
    ],
)
def test_the_usual_call_is_one_kernel(name, product):
    nulls = dict.fromkeys(inspect.signature(getattr(acl, f"{name}GetWorkspaceSize")).parameters)
    with foothill.product(product):
        assert prepared(name, nulls | RECORDS[name].samples()[0].arguments).call().task.kernel


def test_the_size_of_a_weight(stream):
    size_of = acl.aclnnCalculateMatmulWeightSizeV2
    assert size_of(acl.aclCreateIntArray([17, 576]), acl.ACL_FLOAT16) == (32 * 576, 0)
    assert size_of([3, 1, 1], acl.ACL_INT8) == (3 * 16 * 16, 0)
    assert_refused(size_of(None, acl.ACL_FLOAT16)[1], "tensorShape", code=161001)
    assert_refused(size_of([4, 4], acl.ACL_INT32)[1], "dataType is int32")
    for shape in [4], [4, -1], [2**40, 2**40]:
        assert_refused(size_of(shape, acl.ACL_FLOAT16)[1], "tensorShape is")

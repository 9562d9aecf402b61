"""foothill.acl, with a test for every row of the pages' error tables."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from support import BF16, F16, F32, F64, assert_same_bytes, bits, normal, uniform

import foothill
from foothill import acl, reference

pytestmark = pytest.mark.contract

QUANT, UPSAMPLE, SEGSUM = "AddRmsNormQuant", "UpsampleNearest3dBackward", "ExpSegsumBackward"


def page_example(operator):
    if operator == QUANT:
        return {
            "x1": np.zeros((64, 2), F16),
            "x2": np.zeros((64, 2), F16),
            "gamma": np.zeros(2, F16),
            "scales1": np.ones(2, F32),
            "scales2Optional": np.ones(2, F32),
            "zeroPoints1Optional": np.full(2, 100, np.int32),
            "zeroPoints2Optional": np.full(2, 100, np.int32),
            "axis": -1,
            "epsilon": 1e-6,
            "divMode": True,
            "y1Out": np.zeros((64, 2), np.int8),
            "y2Out": np.zeros((64, 2), np.int8),
            "xOut": np.ones((64, 2), F16),
        }
    if operator == UPSAMPLE:
        return {
            "gradOut": np.arange(1, 33, dtype=F32).reshape((2,) * 5),
            "outputSize": [2, 2, 2],
            "inputSize": [2, 2, 1, 1, 1],
            **dict.fromkeys(["scalesD", "scalesH", "scalesW"], 0.0),
            "gradInput": np.full((2, 2, 1, 1, 1), 2, F32),
        }
    ones = np.ones((1, 1, 1, 4, 4), F32)
    return {"gradOutput": ones, "gradSelf": ones, "gradInput": np.ones((1, 1, 1, 4), F32)}


def first(operator, arguments):
    return getattr(acl, f"aclnn{operator}GetWorkspaceSize")(*arguments.values())


def run(operator, arguments):
    size, executor, status = first(operator, arguments)
    assert status == 0, acl.aclGetRecentErrMsg()
    assert size > 0
    return getattr(acl, f"aclnn{operator}")(np.empty(size, np.uint8), size, executor, None)


@pytest.mark.parametrize(
    ("operator", "output", "expected"),
    [
        (QUANT, "y1Out", [100] * 128),
        (QUANT, "y2Out", [100] * 128),
        (UPSAMPLE, "gradInput", [36, 100, 164, 228]),
        (SEGSUM, "gradInput", [0, 3, 4, 3]),
    ],
)
def test_page_examples(operator, output, expected):
    arguments = page_example(operator)
    assert run(operator, arguments) == 0
    assert arguments[output].ravel().tolist() == expected


@pytest.mark.parametrize(
    ("operator", "name"),
    [
        (operator, name)
        for operator in (QUANT, UPSAMPLE, SEGSUM)
        for name in page_example(operator)
        if not name.endswith("Optional")
    ],
)
def test_null_is_reported_before_any_other_fault(operator, name):
    arguments = {**dict.fromkeys(page_example(operator), "bad"), name: None}
    assert first(operator, arguments) == (0, None, 161001)
    assert name in acl.aclGetRecentErrMsg()


def test_other_ways_to_leave_an_argument_out():
    assert first(SEGSUM, page_example(SEGSUM) | {"gradSelf": acl.tensor(None)})[2] == 161001
    assert acl.aclnnExpSegsumBackwardGetWorkspaceSize(normal(1))[2] == 161001
    assert "gradSelf" in acl.aclGetRecentErrMsg()


def ndhwc(array):
    return acl.tensor(array, format=acl.ACL_FORMAT_NDHWC)


@pytest.mark.parametrize(
    ("operator", "name", "value"),
    [
        *[
            (operator, name, value.astype(np.int64))
            for operator in (QUANT, UPSAMPLE, SEGSUM)
            for name, value in page_example(operator).items()
            if isinstance(value, np.ndarray)
        ],
        (QUANT, "gamma", np.ones(2, F32)),
        (QUANT, "gamma", np.ones((1, 2), F16)),
        (QUANT, "scales1", np.ones(2, BF16)),
        (QUANT, "scales1", np.ones(1, F32)),
        (QUANT, "scales1", 1.0),
        (QUANT, "scales1", 1),
        (QUANT, "scales2Optional", np.ones(0, F32)),
        (QUANT, "zeroPoints2Optional", np.ones(2, F32)),
        (QUANT, "y1Out", np.ones((64, 2), np.uint8)),
        (QUANT, "y1Out", acl.tensor(np.ones((64, 2), F16), dtype=acl.ACL_HIFLOAT8)),
        (QUANT, "y1Out", acl.tensor(np.ones((64, 2), np.uint8), dtype=99)),
        (QUANT, "y2Out", np.ones((2, 64), np.int8)),
        (QUANT, "xOut", np.ones(2, F16)),
        (QUANT, "epsilon", -1.0),
        (UPSAMPLE, "gradInput", np.ones((2, 2, 1, 1, 1), F64)),
        (UPSAMPLE, "gradOut", np.ones((2, 2, 2, 2), F32)),
        (UPSAMPLE, "outputSize", [2, 2]),
        (UPSAMPLE, "outputSize", [2, 0, 2]),
        (UPSAMPLE, "outputSize", [2, 2, 3]),
        (UPSAMPLE, "inputSize", [1, 1, 1]),
        (UPSAMPLE, "inputSize", [2, 2, 1, -1, 1]),
        (UPSAMPLE, "inputSize", [2, 3, 1, 1, 1]),
        (UPSAMPLE, "inputSize", [2, 2, 1, 1, 2]),
        (UPSAMPLE, "gradOut", np.ones((2, 3, 2, 2, 2), F32)),
        (UPSAMPLE, "gradOut", np.ones((0, 2, 2, 2, 2), F32)),
        (UPSAMPLE, "gradInput", np.ones((2, 2, 1, 1), F32)),
        (UPSAMPLE, "gradInput", ndhwc(np.ones((2, 2, 1, 1, 1), F32))),
        (UPSAMPLE, "scalesH", 3.0),
        (SEGSUM, "gradOutput", np.ones((1, 1, 1, 4, 5), F32)),
        (SEGSUM, "gradSelf", np.ones((1, 1, 4, 4), F32)),
        (SEGSUM, "gradSelf", np.ones((1, 1, 1, 4, 4), F16)),
        (SEGSUM, "gradInput", np.ones((1, 1, 4), F32)),
        (SEGSUM, "gradInput", np.ones((1, 1, 1, 4), BF16)),
    ],
)
def test_invalid_argument(operator, name, value):
    assert first(operator, {**page_example(operator), name: value}) == (0, None, 161002)
    assert name in acl.aclGetRecentErrMsg()


@pytest.mark.parametrize(("rank", "status"), [(3, 161002), (4, 0), (5, 0), (6, 161002)])
def test_segsum_ranks(rank, status):
    ones = np.ones((2,) * rank, F32)
    assert acl.aclnnExpSegsumBackwardGetWorkspaceSize(ones, ones, ones[0].copy())[2] == status


def test_labelled_types():
    x, gamma, scales = normal((5, 8), BF16), normal(8, BF16), uniform(8, 0.1, 1)
    y, unused = np.zeros((2, 5, 8), np.uint8)
    arguments = page_example(QUANT) | dict.fromkeys(["zeroPoints1Optional", "zeroPoints2Optional"])
    arguments |= {"x1": acl.tensor(bits(x), dtype=acl.ACL_BF16), "x2": x, "gamma": gamma}
    arguments |= {"scales1": scales, "scales2Optional": None, "xOut": np.zeros_like(x)}
    arguments["y1Out"], arguments["y2Out"] = (
        acl.tensor(codes, dtype=acl.ACL_HIFLOAT8) for codes in (y, unused)
    )
    assert run(QUANT, arguments) == 0
    assert_same_bytes(y, reference.add_rms_norm_quant(x, x, gamma, scales, dtype="hifloat8")[0])
    assert not unused.any()


def test_an_unused_y2_may_be_y1():
    arguments = page_example(QUANT) | {"scales2Optional": None, "zeroPoints2Optional": None}
    assert run(QUANT, arguments | {"y2Out": arguments["y1Out"]}) == 0


def test_empty_batch():
    arguments = page_example(QUANT)
    arguments |= {name: arguments[name][:0] for name in ("x1", "x2", "y1Out", "y2Out", "xOut")}
    assert run(QUANT, arguments) == 0


@pytest.mark.parametrize("input_size", [(2, 1, 2, 3, 5), (2, 5, 1, 2, 3)])
def test_ndhwc_input_size_in_either_order(input_size):
    grad, out = normal((2, 2, 4, 7, 5)), np.zeros((2, 1, 2, 3, 5), F32)
    arguments = {"gradOut": ndhwc(grad), "outputSize": (2, 4, 7), "inputSize": input_size}
    assert run(UPSAMPLE, page_example(UPSAMPLE) | arguments | {"gradInput": ndhwc(out)}) == 0
    assert_same_bytes(out, foothill.upsample_nearest3d_backward(grad, (1, 2, 3), layout="NDHWC"))


def test_axis_matters_only_to_a_product():
    assert run(QUANT, page_example(QUANT) | {"axis": 3}) == 0
    with foothill.product("a2"):
        statuses = [first(QUANT, page_example(QUANT) | {"axis": a})[2] for a in (-3, -2, 2, 3)]
    assert statuses == [161002, 0, 0, 161002]


@pytest.mark.cpu_only
def test_zero_scale_is_reported_by_the_second_phase():
    arguments = page_example(QUANT) | {"scales2Optional": np.zeros(2, F32)}
    assert run(QUANT, arguments) == 161002
    assert "scales2Optional" in acl.aclGetRecentErrMsg()
    assert not arguments["y1Out"].any()


def test_second_phase_refusals_leave_the_executor_usable():
    arguments = page_example(SEGSUM)
    size, executor, _ = first(SEGSUM, arguments)
    workspace, second = np.empty(size, np.uint8), acl.aclnnExpSegsumBackward
    assert second(None, size, executor, None) == 161001
    assert second(workspace, size, None, None) == 161001
    assert second(workspace, size - 1, executor, None) == 161002
    assert second(workspace[1:], size, executor, None) == 161002
    assert second(workspace, size, "executor", None) == 161002
    assert second(workspace, size, executor, "stream") == 161002
    assert acl.aclnnAddRmsNormQuant(workspace, size, executor, None) == 161002
    assert (arguments["gradInput"] == 1).all()
    assert second(workspace, size, executor, None) == 0
    assert second(workspace, size, executor, None) == 161002
    assert "already" in acl.aclGetRecentErrMsg()


def test_a_tensor_resized_between_the_phases():
    arguments = page_example(SEGSUM) | {"gradInput": torch.zeros(1, 1, 1, 4)}
    size, executor, _ = first(SEGSUM, arguments)
    arguments["gradInput"].resize_(10**6)
    assert acl.aclnnExpSegsumBackward(np.empty(size, np.uint8), size, executor, None) == 161002


def test_the_message_belongs_to_its_thread_and_is_read_once():
    acl.aclnnExpSegsumBackwardGetWorkspaceSize(None, None, None)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(acl.aclGetRecentErrMsg).result() is None
    assert "gradOutput" in acl.aclGetRecentErrMsg()
    assert acl.aclGetRecentErrMsg() is None

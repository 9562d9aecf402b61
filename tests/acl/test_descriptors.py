"""The lives of scalars and tensor lists, and their misuse."""

import numpy as np
import pytest
from acl.calling import assert_refused, call, download, run, upload
from support import F32

from foothill import acl

pytestmark = pytest.mark.usefixtures("stream")

INVALID = acl.ACL_ERROR_INVALID_PARAM


def sum_with(alpha, dtype=np.float64):
    """The arguments of out = 0 + alpha * 1."""
    return {
        "self": np.zeros(1, dtype),
        "other": np.ones(1, dtype),
        "alpha": alpha,
        "out": np.zeros(1, dtype),
    }


def new_tensor():
    return upload(np.ones(2, F32))[0]


@pytest.mark.parametrize(
    ("value", "code", "dtype", "expected"),
    [
        (0.1, acl.ACL_DOUBLE, np.float64, 0.1),
        (0.1, acl.ACL_FLOAT, np.float64, float(np.float32(0.1))),
        (0.1, acl.ACL_FLOAT16, np.float64, float(np.float16(0.1))),
        (0.1, acl.ACL_BF16, np.float64, 0.10009765625),
        (1e9, acl.ACL_FLOAT16, np.float64, np.inf),
        (True, acl.ACL_BOOL, np.float64, 1),
        (-128, acl.ACL_INT8, np.int64, -128),
        (2.0, acl.ACL_FLOAT, np.int64, 2),
        (2**63 - 1, acl.ACL_INT64, np.int64, 2**63 - 1),
        (2**64 - 1, acl.ACL_UINT64, np.uint64, 2**64 - 1),
        (2**64 - 1, acl.ACL_UINT64, np.float64, 2.0**64),
    ],
)
def test_a_scalar_holds_its_value_in_its_type(value, code, dtype, expected):
    run("aclnnAdd", **(arguments := sum_with(acl.aclCreateScalar(value, code), dtype)))
    assert arguments["out"].item() == expected


@pytest.mark.parametrize(
    ("value", "code", "words"),
    [
        (None, acl.ACL_FLOAT, "value is missing"),
        ("1", acl.ACL_FLOAT, "must be a number"),
        (128, acl.ACL_INT8, "int8 cannot hold"),
        (-1, acl.ACL_UINT8, "value is -1"),
        (0.5, acl.ACL_INT32, "must be an integer"),
        (2, acl.ACL_BOOL, "True or False"),
        (1, acl.ACL_HIFLOAT8, "hifloat8"),
        (1, acl.ACL_DT_UNDEFINED, "dataType is -1"),
    ],
)
def test_a_scalar_that_cannot_be_made(value, code, words):
    assert acl.aclCreateScalar(value, code) is None
    assert words in acl.aclGetRecentErrMsg()


@pytest.mark.parametrize("form", [lambda handle: handle, int])
def test_a_scalars_handle_is_never_taken_for_a_number(form):
    scalar = acl.aclCreateScalar(2.0, acl.ACL_FLOAT)
    run("aclnnAdd", **(arguments := sum_with(form(scalar))))
    assert arguments["out"] == 2
    assert acl.aclDestroyScalar(form(scalar)) == 0
    assert_refused(call("aclnnAdd", arguments), "alpha", "has been destroyed")
    assert_refused(acl.aclDestroyScalar(form(scalar)), "has been destroyed", code=INVALID)


def test_a_handle_of_the_wrong_kind():
    scalar, tensor = acl.aclCreateScalar(2.0, acl.ACL_FLOAT), new_tensor()
    listed = acl.aclCreateTensorList([new_tensor()])
    assert_refused(call("aclnnAdd", sum_with(tensor)), "alpha", "is a live tensor")
    assert_refused(call("aclnnAdd", sum_with(1) | {"self": scalar}), "self", "is a live scalar")
    assert_refused(call("aclnnAdd", sum_with(1) | {"out": listed}), "out", "is a live tensor list")
    for wrong in (tensor, scalar):
        arguments = {"tensors": wrong, "dim": 0, "out": new_tensor()}
        assert_refused(call("aclnnCat", arguments), "tensors", "must be a live tensor list")
    assert_refused(acl.aclDestroyScalar(tensor), "is a live tensor", code=INVALID)
    assert_refused(acl.aclDestroyTensor(listed), "is a live tensor list", code=INVALID)
    assert_refused(acl.aclDestroyTensorList(scalar), "is a live scalar", code=INVALID)
    assert acl.aclDestroyScalar(scalar) == acl.aclDestroyTensorList(listed) == 0


def test_a_list_holds_only_live_tensors():
    tensor, dead = new_tensor(), new_tensor()
    assert acl.aclDestroyTensor(dead) == 0
    for wrong in (dead, None, 12345, acl.aclCreateIntArray([1]), np.ones(2)):
        assert acl.aclCreateTensorList([tensor, wrong]) is None
        assert "value[1]" in acl.aclGetRecentErrMsg()
    arguments = {"tensors": [tensor, None], "dim": 0, "out": tensor}
    assert_refused(call("aclnnCat", arguments), "tensors[1] is missing", code=161001)


def test_destroying_a_list_destroys_its_tensors():
    members = [new_tensor(), new_tensor()]
    listed = acl.aclCreateTensorList(members)
    assert acl.aclDestroyTensorList(listed) == 0
    for status in (*map(acl.aclDestroyTensor, members), acl.aclDestroyTensorList(listed)):
        assert status == INVALID
    assert acl.aclDestroyTensorList(None) == acl.aclDestroyScalar(None) == 0


def test_a_list_whose_tensor_was_destroyed():
    kept, dead = new_tensor(), new_tensor()
    listed = acl.aclCreateTensorList([kept, dead])
    assert acl.aclDestroyTensor(dead) == 0
    arguments = {"tensors": listed, "dim": 0, "out": np.zeros(4, F32)}
    assert_refused(call("aclnnCat", arguments), "tensors[1]", "has been destroyed")
    assert_refused(acl.aclDestroyTensorList(listed), "array[1]", "destroyed", code=INVALID)
    assert acl.aclDestroyTensor(kept) == 0


def test_a_list_that_holds_one_tensor_twice_computes_but_cannot_be_destroyed():
    listed, (out, address) = acl.aclCreateTensorList([new_tensor()] * 2), upload(np.zeros(4, F32))
    run("aclnnCat", tensors=listed, dim=0, out=out)
    assert download(address, result := np.zeros(4, F32)) == 0
    assert result.tolist() == [1] * 4
    assert_refused(acl.aclDestroyTensorList(listed), "array[1] is array[0] again", code=INVALID)


def test_finalize_lists_and_ends_them(capsys):
    scalar = acl.aclCreateScalar(1, acl.ACL_INT8)
    acl.aclCreateTensorList([])
    assert acl.aclFinalize() == 0
    assert {"leaked 1 scalar", "leaked 1 tensor list"} <= {
        line.rpartition(": ")[2] for line in capsys.readouterr().err.splitlines()
    }
    assert acl.aclCreateScalar(1, acl.ACL_INT8) is acl.aclCreateTensorList([]) is None
    assert acl.aclInit(None) == 0
    assert_refused(call("aclnnAdd", sum_with(scalar)), "has been destroyed")

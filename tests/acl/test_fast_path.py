"""Every operator through the C library, where a repeated call must act as the first one did."""

import ctypes
import weakref

import numpy as np
import pytest
from acl.calling import TYPE_CODES, call, download, run
from acl.test_every_operator import OPERATORS, SAMPLES, assert_right, fresh, reference, tensors

import foothill
from foothill import acl
from foothill._native import acl as native
from foothill.acl import doorway, toolkit
from foothill.acl.runtime import blocks, handles, queues

NUMBERS = {"double": ctypes.c_double, "float": ctypes.c_float, "int64_t": ctypes.c_int64}
POINTER = ctypes.c_void_p


class Client:
    """Makes calls as a C program does, and counts those that reach Python."""

    def __init__(self, stream, monkeypatch):
        self.library, self.stream = ctypes.CDLL(toolkit.home() / "lib64/libopapi.so"), stream
        self.entries, answer = [], doorway._answer
        monkeypatch.setattr(
            doorway, "_answer", lambda name, *rest: (self.entries.append(name), answer(name, *rest))
        )

    def create(self, kind, *arguments):
        function = getattr(self.library, f"aclCreate{kind}")
        function.restype = POINTER
        return POINTER(function(*arguments))

    def tensor(self, array, address):
        shape, rank = (ctypes.c_int64 * array.ndim)(*array.shape), ctypes.c_uint64(array.ndim)
        code, zero = TYPE_CODES[array.dtype.name], ctypes.c_int64(0)
        return self.create("Tensor", shape, rank, code, None, zero, 2, None, zero, POINTER(address))

    def argument(self, c_type, name, value, addresses):
        if value is None:
            return None
        if isinstance(value, np.ndarray):
            return self.tensor(value, addresses[name])
        if c_type == "const aclTensorList*":
            members = [self.tensor(x, addresses[f"{name}[{i}]"]) for i, x in enumerate(value)]
            return self.create("TensorList", (POINTER * len(value))(*members), POINTER(len(value)))
        if c_type == "const aclIntArray*":
            values = (ctypes.c_int64 * len(value))(*value)
            return self.create("IntArray", values, POINTER(len(value)))
        if c_type == "const aclScalar*":
            held = np.array(value, np.float64 if isinstance(value, float) else np.int64)
            return self.create("Scalar", POINTER(held.ctypes.data), TYPE_CODES[held.dtype.name])
        return value.encode() if isinstance(value, str) else NUMBERS.get(c_type, int)(value)

    def call(self, name, arguments, addresses):
        given = [
            self.argument(*p, arguments[p.name], addresses) for p in OPERATORS[name].parameters
        ]
        size, executor = ctypes.c_uint64(), POINTER()
        first_phase = getattr(self.library, f"{name}GetWorkspaceSize")
        status = first_phase(*given, ctypes.byref(size), ctypes.byref(executor))
        return status or getattr(self.library, name)(None, size, executor, POINTER(self.stream))


@pytest.fixture
def client(stream, monkeypatch):
    return Client(stream, monkeypatch)


def allocated(arguments):
    return {label: acl.aclrtMalloc(x.nbytes or 1)[0] for label, x in tensors(arguments).items()}


def upload(arguments, addresses):
    for label, array in tensors(arguments).items():
        size = array.nbytes
        assert acl.aclrtMemcpy(addresses[label], size, array.tobytes(), size, 1) == 0


@pytest.mark.parametrize("name", SAMPLES)
def test_a_repeat_enters_no_python_and_reads_the_present_values(name, client):
    for sample in [sample for sample in SAMPLES[name] if not sample.is_refused][:6]:
        addresses = allocated(fresh(name, sample))
        for turn in range(2):
            arguments = fresh(name, sample)
            for array in tensors(arguments).values():
                if turn and array.dtype.kind == "f":
                    with np.errstate(all="ignore"):
                        array /= 2
            expected = reference(name, arguments)
            upload(arguments, addresses)
            client.entries.clear()
            assert client.call(name, arguments, addresses) == 0, acl.aclGetRecentErrMsg()
            assert bool(client.entries) == (turn == 0)
            assert acl.aclrtSynchronizeStream(client.stream) == 0, acl.aclGetRecentErrMsg()
            for output in expected:
                assert download(addresses[output], arguments[output]) == 0
            assert_right(name, arguments, expected)


def test_a_repeat_follows_the_product_and_the_mode(client, monkeypatch):
    (sample,) = [sample for sample in SAMPLES["aclnnRmsNorm"] if sample.product == "a2"]
    given = "aclnnRmsNorm", sample.arguments, allocated(sample.arguments)
    assert client.call(*given) == client.call(*given) == 0
    with foothill.product("a2"):
        assert client.call(*given) == 161002
    monkeypatch.setenv("FOOTHILL_PRODUCT", "a2")
    monkeypatch.setenv("FOOTHILL_NPU_LIMITS", "off")
    assert client.call(*given) == 0
    monkeypatch.delenv("FOOTHILL_NPU_LIMITS")
    assert client.call(*given) == 161002
    with foothill.product(None):
        assert client.call(*given) == 0


def test_a_repeat_refuses_an_index_that_has_gone_out_of_range(client):
    table, rows = np.zeros((4, 3), np.float16), np.ones((2, 3), np.float16)
    arguments = {"selfRef": table, "dim": 0, "index": np.array([0, 2]), "source": rows}
    addresses = allocated(arguments)
    for index, status in ([0, 2], 0), ([1, 4], 161002), ([3, 3], 0):
        upload(arguments | {"index": np.array(index)}, addresses)
        assert client.call("aclnnInplaceIndexCopy", arguments, addresses) == 0
        assert acl.aclrtSynchronizeStream(client.stream) == status
        assert status == 0 or "index holds 4" in acl.aclGetRecentErrMsg()
        assert download(addresses["selfRef"], result := table.copy()) == 0
        assert np.flatnonzero(result[:, 0]).tolist() == ([] if status else sorted(set(index)))


def test_plans_go_with_their_memory(client):
    arguments = fresh("aclnnMul")
    kept, freed = allocated(arguments), allocated(arguments)
    for addresses in (kept, freed, freed):
        assert client.call("aclnnMul", arguments, addresses) == 0
    lease = weakref.ref(blocks.at(freed["other"]).lease)
    assert native.count_calls() == 2
    assert acl.aclrtFree(freed["other"]) == 0
    assert native.count_calls() == 1
    assert lease() is None


@pytest.mark.slow
def test_plans_are_bounded_and_a_busy_one_stays(client):
    x = np.ones(1, np.float32)
    addresses = allocated({"selfRef": x})

    def scale(factor):
        assert client.call("aclnnInplaceMuls", {"selfRef": x, "other": factor}, addresses) == 0

    scale(-1)
    for factor in range(native.MOST_CALLS + 100):
        scale(factor)
        client.entries.clear()
        scale(-1)
        assert not client.entries
    assert len(handles.find("stream", client.stream, queues.Stream).native.take_launches()) < (
        native.MOST_CALLS + 2
    )
    assert native.MOST_CALLS // 2 <= native.count_calls() <= native.MOST_CALLS


def test_equal_scalars_of_another_sign_or_type_get_plans_of_their_own():
    ones, out = np.ones(2, np.float32), np.empty(2, np.float32)
    for zero in (0.0, -0.0):
        run("aclnnMuls", self=ones, other=zero, out=out)
        assert np.signbit(out).tolist() == [np.signbit(zero)] * 2
    run("aclnnArange", start=-1.0, end=2.0**60, step=2.0**59, out=out)
    assert call("aclnnArange", {"start": -1, "end": 2**60, "step": 2**59, "out": out}) == 161002

"""A repeated call skips Python's checks. Whatever differs from the first call must still count."""

import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
import torch
from samples import each_sample, each_sample_with_out
from support import assert_same_bytes, normal, refused, to_torch
from torch.autograd import forward_ad

import foothill
from foothill import add_rms_norm_quant, exp_segsum, reference
from foothill.core.plans import Call

libraries = pytest.mark.parametrize("convert", [np.asarray, to_torch])


@libraries
@each_sample()
def test_a_repeat_reads_its_own_arrays_and_skips_python(sample, convert, monkeypatch):
    other = sample.map(lambda array: np.roll(array, 1))
    expected = other.map(np.asfortranarray)()
    for _ in range(2):  # the very first tensor only introduces PyTorch
        sample.map(convert)()
    monkeypatch.delattr(Call, "run")
    assert_same_bytes(other.map(convert)(), expected)


@each_sample_with_out
def test_a_repeat_writes_its_own_outputs(sample):
    expected = sample()
    for _ in range(2):
        out = [torch.zeros_like(to_torch(result)) for result in expected]
        assert_same_bytes(sample.map(to_torch)(out), expected)
        assert [result._version for result in out] == [1] * len(out)


@libraries
def test_one_array_in_two_roles(convert):
    a, b, gamma = (convert(normal((3, 11), seed=seed)) for seed in range(3))
    for x1, x2 in [(a, a), (a, b), (b, b), (b, a)]:
        expected = reference.add_rms_norm_quant(x1, x2, gamma, 0.1)
        assert_same_bytes(add_rms_norm_quant(x1, x2, gamma, 0.1), expected)


def test_attributes_held_in_arrays():
    x = normal(12)
    for value in (0.5, 2.0):
        held = np.array(value, np.float32)
        expected = reference.add_rms_norm_quant(x, x, x, value, epsilon=value)
        assert_same_bytes(add_rms_norm_quant(x, x, x, held, epsilon=held), expected)
    for size in (2, 3):
        assert foothill.upsample_nearest3d(normal((1,) * 5), np.full(3, size)).size == size**3


@libraries
def test_overlap_and_zero_scales_are_checked_every_time(convert):
    buffer = convert(normal(40))
    exp_segsum(buffer[:4], out=buffer[4:20].reshape(4, 4))
    with refused("overlaps"):
        exp_segsum(buffer[:4], out=buffer[3:19].reshape(4, 4))
    add_rms_norm_quant(buffer, buffer, buffer, buffer + 9)
    with refused("scales1"):
        add_rms_norm_quant(buffer, buffer, buffer, buffer * 0)


def test_a_call_under_a_mock_does_not_answer_for_later_ones(monkeypatch):
    negated = torch._neg_view(torch.ones(2, 7))
    with monkeypatch.context() as patch:
        patch.setattr(torch.Tensor, "is_neg", lambda _: False)
        for _ in range(2):
            foothill.dynamic_quant(negated)
    assert foothill.dynamic_quant(negated)[0].tolist() == [[-127] * 7] * 2


def test_flags_and_modes_are_checked_every_time():
    x, out = torch.ones(7), np.zeros((7, 7), np.float32)
    expected = exp_segsum(x, out=out).copy()
    out.flags.writeable = False
    with refused("read-only"):
        exp_segsum(x, out=out)
    exp_segsum(-x)
    for _ in range(2):
        assert_same_bytes(exp_segsum(torch._neg_view(-x)), expected)
    with foothill.product("950"), refused("950"):
        exp_segsum(x)
    with forward_ad.dual_level(), refused("tangent"):
        exp_segsum(forward_ad.make_dual(x, x))
    x.untyped_storage().resize_(24)
    with refused("no memory"):
        exp_segsum(x)
    weight = torch.ones(7, requires_grad=True)
    with torch.no_grad():
        exp_segsum(weight)
    assert exp_segsum(weight).requires_grad


def test_types_that_dlpack_cannot_tell_apart():
    codes = torch.zeros(4, dtype=torch.uint8)
    for _ in range(3):
        foothill.hifloat8.decode(codes)
    with refused("uint4"):
        foothill.hifloat8.decode(codes.view(torch.uint4))


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
def test_a_read_only_output_after_one_that_numpy_only_exports_as_such():
    a, immutable = normal((1, 3)), bytes(4)
    doubtful, _ = np.broadcast_arrays(np.zeros((), np.float32), np.zeros(1))
    with suppress(foothill.AclError):  # NumPy means to make it read-only
        for _ in range(3):
            foothill.norm(a, out=doubtful)
    with refused("read-only"):
        foothill.norm(a, out=np.ndarray(1, np.float32, immutable, strides=doubtful.strides))
    assert not any(immutable)


def test_no_argument_is_kept_alive():
    x = normal(13)
    add_rms_norm_quant(x, x, x.copy(), 0.5, out=(None, None, x))
    watcher = weakref.ref(x)
    del x
    assert watcher() is None


def test_threads_that_churn_the_cache():
    a = np.ones(3000, np.float32)
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda n: foothill.normf(n, a), [*range(1, 3000)] * 3))
    assert results == [np.float32(n**0.5) for n in range(1, 3000)] * 3

"""Outputs that cannot be written safely are refused, and a refused call writes nothing."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from samples import SAMPLES, each_sample_with_out
from support import F32, assert_same_bytes, normal, refused

import foothill
from foothill.core.tensor import overlap


def blank_outputs(sample):
    return [np.zeros_like(result) for result in sample()]


def read_only(array):
    array.flags.writeable = False
    return array


@each_sample_with_out
@pytest.mark.parametrize(
    ("spoil", "word"),
    [
        (read_only, "read-only"),
        (lambda a: as_strided(a, strides=(0, *a.strides[1:])), "itself"),
        (lambda a: a[1:], "shape"),
        (lambda a: a.astype(np.int64), "int64"),
        (lambda a: a.tolist(), "list"),
    ],
)
def test_bad_last_output(sample, spoil, word):
    out = blank_outputs(sample)
    with refused("out", word):
        sample([*out[:-1], spoil(out[-1])])
    assert not any(result.view(np.uint8).any() for result in out)


@each_sample_with_out
def test_output_over_an_input(sample):
    out = blank_outputs(sample)
    name, source = next(iter(sample.arrays.items()))
    buffer = np.zeros(source.nbytes + out[0].nbytes, np.uint8)
    moved = sample.map(lambda array: np.ndarray(array.shape, array.dtype, buffer), [name])
    out[0] = np.ndarray(out[0].shape, out[0].dtype, buffer, offset=source.nbytes - 1)
    with refused("overlaps", name):
        moved(out)
    out[0] = np.ndarray(out[0].shape, out[0].dtype, buffer, offset=source.nbytes)
    assert_same_bytes(moved(out), moved())


@pytest.mark.parametrize("name", ["x1", "x2"])
@pytest.mark.parametrize(
    "case",
    ["add_rms_norm_quant int8", "add_rms_norm_quant wide", "add_rms_norm_quant stepwise hifloat8"],
)
@pytest.mark.parametrize("order", "CF")
def test_residual_in_place(case, name, order):
    sample = SAMPLES[case].with_special_values().map(lambda array: array.copy(order))
    expected = sample()
    assert_same_bytes(sample([None, None, sample.arrays[name]]), expected)


def test_residual_must_be_exactly_the_input():
    x, gamma = normal((5, 4)), np.ones(4, F32)
    for x1, out in [(x[:4], x[1:]), (x[:4], x[:4].T), (x, x[::-1])]:
        with refused("overlaps x1"):
            foothill.add_rms_norm_quant(x1, x1.copy(), gamma, 1, out=(None, None, out))
    with refused("overlaps gamma"):
        foothill.add_rms_norm_quant(x, x.copy(), x[0], 1, out=(None, None, x))


def test_outputs_may_not_share():
    x, y = normal((5, 4)), np.zeros((5, 4), np.int8)
    with refused("y2", "overlaps", "y1"):
        foothill.add_rms_norm_quant(x, x, x[0], 1, scales2=2, out=(y, y, None))


def test_interleaved_slices_of_one_buffer_are_accepted():
    buffer, gamma = normal((6, 24)), normal(8)
    x1, x2, x = buffer[:, 0::3], buffer[:, 1::3], buffer[:, 2::3]
    codes = np.zeros((6, 16), np.int8)
    expected = foothill.add_rms_norm_quant(x1, x2, gamma, 0.1, scales2=0.2)
    out = codes[:, :8], codes[:, 8:], x
    foothill.add_rms_norm_quant(x1, x2, gamma, 0.1, scales2=0.2, out=out)
    assert_same_bytes(out, expected)


def test_self_overlap_is_decided_exactly():
    rng, a = np.random.default_rng(0), normal((3, 2, 4, 5))
    outcomes = set()
    for _ in range(300):
        strides = rng.integers(1, 60, 3) * 2
        starts = np.sort((np.indices((3, 2, 4)).T @ strides).ravel())
        out = as_strided(np.zeros(400, F32), (3, 2, 4), strides)
        outcomes.add(collides := bool((np.diff(starts) < 4).any()))
        if collides:
            with refused("overlaps itself"):
                foothill.norm(a, out=out)
        else:
            assert_same_bytes(foothill.norm(a, out=out), foothill.norm(a))
    assert outcomes == {True, False}


def test_undecided_overlap_says_so(monkeypatch):
    monkeypatch.setattr(overlap, "_MAX_WORK", 1)
    buffer = np.zeros(2_000_000, F32)
    a = as_strided(buffer, (31, 29, 17), (4 * 36674, 4 * 6119, 4 * 8569))
    out = as_strided(buffer[64023:], (31, 29), (4 * 12223, 4 * 12224))
    with refused("too intricate"):
        foothill.norm(a, out=out)


def test_failed_allocation_is_a_memory_error():
    for length in (2**28, 2**40, (2**30, 2**30)):
        with pytest.raises(MemoryError):
            foothill.exp_segsum(np.broadcast_to(np.float32(0), length))

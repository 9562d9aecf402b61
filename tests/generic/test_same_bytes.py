"""A result does not depend on strides, alignment, threads, the instruction set or the batch."""

import ctypes
import mmap

import numpy as np
import pytest
import torch
from samples import each_sample, each_sample_with_out
from support import (
    BF16,
    GUARDED_LAYOUTS,
    LAYOUTS,
    MAP_NORESERVE,
    assert_guards_intact,
    assert_same_bytes,
    bits,
    laid_out,
    normal,
)

import foothill
from foothill import ops
from foothill.backends.cpu import settings


def on_baseline(sample):
    isa = settings.get_isa()
    settings.set_isa("baseline")
    expected = sample()
    settings.set_isa(isa)
    return expected


@each_sample()
def test_instruction_sets_and_threads(sample, isa):
    for variant in (sample, sample.with_special_values()):
        foothill.set_num_threads(1)
        expected = on_baseline(variant)
        for threads in (1, 2, 3, 7):
            foothill.set_num_threads(threads)
            assert_same_bytes(variant(), expected)


@each_sample()
def test_input_views(sample, isa):
    expected = on_baseline(sample)
    for layout in LAYOUTS:
        views = sample.map(lambda array, layout=layout: laid_out(array, layout))
        for view in views.arrays.values():
            view.flags.writeable = False
        assert_same_bytes(views(), expected)
        assert_same_bytes(list(views.arrays.values()), list(sample.arrays.values()))


@each_sample_with_out
def test_output_views_and_the_bytes_around_them(sample, isa):
    expected = on_baseline(sample)
    for layout, make in LAYOUTS.items():
        out = [make(result.shape, result.dtype) for result in expected]
        assert all(result is given for result, given in zip(sample(out), out, strict=True))
        assert_same_bytes(out, expected)
        for array in out if layout in GUARDED_LAYOUTS else []:
            assert_guards_intact(array)


@each_sample()
@pytest.mark.parametrize("axis", [0, -1])
def test_broadcast_inputs(sample, axis):
    views = sample.map(lambda array: np.broadcast_to(array.take([0], axis), array.shape))
    assert_same_bytes(views(), views.map(np.ascontiguousarray)())


@each_sample(lambda sample: sample.is_batched)
def test_rows_ignore_their_neighbours(sample):
    sample = sample.with_special_values()
    whole = sample()
    for row in range(2):
        alone = sample.map(lambda array, row=row: array[row : row + 1], sample.data)
        assert_same_bytes(alone(), [result[row : row + 1] for result in whole])


@each_sample(lambda sample: sample.function is not foothill.upsample_nearest3d)
def test_computed_nans_are_positive_and_quiet(sample, isa):
    for result in map(np.asarray, sample.with_special_values()()):
        if result.dtype.kind not in "iu":
            nans = result[np.isnan(result.astype(np.float64))]
            assert (bits(nans) == bits(np.array(np.nan, result.dtype))).all()


@each_sample()
def test_flush_to_zero_is_ignored_and_restored(sample):
    def shrink(array):
        return (array.astype(np.float64) * 2.0**-130).astype(array.dtype)

    tiny = sample.map(shrink, sample.data)
    expected, subnormal = tiny(), np.float32(1e-40)
    assert torch.set_flush_denormal(True)
    try:
        actual, still_flushing = tiny(), subnormal * np.float32(1) == 0
    finally:
        torch.set_flush_denormal(False)
    assert still_flushing
    assert_same_bytes(actual, expected)


@each_sample_with_out
@pytest.mark.huge
def test_offsets_past_32_bits_of_elements(sample):
    def spread(array):
        """Only the pages that hold elements are ever touched."""
        step = 2**36 // len(array)
        memory = mmap.mmap(-1, 2**36, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | MAP_NORESERVE)
        far = np.ndarray(array.shape, array.dtype, memory, 0, (step, *array.strides[1:]))
        far[...] = array
        return far

    expected = sample()
    out = [spread(np.zeros_like(result)) for result in expected]
    assert_same_bytes(sample.map(spread, sample.data)(out), expected)


@pytest.mark.parametrize("mode", [0x400, 0x800, 0xC00], ids=["down", "up", "toward zero"])
def test_tables_ignore_the_rounding_mode(mode):
    x = np.arange(mode // 0x200, dtype=np.float32).reshape(1, 1, 1, 1, -1)
    operators = "upsample_nearest3d", "upsample_nearest3d_backward"

    def results(module):
        return [
            getattr(module, name)(x, (1, 1, size)) for name in operators for size in range(1, 90)
        ]

    libm = ctypes.CDLL("libm.so.6")
    assert libm.fesetround(mode) == 0
    try:
        actual = results(foothill)
    finally:
        libm.fesetround(0)
    assert_same_bytes(actual, results(foothill.reference))


def test_python_numbers_ignore_flush_to_zero():
    x, tiny = np.ones(1, np.float32), np.float32([3e-39])
    torch.set_flush_denormal(True)
    try:
        results = foothill.add_rms_norm_quant(x, x, tiny, 1e-39)[0], foothill.normf(1, [3e-39])
    finally:
        torch.set_flush_denormal(False)
    assert_same_bytes(results, [np.int8([3]), tiny[0]])


def test_the_row_kernels_on_views_threads_and_special_values(isa):
    x, gamma = normal((3, 40, 20_001), BF16), normal(20_001)
    x[0, 0, :3] = np.nan, np.inf, -0.0

    def results(x):
        quantized = ops.quantize.quantize(x, gamma, None, "hifloat8", -1, True)
        return *ops.rms_norm.rms_norm(x, gamma), *ops.rms_norm.add_rms_norm(x, x, gamma), quantized

    foothill.set_num_threads(1)
    expected = results(x)
    foothill.set_num_threads(3)
    for layout in LAYOUTS:
        assert_same_bytes(results(laid_out(x, layout)), expected)

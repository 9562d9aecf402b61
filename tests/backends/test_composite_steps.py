"""The CPU's small kernels: dequantising, copying rows by index, and element-wise steps."""

import functools

import ml_dtypes
import numpy as np
import pytest
from support import LAYOUTS, assert_same_bytes, laid_out, normal

import foothill
from foothill.backends import cpu
from foothill.core import tensor

each_layout = pytest.mark.parametrize("layout", ["before a fence", "after a fence", "transposed"])


def launch(describe, *arrays, **options):
    views = [None if array is None else tensor.read("operand", array) for array in arrays]
    kernel = describe(*[view and view.spec for view in views], **options)
    kernel.run(*[view.address if view else 0 for view in views])


@each_layout
@pytest.mark.parametrize("dtype", ["f2", ml_dtypes.bfloat16, "f4"])
@pytest.mark.parametrize("shape", [(1, 1), (3, 37), (2, 4101)])
def test_dequantizing_rounds_each_step_to_float32(shape, dtype, layout, isa):
    sums = (normal(shape) * 2**27).astype("i4")
    terms = (
        normal(shape[1:], dtype, 1),
        normal((shape[0], 1), seed=2) / 2.0**20,
        normal(shape, seed=3),
    )
    scale, row_scale, bias = (np.broadcast_to(laid_out(term, layout), shape) for term in terms)
    y = LAYOUTS[layout](shape, np.dtype(dtype))
    launch(cpu.dequantize, laid_out(sums, layout), scale, row_scale, bias, y)
    assert_same_bytes(y, (sums.astype("f4") * scale.astype("f4") * row_scale + bias).astype(dtype))
    launch(cpu.dequantize, sums, None, row_scale, None, y)
    assert_same_bytes(y, (sums.astype("f4") * row_scale).astype(dtype))


def test_a_type_that_cannot_be_converted_is_refused(isa):
    x, y = np.ones((2, 3), "i4"), np.zeros((2, 3), "f4")
    with pytest.raises(foothill.AclError, match="cannot convert"):
        launch(cpu.dequantize, x, np.ones((2, 3), "f8"), None, None, y)
    assert not y.any()


@each_layout
@pytest.mark.parametrize("dtype", ["i1", "f2", "i4", "f8"])
def test_rows_are_copied_only_if_every_index_is_in_range(dtype, layout, isa):
    before, rows = ((50 * normal(s, seed=len(s))).astype(dtype) for s in [(3, 4, 2, 5), (3, 10)])
    table, rows = laid_out(before, layout), laid_out(rows, layout)
    for wrong in (12, -2, 2**32):
        indices = np.array([0, 1, wrong])
        with pytest.raises(foothill.AclError, match="out of range"):
            launch(cpu.indexed_copy, table, rows, indices, writes_table=True, lowest_index=-1)
    assert_same_bytes(table, before)
    launch(cpu.indexed_copy, table, rows, np.int32([11, -1, 4]), writes_table=True, lowest_index=-1)
    before.reshape(12, 10)[[11, 4]] = rows[::2]
    assert_same_bytes(table, before)
    launch(cpu.indexed_copy, table, rows, np.int32([7, 0, 7]), writes_table=False, lowest_index=0)
    assert_same_bytes(rows, before.reshape(12, 10)[[7, 0, 7]])


def test_a_repeated_index_is_refused_on_request(isa):
    table, rows = np.zeros((1, 4, 2), "f4"), np.ones((3, 2), "f4")
    options = {"writes_table": True, "lowest_index": 0, "refuses_repeats": True}
    with pytest.raises(foothill.AclError, match="repeated"):
        launch(cpu.indexed_copy, table, rows, np.array([2, 0, 2]), **options)
    assert not table.any()


@each_layout
@pytest.mark.parametrize("dtype", ["f2", ml_dtypes.bfloat16, "f4"])
@pytest.mark.parametrize("shape", [(1, 1), (3, 37), (9, 4101)])
def test_elementwise_arithmetic_is_float32s(shape, dtype, layout, isa):
    a, b = normal(shape, dtype), np.broadcast_to(normal(shape[1:], seed=1), shape)
    wide, factor = a.astype("f4"), np.float32(0.3)
    for function, second, exact in [
        ("copy", None, wide),
        ("add", b, wide + factor * b),
        ("multiply", b, wide * b),
        ("divide", b, wide / b),
        ("scale", None, wide * factor),
        ("sine", None, np.sin(a.astype("f8")).astype("f4")),
        ("cosine", None, np.cos(a.astype("f8")).astype("f4")),
    ]:
        y = laid_out(a, layout)  # in place
        launch(functools.partial(cpu.elementwise, function), y, second, y, factor=0.3)
        with np.errstate(over="ignore"):
            assert_same_bytes(y, exact.astype(dtype))


def test_silu_over_float32s_range(isa):
    a = np.float32([*np.linspace(-87, 90, 2001), 1e30, np.inf, -1e30, np.nan])
    launch(functools.partial(cpu.elementwise, "silu"), a, None, y := np.empty_like(a))
    with np.errstate(over="ignore"):
        np.testing.assert_allclose(y, a / (1 + np.exp(-a.astype("f8"))), rtol=2**-21)


@each_layout
@pytest.mark.parametrize("dtype", ["i1", "f2", "f4", "i8"])
def test_a_copy_keeps_every_bit(dtype, layout, isa):
    source = np.frombuffer(np.random.default_rng(0).bytes(8 * 3 * 4101), dtype).reshape(-1, 4101)
    target = LAYOUTS[layout](source.shape, source.dtype)
    launch(lambda a, _, y: cpu.copy(a, y), source, None, target)
    assert np.ascontiguousarray(target).tobytes() == source.tobytes()

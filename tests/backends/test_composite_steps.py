"""The CPU's kernels that dequantise, and that copy rows by index."""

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
        normal((shape[0], 1), seed=2) / 2**20,
        normal(shape, seed=3),
    )
    scale, row_scale, bias = (np.broadcast_to(laid_out(term, layout), shape) for term in terms)
    y = LAYOUTS[layout](shape, np.dtype(dtype))
    launch(cpu.dequantize, laid_out(sums, layout), scale, row_scale, bias, y)
    assert_same_bytes(y, (sums.astype("f4") * scale.astype("f4") * row_scale + bias).astype(dtype))
    launch(cpu.dequantize, sums, None, row_scale, None, y)
    assert_same_bytes(y, (sums.astype("f4") * row_scale).astype(dtype))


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

"""Describes operands to the C++ kernels."""

import math
from collections.abc import Sequence

import numpy as np

from foothill import _native
from foothill.backends import DynamicOperands, RowOperands, Spans, lies_channels_last
from foothill.backends.cpu import settings
from foothill.core import dtypes
from foothill.core.errors import AclError, long_prefix_message, zero_scale_message
from foothill.core.operator import Launch
from foothill.core.tensor import Shape, Spec, View

_MOST_SCRATCH_ELEMENTS = 2**19
_TYPE_OF_SIZE = {1: dtypes.UINT8, 2: dtypes.FLOAT16, 4: dtypes.FLOAT32, 8: dtypes.FLOAT64}


def _type(spec: Spec) -> _native.Type:
    settings.apply_environment()  # nearly every kernel's operands pass through here
    return _native.Type[dtypes.FLOAT32 if spec.dtype == dtypes.NUMBER else spec.dtype]


def _axes(spec: Spec, axes: Sequence[int]) -> _native.Axes:
    return _native.Axes([(spec.shape[axis], spec.strides[axis]) for axis in axes])


def _matrix(spec: Spec, column_axes: int = 1) -> _native.Matrix:
    split = spec.rank - column_axes
    rows, columns = _axes(spec, range(split)), _axes(spec, range(split, spec.rank))
    return _native.Matrix(_type(spec), rows, columns)


def row_kernel(
    operands: RowOperands,
    row: Shape,
    epsilon: float = 0,
    divide: bool = True,
    stepwise: bool = False,
) -> Launch:
    matrices = [spec and _matrix(spec, len(row)) for spec in operands.broadcast(row)]
    messages = [
        zero_scale_message(s.name) if s else "" for s in (operands.scales1, operands.scales2)
    ]
    return Launch(_native.AddRmsNormQuant(matrices, epsilon, divide, stepwise, messages), operands)


def rms_norm_backward(operands: Sequence[Spec], row: Shape) -> Launch:
    return Launch(
        _native.RmsNormBackward(*[_matrix(spec, len(row)) for spec in operands]), operands
    )


def dynamic_quant(operands: DynamicOperands, epsilon: float) -> Launch:
    matrices = [spec and _matrix(spec) for spec in operands]
    largest = dtypes.LARGEST[operands.y.dtype]
    return Launch(_native.DynamicQuant(matrices, epsilon, largest), operands)


def swiglu(x: Spec, y: Spec, column_axes: int) -> Launch:
    return Launch(_native.Swiglu(_matrix(x, column_axes), _matrix(y, column_axes)), (x, y))


def swiglu_backward(grad_y: Spec, x: Spec, grad_x: Spec, column_axes: int) -> Launch:
    operands = grad_y, x, grad_x
    return Launch(
        _native.SwigluBackward(*[_matrix(spec, column_axes) for spec in operands]), operands
    )


def rotary(operands: Sequence[Spec], interleaves: bool, transposes: bool) -> Launch:
    x, cos, sin, y = map(_matrix, operands)
    return Launch(_native.Rotary(x, cos, sin, y, interleaves, transposes), operands)


def upsample(source: Spec, target: Spec, spans: Sequence[Spans], copies_bits: bool) -> Launch:
    channels, channels_last = source.shape[1], lies_channels_last(source, target)
    # A thread's scratch memory holds every channel of the longest span.
    channels_last &= channels * int((spans[2].end - spans[2].begin).max()) <= _MOST_SCRATCH_ELEMENTS
    batch, line = ((0,), (4, 1)) if channels_last else ((0, 1), (4,))

    def volume(spec: Spec) -> _native.Volume:
        _, _, depth, height, _ = spec.strides
        return _native.Volume(_type(spec), _axes(spec, batch), depth, height, _axes(spec, line))

    d, h, w = (_native.Spans(*axis) for axis in spans)
    line_channels = channels if channels_last else 1
    kernel = _native.Upsample(volume(source), volume(target), d, h, w, line_channels, copies_bits)
    return Launch(kernel, (source, target))


def exp_segsum(x: Spec, out: Spec) -> Launch:
    return Launch(_native.ExpSegsum(_matrix(x), _matrix(out)), (x, out))


def exp_segsum_backward(grad_output: Spec, output: Spec, grad_input: Spec) -> Launch:
    operands = grad_output, output, grad_input
    return Launch(_native.ExpSegsumBackward(*map(_matrix, operands)), operands)


def norm(a: Spec, out: Spec) -> Launch:
    return Launch(_native.Norm(_matrix(a), _matrix(out, 0)), (a, out))


def prefix_norms(a: Spec, n: Spec, out: Spec) -> Launch:
    """The kernel answers rising lengths in one pass, so they are sorted here."""
    row = _matrix(a)

    def launch(a_address: int, n_address: int, out_address: int) -> None:
        distinct, places = np.unique(View(n, n_address, None).numpy(), return_inverse=True)
        if distinct.size and int(distinct[-1]) > a.size:
            raise AclError(long_prefix_message(distinct[-1], a.size))
        lengths = np.maximum(distinct.astype(np.int64), 1)
        norms = np.empty(lengths.size, np.float32)
        kernel = _native.PrefixNorms(row, lengths.size)
        kernel(a_address, _native.buffer_address(lengths), _native.buffer_address(norms))
        View(out, out_address, None).numpy()[...] = norms[places].reshape(n.shape)

    return Launch(launch, (a, n, out))


def hifloat8(source: Spec, target: Spec) -> Launch:
    kernel = _native.HiFloat8(_matrix(source, source.rank), _matrix(target, target.rank))
    return Launch(kernel, (source, target))


def int8_product(x: Spec, weight: Spec, sums: Spec) -> Launch:
    """x and sums are contiguous, and so are the weight's rows or its columns. None is empty."""
    settings.apply_environment()
    is_transposed = weight.strides[1] != 1
    stride = weight.strides[is_transposed]
    kernel = _native.Int8Product(x.shape[0], x.shape[1], weight.shape[1], stride, is_transposed)
    return Launch(kernel, (x, weight, sums))


def float_product(
    x: Spec, weight: Spec, scales: Spec | None, out: Spec, group_size: int, rounds_to_float16: bool
) -> Launch:
    """As in csrc/cpu/kernels/float_product.h, but weight is (..., K, N) and scales (groups, N)."""
    *batch, depth, width = range(weight.rank)
    columns = weight.permuted([*batch, width, depth])
    if weight.dtype == dtypes.INT4_PAIRS:
        columns = columns._replace(dtype=dtypes.UINT8)
    by_column = scales and _matrix(scales.permuted([1, 0]), 2)
    matrices = [_matrix(x), _matrix(columns), by_column, _matrix(out)]
    batches = math.prod(weight.shape[:-2])
    kernel = _native.FloatProduct(matrices, batches, group_size, rounds_to_float16)
    return Launch(kernel, (x, weight, scales, out))


def nothing() -> Launch:
    return Launch(_native.Memcpy(0), ())


def dequantize(*operands: Spec | None) -> Launch:
    """x, scale, row_scale, bias and y, all of one shape. The middle three may be None."""
    return Launch(_native.Dequantize([spec and _matrix(spec) for spec in operands]), operands)


def elementwise(function: str, a: Spec, b: Spec | None, y: Spec, factor: float = 1.0) -> Launch:
    """All have as many elements, and are taken in row-major order. See elementwise.h."""
    matrices = [spec and _matrix(spec, spec.rank) for spec in (a, b, y)]
    return Launch(_native.Elementwise(matrices, _native.Function[function], factor), (a, b, y))


def copy(source: Spec, target: Spec) -> Launch:
    """Elements of any one type are moved as they are."""
    word = _TYPE_OF_SIZE[source.itemsize]
    return elementwise("copy", source._replace(dtype=word), None, target._replace(dtype=word))


def indexed_copy(
    table: Spec,
    rows: Spec,
    indices: Spec,
    *,
    writes_table: bool,
    lowest_index: int,
    refuses_repeats: bool = False,
) -> Launch:
    """The table's first two axes make up its rows. Elements of any type are moved as they are."""

    word = _TYPE_OF_SIZE[table.itemsize]
    matrices = (
        _matrix(table._replace(dtype=word), table.rank - 2),
        _matrix(rows._replace(dtype=word), rows.rank - 1),
        _matrix(indices, indices.rank),
    )
    return Launch(
        _native.IndexedCopy(*matrices, writes_table, lowest_index, refuses_repeats),
        (table, rows, indices),
    )


# As in csrc/cpu/kernels/attention.h.
ATTENTION_OPERANDS = (
    *("query", "key", "value", "out", "query_rope", "key_rope", "maximum", "total", "bias"),
    *("grad_out", "grad_query", "grad_key", "grad_value"),
)


def attention(
    operands: Sequence[Spec | None],
    block_table: Spec | None,
    sequences: Sequence[Sequence[int]],
    scale: float,
) -> Launch:
    named = {name: spec for name, spec in zip(ATTENTION_OPERANDS, operands, strict=True) if spec}
    heads = [
        spec and _native.Heads(_type(spec), *spec.strides[:3], _axes(spec, range(3, spec.rank)))
        for spec in operands
    ]
    blocks, key_heads, block_size = named["key"].shape[:3]
    kernel = _native.Attention(
        heads,
        [_native.AttentionSequence(*fields) for fields in sequences],
        key_heads,
        named["query"].shape[1] // key_heads,
        scale,
        _native.Paging(_matrix(block_table), blocks, block_size) if block_table else None,
        "grad_out" in named,
    )
    return Launch(kernel, (*operands, block_table))

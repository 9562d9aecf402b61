"""Products of matrices that have four bits or 8-bit floats, and products with transposes."""

import numpy as np

from records.references import narrow
from records.references.narrow import real_rows, real_weight
from records.references.quantization import by_rows
from records.references.values import Array, Value, sigmoid, wide


def _is_mx(scale: Array | None) -> bool:
    return scale is not None and scale.dtype.name in ("uint8", "float8_e8m0fnu")


def _as_floats(table: Array) -> Array:
    if table.dtype == np.int64:
        return wide((table % 2**32).astype(np.uint32).view(np.float32))
    return narrow.powers(table) if _is_mx(table) else wide(table)


def _for_each_row(table: Array | None, depth: int, run: int | None = None) -> Array:
    """A table of runs, (runs, N) or (N,), with a row for each of a weight's."""
    if table is None:
        return np.zeros(())
    table = np.atleast_2d(_as_floats(table))
    return table[np.arange(depth) // (run or depth // len(table))]


def quant_matmul(
    x1, x2, scale, pertoken_scale=None, bias=None, output_dtype=None, **_
) -> list[Value]:
    if _is_mx(scale):
        x = real_rows(x1, pertoken_scale)
        return [Value(x @ real_weight(x2, x.shape[-1], scale) + wide(bias), output_dtype)]
    x = real_rows(x1)
    y = x @ real_weight(x2, x.shape[-1]) * _as_floats(scale) * wide(pertoken_scale, 1)[..., None]
    return [Value(y + wide(bias), output_dtype)]


def _expert(x, weight, scale, row_scale=None, offset=None, bias=None) -> Array:
    rows = real_rows(x, row_scale if _is_mx(row_scale) else None)
    depth, factor = rows.shape[1], 1 if _is_mx(row_scale) else wide(row_scale, 1)[..., None]
    if scale.ndim == 3:
        matrix = real_weight(weight, depth, scale)
    else:
        matrix = real_weight(weight, depth) + _for_each_row(offset, depth)
        matrix = matrix * _for_each_row(scale, depth, 32 if _is_mx(scale) else None)
    if (x.dtype, weight.dtype) == (np.int8, np.int32):
        return ((rows - 8) @ matrix + wide(bias)) * factor
    return rows @ matrix * factor + wide(bias)


def _experts(x, weight, scale, row_scale, offset, bias, group_list, group_list_type) -> list[Array]:
    """Each group's product. The lists hold one array, or are None."""
    ends = np.cumsum(group_list) if group_list_type else group_list
    return [
        _expert(
            x[start:end],
            weight[group],
            scale[0][group],
            None if row_scale is None else row_scale[start:end],
            *(tables[0][group] if tables else None for tables in (offset, bias)),
        )
        for group, (start, end) in enumerate(zip([0, *ends], ends, strict=False))
    ]


def _padded(rows: Array, count: int) -> Array:
    return np.concatenate([rows, np.zeros((count - len(rows), *rows.shape[1:]), rows.dtype)])


def grouped_matmul(
    x,
    weight,
    group_list,
    group_list_type=0,
    scale=None,
    antiquant_scale=None,
    antiquant_offset=None,
    per_token_scale=None,
    bias=None,
    output_dtype=None,
    **_,
) -> list[Value]:
    scales, row_scale = scale or antiquant_scale, per_token_scale and per_token_scale[0]
    ys = _experts(
        x[0], weight[0], scales, row_scale, antiquant_offset, bias, group_list, group_list_type
    )
    return [Value(_padded(np.concatenate(ys), len(x[0])), output_dtype or x[0].dtype.name)]


def npu_grouped_matmul_swiglu_quant_v2(
    x,
    weight,
    weight_scale,
    x_scale,
    group_list,
    smooth_scale=None,
    weight_assist_matrix=None,
    quant_mode=0,
    quant_dtype="int8",
    group_list_type=0,
    **_,
) -> list[Value]:
    matrix = weight[0].reshape(len(weight[0]), x.shape[1], -1) if weight[0].ndim == 5 else weight[0]
    products = _experts(
        x, matrix, weight_scale, x_scale, None, weight_assist_matrix, group_list, group_list_type
    )
    gated = []
    for group, product in enumerate(products):
        a, b = np.split(product, 2, 1)
        gated.append(a * sigmoid(a) * b * (1 if smooth_scale is None else smooth_scale[group]))
    quantize = narrow.mx_quantized if quant_mode == 2 else by_rows
    results = quantize(np.concatenate(gated), quant_dtype)
    return [Value(_padded(exact, len(x)), dtype) for exact, dtype in results]


def npu_weight_quant_batchmatmul(
    x, weight, antiquant_scale, antiquant_offset=None, bias=None, antiquant_group_size=0, **_
) -> list[Value]:
    depth = x.shape[-1]
    run = 32 if _is_mx(antiquant_scale) else antiquant_group_size
    matrix = real_weight(weight, depth) + _for_each_row(antiquant_offset, depth, run)
    y = wide(x) @ (matrix * _for_each_row(antiquant_scale, depth, run))
    return [Value(y + wide(bias), x.dtype.name)]


def npu_dual_level_quant_matmul(
    x1,
    x2,
    x1_level0_scale,
    x2_level0_scale,
    x1_level1_scale,
    x2_level1_scale,
    bias=None,
    output_dtype="bfloat16",
) -> list[Value]:
    outer = np.arange(2 * x1.shape[1]) // 512
    left = real_rows(x1, x1_level1_scale) * wide(x1_level0_scale)[:, outer]
    right = real_rows(x2, x2_level1_scale).T * wide(x2_level0_scale)[outer]
    return [Value(left @ right + wide(bias), output_dtype)]


def _transposed(
    left, right, perm_x1=(0, 1, 2), perm_x2=(0, 1, 2), perm_y=(1, 0, 2), batch_split_factor=1, **_
) -> Array:
    y = (left.transpose(perm_x1) @ right.transpose(perm_x2)).transpose(perm_y)
    return (
        y if batch_split_factor == 1 else y.reshape(len(y), batch_split_factor, -1).swapaxes(0, 1)
    )


def npu_transpose_batchmatmul(input, weight, **layout) -> list[Value]:
    return [Value(_transposed(wide(input), wide(weight), **layout), input.dtype.name)]


def npu_transpose_quant_batchmatmul(x1, x2, dtype, x1_scale, x2_scale, **layout) -> list[Value]:
    left, right = real_rows(x1, x1_scale), real_weight(x2, x1.shape[2], x2_scale)
    return [Value(_transposed(left, right, **layout), dtype)]


def npu_matmul_add_fp32(x, weight, C) -> list[Value]:
    return [Value(wide(C) + wide(x).T @ wide(weight), "float32")]

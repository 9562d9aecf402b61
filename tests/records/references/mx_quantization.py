"""Quantisation to MX formats, and to four bits."""

import numpy as np

from records.references import narrow
from records.references.narrow import FP4, INT4
from records.references.rms_norm import normalised
from records.references.values import Array, Value, wide


def npu_dynamic_mx_quant(
    input: Array, axis=-1, round_mode="rint", dst_type=296, block_size=32, scale_alg=0
) -> list[Value]:
    return narrow.mx_quantized(wide(input), dst_type, axis, block_size, round_mode, scale_alg)


def npu_rms_norm_dynamic_mx_quant(
    x: Array, gamma: Array, beta=None, epsilon=1e-6, **options
) -> list[Value]:
    y, rstd = normalised(wide(x), gamma, epsilon)
    return [*npu_dynamic_mx_quant(y + wide(beta), **options), Value(rstd, "float32")]


def npu_add_rms_norm_dynamic_mx_quant(x1: Array, x2: Array, **others) -> list[Value]:
    x = wide(x1) + wide(x2)
    y, *rest = npu_rms_norm_dynamic_mx_quant(x, **others)
    return [y, Value(x, x1.dtype.name), *rest]


def npu_dynamic_dual_level_mx_quant(input: Array, round_mode="rint") -> list[Value]:
    blocks = np.split(wide(input), range(512, input.shape[-1], 512), -1)
    outer = [np.abs(block).max(-1, keepdims=True) / 6 for block in blocks]
    divided = [
        x / np.where(s == 0, 1, s.astype(np.float32)) for x, s in zip(blocks, outer, strict=True)
    ]
    rounded = np.concatenate(divided, -1).astype(input.dtype)
    y, inner = npu_dynamic_mx_quant(rounded, round_mode=round_mode)
    return [y, Value(np.concatenate(outer, -1), "float32"), inner]


def npu_convert_weight_to_int4pack(weight: Array, inner_k_tiles=0) -> list[Value]:
    if weight.dtype == np.int32:
        return [narrow.packed((weight + 8) % 16 - 8, INT4, "int32")]
    is_held = np.isin(np.abs(weight), [0, 0.5, 1, 1.5, 2, 3, 4, 6])
    return [narrow.packed(np.where(is_held, weight, 0), FP4, "float32")]


def npu_kronecker_quant(
    x: Array, kronecker_p1: Array, kronecker_p2: Array, clip_ratio=1, dst_dtype=None
) -> list[Value]:
    t = np.einsum("ij,tjk,kl->til", wide(kronecker_p1), wide(x), wide(kronecker_p2))
    scales = np.abs(t).max((1, 2), initial=0) / (7 * clip_ratio)
    codes = np.rint(t / np.where(scales == 0, 1, scales)[:, None, None]).clip(-8, 7)
    return [narrow.packed(codes.astype(np.int8), INT4, "int32"), Value(scales, "float32")]

"""The exact product of int8 matrices, at the best speed that the processor allows."""

import functools

import torch
from torch import Tensor

from foothill.backends import cpu
from foothill.backends.cpu import settings
from foothill.composite import kernels

# A longer sum of int8 products could overflow int32.
LONGEST_SUM = 2**17 - 1

# With this few rows of x, any processor uses the kernel: it reads a large weight only once, and the
# device can repeat it without Python.
_MEMORY_BOUND_ROWS = 8
# The AVX-512 kernel beats torch._int_mm up to this many rows, if the weight is large both ways.
_AVX512_ROWS, _LARGE = 32, 2048

# No product exceeds 2**14, so float32, with its 24 bits, sums this many exactly.
_EXACT_TERMS = 1024
# How many weights to convert to float32 at a time, so that they stay in the processor's cache.
_PANEL = 2**20
# With this few rows of x, converting the weight dominates, so read it sequentially.
_FEW_ROWS = 64


@functools.cache
def _int_mm_serves() -> bool:
    """Without VNNI, torch._int_mm is either a slow loop, or saturates pairs of products."""
    if not (torch.backends.mkldnn.is_available() and torch.cpu._is_vnni_supported()):
        return False
    # A setting can turn VNNI off in oneDNN, so test with values that saturate without it.
    extremes = torch.full((64, 64), 127, dtype=torch.int8, device="cpu")
    return bool((torch._int_mm(extremes, extremes) == 64 * 127**2).all())


def _prefers_kernel(rows: int, weight: Tensor) -> bool:
    if rows <= _MEMORY_BOUND_ROWS:
        return True
    # torch._int_mm can use AMX, which the kernel does not.
    if settings.get_isa() != "avx512" or torch.cpu._is_amx_tile_supported():
        return False
    return rows <= _AVX512_ROWS and min(weight.shape) >= _LARGE


def exact_product(x: Tensor, weight: Tensor) -> Tensor:
    """(M, K) @ (K, N), as int32."""
    if _prefers_kernel(len(x), weight) and _kernel_serves(x, weight):
        return _on_kernel(x.contiguous(), weight)
    is_dense = weight.is_contiguous() or weight.mT.is_contiguous()
    # oneDNN reads the strides of a dimension of size 1, which may be anything.
    if is_dense and min(weight.shape) > 1 and len(x) and not x.is_cuda and _int_mm_serves():
        return torch._int_mm(x.contiguous().view(-1).view(x.shape), weight)
    if settings.get_isa().startswith("avx") and _kernel_serves(x, weight):
        return _on_kernel(x.contiguous(), weight)
    return _in_float32(x.float(), weight)


def _kernel_serves(x: Tensor, weight: Tensor) -> bool:
    return bool(x.numel() and weight.numel()) and 1 in weight.stride() and kernels.serve(x, weight)


def _on_kernel(x: Tensor, weight: Tensor) -> Tensor:
    sums = x.new_empty(len(x), weight.shape[1], dtype=torch.int32)
    kernels.run(cpu.int8_product, {"x": x, "weight": weight, "sums": sums})
    return sums


def _in_float32(x: Tensor, weight: Tensor) -> Tensor:
    depth, width = weight.shape
    total = x.new_zeros(len(x), width, dtype=torch.int32)
    takes_whole_rows = len(x) <= _FEW_ROWS and weight.stride(1) == 1 and width > 1024
    panel_depth = _EXACT_TERMS // 4 if takes_whole_rows else _EXACT_TERMS
    panel_width = _PANEL // panel_depth
    buffer = torch.empty_like(weight[:panel_depth, :panel_width], dtype=torch.float32)
    for column in range(0, width, panel_width):
        columns = slice(column, column + panel_width)
        for first in range(0, depth, _EXACT_TERMS):
            sums = None
            for row in range(first, min(first + _EXACT_TERMS, depth), panel_depth):
                part, factors = (
                    weight[row : row + panel_depth, columns],
                    x[:, row : row + panel_depth],
                )
                panel = buffer[: part.shape[0], : part.shape[1]].copy_(part)
                sums = factors @ panel if sums is None else sums.addmm_(factors, panel)
            assert sums is not None
            total[:, columns].add_(sums.int())
    return total

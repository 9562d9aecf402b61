"""Products of any two float types, summed in float32."""

import torch
from torch import Tensor

from foothill.composite import rules
from foothill.composite.matmul import batches, coded

# A weight up to this size is widened whole, so that PyTorch takes all of its batches at once.
_SMALL_WEIGHT = 2**20


def product(x: Tensor, weight: Tensor) -> Tensor:
    """(..., M, K) @ (..., K, N), in float32. The leading dimensions broadcast."""
    if weight.dtype == torch.float32 or weight.numel() <= _SMALL_WEIGHT:
        return x.float() @ weight.float()

    def by_panels(rows: Tensor, matrix: Tensor) -> Tensor:
        return coded.product(
            rows, coded.Matrix(matrix, rules.type_names(matrix.dtype), len(matrix))
        )

    return batches.multiplied(x.float(), weight, by_panels)

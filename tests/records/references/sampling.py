"""Sampling."""

import numpy as np

from records.references.values import Array, Value, softmax, wide


def npu_top_k_top_p(logits: Array, p: Array | None = None, k: Array | None = None) -> list[Value]:
    kept = wide(logits)
    for index, row in enumerate(kept):
        rising = np.argsort(row, kind="stable")
        if k is not None:
            row[row < row[rising[-k[index]]]] = -np.inf
        if p is not None:
            sums = np.cumsum(softmax(row)[rising])
            row[rising[:-1][sums[:-1] <= 1 - wide(p)[index]]] = -np.inf
    return [Value(kept, logits.dtype.name)]

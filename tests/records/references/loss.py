"""The loss."""

import numpy as np

from records.references.values import Array, Value, log_softmax, wide


def npu_cross_entropy_loss(
    input: Array,
    target: Array,
    weight: Array | None = None,
    reduction: str = "mean",
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
) -> list[Value]:
    log_p, classes = log_softmax(wide(input)), input.shape[1]
    weights = wide(weight, 1) * np.ones(classes)
    loss, total = np.zeros(len(input)), 0.0
    for row, label in enumerate(target):
        if label != ignore_index:
            wanted = (np.arange(classes) == label) * (
                1 - label_smoothing
            ) + label_smoothing / classes
            loss[row] = -(wanted * weights) @ log_p[row]
            total += weights[label]
    if reduction != "none":
        loss = loss.sum(keepdims=True) / (total if reduction == "mean" else 1)
    return [Value(array, input.dtype.name) for array in (loss, log_p, np.zeros(0), np.zeros(0))]

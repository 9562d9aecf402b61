"""Storage formats."""

import numpy as np

from records.references.values import Array, Value, wide


def npu_format_cast(self: Array, **_: object) -> list[Value]:
    """No format changes a value."""
    return [Value(wide(self), self.dtype.name)]


def get_npu_format(self: Array) -> list[Value]:
    """It returns no tensor."""
    return []


def npu_prefetch(**_: object) -> list[Value]:
    return []


def empty_with_format(size: list[int], dtype: str, **_: object) -> list[Value]:
    """Its values are undefined, so every sample has no elements."""
    return [Value(np.zeros(size), dtype)]


def npu_confusion_transpose(
    self: Array, perm: list[int], shape: list[int], transpose_first: bool
) -> list[Value]:
    x = wide(self)
    y = x.transpose(perm).reshape(shape) if transpose_first else x.reshape(shape).transpose(perm)
    return [Value(y, self.dtype.name)]

"""Storage formats."""

from records.references.values import Array, Value, wide


def npu_format_cast(self: Array, **_: object) -> list[Value]:
    """No format changes a value."""
    return [Value(wide(self), self.dtype.name)]


def get_npu_format(self: Array) -> list[Value]:
    """It returns no tensor."""
    return []

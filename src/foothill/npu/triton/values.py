"""A kernel's values, as NumPy arrays.

Triton's interpreter holds bfloat16 and 8-bit floats as unsigned integers, and computes with those.
`numbers` and `handle_of` convert between such bits and the numbers that they stand for.
"""

from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
import triton.language as tl
from numpy.typing import NDArray
from triton.runtime import interpreter

Array: TypeAlias = NDArray[Any]
# The interpreter's TensorHandle: an array, and the Triton type of its elements.
Handle: TypeAlias = Any

_HELD_AS_BITS: dict[str, Any] = {
    "bf16": ml_dtypes.bfloat16,
    "fp8e4nv": ml_dtypes.float8_e4m3fn,
    "fp8e5": ml_dtypes.float8_e5m2,
}
_TYPES: dict[str, Any] = {
    "int1": np.bool_,
    **{f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)},
    **{f"fp{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **_HELD_AS_BITS,
}


def numpy_type(dtype: Any) -> np.dtype[Any]:
    if dtype.is_ptr():
        return np.dtype(np.uint64)
    if dtype.name not in _TYPES:
        raise TypeError(f"an npu has no type {dtype.name}")
    found: np.dtype[Any] = np.dtype(_TYPES[dtype.name])
    return found


def numbers(handle: Handle) -> Array:
    """Floats of under 32 bits come as float32."""
    data: Array = handle.data
    name = handle.dtype.scalar.name
    if name in _HELD_AS_BITS:
        data = data.view(_HELD_AS_BITS[name])
    return data.astype(np.float32) if name in _HELD_AS_BITS or name == "fp16" else data


def handle_of(values: Any, dtype: Any) -> Handle:
    """Rounds to nearest even. The interpreter gives a scalar the shape (1,)."""
    data = np.atleast_1d(values).astype(numpy_type(dtype), copy=False)
    if dtype.name in _HELD_AS_BITS:
        data = data.view(f"uint{dtype.primitive_bitwidth}")
    return interpreter.TensorHandle(data, dtype)


def tensor_of(values: Any, dtype: Any) -> Any:
    """A block, or a scalar if `values` has no dimensions."""
    shape = list(np.shape(values))
    return tl.tensor(handle_of(values, dtype), tl.block_type(dtype, shape) if shape else dtype)


def array_of(value: Any) -> Array:
    """A tensor's numbers in its own shape, or a constant."""
    if isinstance(value := constant(value), tl.tensor):
        return numbers(value.handle).reshape([int(size) for size in value.shape])
    return np.asarray(value)


def constant(value: Any) -> Any:
    return value.value if isinstance(value, tl.constexpr) else value

"""Element types. Inside foothill a type is its name, whichever library the array came from."""

import functools
from typing import Any, Final

import numpy as np

FLOAT16: Final = "float16"
BFLOAT16: Final = "bfloat16"
FLOAT32: Final = "float32"
FLOAT64: Final = "float64"
INT8: Final = "int8"
UINT8: Final = "uint8"
INT32: Final = "int32"
INT64: Final = "int64"
HIFLOAT8: Final = "hifloat8"
E5M2: Final = "float8_e5m2"
E4M3FN: Final = "float8_e4m3fn"

# A byte that holds two int4 values, with the first in its low half. No array has this type.
INT4_PAIRS: Final = "int4x2"

# A Python number in a tensor's place. It is held as one float32.
NUMBER: Final = "number"

# The types that kernels compute with in float32.
FLOATS: Final = (FLOAT16, BFLOAT16, FLOAT32)
QUANTIZED: Final = (INT8, HIFLOAT8, E5M2, E4M3FN)
INTEGERS: Final = (INT8, "int16", INT32, INT64, UINT8, "uint16", "uint32", "uint64")

# Each 8-bit type's largest finite value.
LARGEST: Final = {INT8: 127.0, HIFLOAT8: 32768.0, E5M2: 57344.0, E4M3FN: 448.0}

# The most dimensions that a NumPy array can have.
MOST_AXES: Final = 64 if int(np.__version__[0]) > 1 else 32

_BUILT_IN: dict[str, np.dtype[Any]] = {
    **{name: np.dtype(name) for name in (FLOAT16, FLOAT32, FLOAT64, "bool", *INTEGERS)},
    HIFLOAT8: np.dtype(UINT8),
    INT4_PAIRS: np.dtype(UINT8),
    NUMBER: np.dtype(FLOAT32),
}

# In bytes.
SIZES: Final = {n: t.itemsize for n, t in _BUILT_IN.items()} | {BFLOAT16: 2, E5M2: 1, E4M3FN: 1}


@functools.cache
def storage(name: str) -> np.dtype[Any]:
    """The NumPy type that holds a type's elements."""
    if name in _BUILT_IN:
        return _BUILT_IN[name]
    import ml_dtypes  # only now, since it takes several times as long to load as NumPy

    dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name))
    return dtype


@functools.cache
def float_limits(name: str) -> "np.finfo[Any]":
    if name in _BUILT_IN:
        return np.finfo(_BUILT_IN[name])
    import ml_dtypes

    return ml_dtypes.finfo(storage(name))


@functools.lru_cache(maxsize=256)
def numpy_name(dtype: np.dtype[Any]) -> str:
    return dtype.name if dtype.isnative or dtype.itemsize == 1 else f"byte-swapped {dtype.name}"


def name_of(dtype: object) -> str | None:
    """The name of a NumPy or PyTorch type."""
    if type(dtype).__module__ == "torch":
        return str(dtype).removeprefix("torch.")
    if isinstance(dtype, np.dtype):
        return numpy_name(dtype)
    try:
        return numpy_name(np.dtype(dtype)) if isinstance(dtype, type) else None
    except TypeError:
        return None

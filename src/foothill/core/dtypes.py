"""Element types. Inside foothill a type is its name, whichever library the array came from."""

from typing import Any, Final

import ml_dtypes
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

# A Python number in a tensor's place. It is held as one float32.
NUMBER: Final = "number"

# The types that kernels compute with in float32.
FLOATS: Final = (FLOAT16, BFLOAT16, FLOAT32)
QUANTIZED: Final = (INT8, HIFLOAT8, E5M2, E4M3FN)
INTEGERS: Final = (INT8, "int16", INT32, INT64, UINT8, "uint16", "uint32", "uint64")

# The most dimensions that a NumPy array can have.
MOST_AXES: Final = 64 if int(np.__version__[0]) > 1 else 32

_NATIVE: dict[str, np.dtype[Any]] = {
    **{name: np.dtype(name) for name in (FLOAT16, FLOAT32, FLOAT64, "bool", *INTEGERS)},
    **{name: np.dtype(getattr(ml_dtypes, name)) for name in (BFLOAT16, E5M2, E4M3FN)},
}
_NAMES = {dtype: name for name, dtype in _NATIVE.items()}

# The NumPy type that holds each type's elements.
STORAGE: Final = {**_NATIVE, HIFLOAT8: _NATIVE[UINT8], NUMBER: _NATIVE[FLOAT32]}
SIZES: Final = {name: dtype.itemsize for name, dtype in STORAGE.items()}


def numpy_name(dtype: np.dtype[Any]) -> str:
    if not dtype.isnative and dtype.itemsize > 1:
        return f"byte-swapped {dtype.name}"
    return _NAMES.get(dtype) or dtype.name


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

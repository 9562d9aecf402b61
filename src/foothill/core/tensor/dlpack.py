"""Reads arrays of other libraries through DLPack."""

from foothill import _native
from foothill.core import dtypes
from foothill.core.errors import AclError
from foothill.core.tensor.spec import Array, Spec, View

# By DLPack's type code. The first four take their width as a suffix.
_FAMILIES = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
_TYPES = {6: "bool", 10: dtypes.E4M3FN, 12: dtypes.E5M2}


def _export(array: Array) -> object:
    try:
        return array.__dlpack__(max_version=(1, 0))
    except TypeError:  # a library from before DLPack 1.0
        return array.__dlpack__()


def read(name: str, array: Array) -> View:
    try:
        address, shape, strides, (code, bits, lanes), owner = _native.read_dlpack(_export(array))
    except (TypeError, ValueError, BufferError, RuntimeError) as failure:
        raise AclError(
            f"{name} is of type {type(array).__name__} and did not export CPU memory through "
            "DLPack; it must be an array on the CPU"
        ) from failure
    dtype = f"{_FAMILIES[code]}{bits}" if code in _FAMILIES else _TYPES.get(code)
    if dtype is None or lanes != 1:
        dtype = f"DLPack type ({code}, {bits}, {lanes})"
    byte_strides = tuple(stride * bits // 8 for stride in strides)
    return View(Spec(name, dtype, tuple(shape), byte_strides), address, owner)

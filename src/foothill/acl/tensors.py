"""Tensors as the two-phase calls take them: an array, with what the array cannot say."""

from dataclasses import dataclass
from typing import Any

from foothill import attributes, dtypes
from foothill import tensor as arrays
from foothill.acl import constants as c
from foothill.errors import AclError, listing
from foothill.tensor import Array, View

DTYPES = {
    c.ACL_FLOAT: dtypes.FLOAT32,
    c.ACL_FLOAT16: dtypes.FLOAT16,
    c.ACL_INT8: dtypes.INT8,
    c.ACL_INT32: dtypes.INT32,
    c.ACL_UINT8: dtypes.UINT8,
    c.ACL_INT16: "int16",
    c.ACL_UINT16: "uint16",
    c.ACL_UINT32: "uint32",
    c.ACL_INT64: "int64",
    c.ACL_UINT64: "uint64",
    c.ACL_DOUBLE: dtypes.FLOAT64,
    c.ACL_BOOL: "bool",
    c.ACL_BF16: dtypes.BFLOAT16,
    c.ACL_HIFLOAT8: dtypes.HIFLOAT8,
    c.ACL_FLOAT8_E5M2: dtypes.E5M2,
    c.ACL_FLOAT8_E4M3FN: dtypes.E4M3FN,
}


def dtype_name(name: str, code: Any) -> str:
    if (code := attributes.integer(name, code)) not in DTYPES:
        raise AclError(f"{name} is {code}; it must be an aclDataType: {listing(DTYPES)}")
    return DTYPES[code]


@dataclass(frozen=True, eq=False)
class Labelled:
    array: Array
    format: int
    dtype: int | None


def tensor(array: Array, format: int = c.ACL_FORMAT_ND, dtype: int | None = None) -> Labelled:
    """Labels an array with a format, or with the type whose bits its integers hold.

    The call that takes the tensor checks the labels.
    """
    return Labelled(array, format, dtype)


def view(name: str, argument: Any, output: bool = False) -> View:
    access = arrays.write if output else arrays.read
    if not isinstance(argument, Labelled):
        return access(name, argument)
    held = access(name, argument.array)
    if argument.dtype is None:
        return held
    actual, claimed = held.spec.dtype, dtype_name(f"{name}'s dtype", argument.dtype)
    holds_bits = actual in dtypes.INTEGERS and held.spec.itemsize == dtypes.SIZES[claimed]
    if actual != claimed and not holds_bits:
        raise AclError(
            f"{name} is {actual} but is labelled {claimed}; only integers of the same size "
            "can hold another type's bits"
        )
    return held.retyped(claimed)


def optional_view(name: str, argument: Any) -> View | None:
    return None if argument is None else view(name, argument)


def layout(name: str, argument: Any) -> str:
    """How the upsample operator reads the tensor's dimensions."""
    code = argument.format if isinstance(argument, Labelled) else c.ACL_FORMAT_ND
    is_ndhwc = attributes.integer(f"{name}'s format", code) == c.ACL_FORMAT_NDHWC
    return "NDHWC" if is_ndhwc else "NCDHW"

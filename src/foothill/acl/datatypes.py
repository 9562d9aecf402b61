"""aclDataType, and the float16 helpers."""

from typing import Any

import numpy as np

from foothill.acl import constants as c
from foothill.acl.status import fails_with
from foothill.core import attributes, dtypes
from foothill.core.errors import AclError, listing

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
        raise AclError(
            f"{name} is {code}; it must be the aclDataType of {listing(DTYPES.values())}"
        )
    return DTYPES[code]


@fails_with(0)
def aclDataTypeSize(dataType: int) -> int:
    return dtypes.SIZES[dtype_name("dataType", dataType)]


@fails_with(None)
def aclFloatToFloat16(value: float) -> int:
    with np.errstate(all="ignore"):
        return int(np.float32(attributes.real("value", value)).astype(np.float16).view(np.uint16))


@fails_with(None)
def aclFloat16ToFloat(value: int) -> float:
    if not 0 <= (bits := attributes.integer("value", value)) < 2**16:
        raise AclError(f"value is {bits}; it must be 16 bits")
    return float(np.uint16(bits).view(np.float16))

"""How much memory a weight needs for aclnnTransMatmulWeight. It needs no PyTorch to say so."""

import math
from typing import Any

from foothill.acl.arguments import int_array
from foothill.acl.constants import ACLNN_SUCCESS
from foothill.acl.datatypes import dtype_name
from foothill.acl.status import reports
from foothill.core import dtypes
from foothill.core.errors import AclError, listing, require

WEIGHT_TYPES = (*dtypes.FLOATS, dtypes.INT8)
_BLOCK = 16


@reports(0)
def aclnnCalculateMatmulWeightSizeV2(tensorShape: Any, dataType: int) -> tuple[int, int]:
    """The number of elements, once the last two sizes are rounded up to multiples of 16."""
    require(tensorShape=tensorShape, dataType=dataType)
    shape = int_array("tensorShape", tensorShape)
    if (dtype := dtype_name("dataType", dataType)) not in WEIGHT_TYPES:
        raise AclError(f"dataType is {dtype}; it must be {listing(WEIGHT_TYPES)}")
    size = math.prod([*shape[:-2], *(-(-length // _BLOCK) * _BLOCK for length in shape[-2:])])
    if len(shape) < 2 or min(shape) < 0 or size >= 2**60:
        raise AclError(
            f"tensorShape is {shape}; it must have at least 2 sizes, of 0 or more, with a product "
            "under 2^60"
        )
    return size, ACLNN_SUCCESS

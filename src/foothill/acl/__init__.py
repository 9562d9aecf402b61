"""The pages' two-phase calls, under their own names. They return statuses and do not raise."""

from foothill.acl.constants import *  # noqa: F403
from foothill.acl.operators import (
    aclnnAddRmsNormQuant,
    aclnnAddRmsNormQuantGetWorkspaceSize,
    aclnnExpSegsumBackward,
    aclnnExpSegsumBackwardGetWorkspaceSize,
    aclnnUpsampleNearest3dBackward,
    aclnnUpsampleNearest3dBackwardGetWorkspaceSize,
)
from foothill.acl.status import aclGetRecentErrMsg
from foothill.acl.tensors import tensor

__all__ = [
    "aclGetRecentErrMsg",
    "aclnnAddRmsNormQuant",
    "aclnnAddRmsNormQuantGetWorkspaceSize",
    "aclnnExpSegsumBackward",
    "aclnnExpSegsumBackwardGetWorkspaceSize",
    "aclnnUpsampleNearest3dBackward",
    "aclnnUpsampleNearest3dBackwardGetWorkspaceSize",
    "tensor",
]
__all__ += [name for name in dir() if name.startswith("ACL")]

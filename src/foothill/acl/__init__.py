"""The aclnn operators and their runtime, under the C interface's names.

They return statuses and do not raise. What C returns through a pointer comes before the status.
"""

from foothill.acl.arguments import tensor
from foothill.acl.constants import *  # noqa: F403
from foothill.acl.datatypes import aclDataTypeSize, aclFloat16ToFloat, aclFloatToFloat16
from foothill.acl.descriptors import (
    aclCreateIntArray,
    aclCreateScalar,
    aclCreateTensor,
    aclCreateTensorList,
    aclDestroyIntArray,
    aclDestroyScalar,
    aclDestroyTensor,
    aclDestroyTensorList,
)
from foothill.acl.executors import aclDestroyAclOpExecutor, aclSetAclOpExecutorRepeatable
from foothill.acl.generated import *  # noqa: F403
from foothill.acl.runtime.copies import aclrtMemcpy, aclrtMemcpyAsync, aclrtMemset, aclrtMemsetAsync
from foothill.acl.runtime.devices import (
    aclFinalize,
    aclInit,
    aclrtCreateContext,
    aclrtDestroyContext,
    aclrtDeviceCanAccessPeer,
    aclrtDeviceEnablePeerAccess,
    aclrtGetCurrentContext,
    aclrtGetDevice,
    aclrtGetDeviceCount,
    aclrtGetSocName,
    aclrtResetDevice,
    aclrtSetCurrentContext,
    aclrtSetDevice,
    aclrtSynchronizeDevice,
)
from foothill.acl.runtime.graphs import (
    aclmdlRICaptureBegin,
    aclmdlRICaptureEnd,
    aclmdlRIDestroy,
    aclmdlRIExecuteAsync,
)
from foothill.acl.runtime.memory import (
    aclrtFree,
    aclrtFreeHost,
    aclrtGetMemInfo,
    aclrtMalloc,
    aclrtMallocHost,
)
from foothill.acl.runtime.streams import (
    aclrtCreateEvent,
    aclrtCreateStream,
    aclrtDestroyEvent,
    aclrtDestroyStream,
    aclrtEventElapsedTime,
    aclrtRecordEvent,
    aclrtStreamWaitEvent,
    aclrtSynchronizeEvent,
    aclrtSynchronizeStream,
)
from foothill.acl.runtime.virtual_memory import (
    aclrtFreePhysical,
    aclrtMallocPhysical,
    aclrtMapMem,
    aclrtMemGetAllocationGranularity,
    aclrtPhysicalMemProp,
    aclrtReleaseMemAddress,
    aclrtReserveMemAddress,
    aclrtUnmapMem,
)
from foothill.acl.status import aclGetRecentErrMsg
from foothill.acl.weight_sizes import aclnnCalculateMatmulWeightSizeV2  # noqa: F401

__all__ = [
    "aclCreateIntArray",
    "aclCreateScalar",
    "aclCreateTensor",
    "aclCreateTensorList",
    "aclDataTypeSize",
    "aclDestroyAclOpExecutor",
    "aclDestroyIntArray",
    "aclDestroyScalar",
    "aclDestroyTensor",
    "aclDestroyTensorList",
    "aclFinalize",
    "aclFloat16ToFloat",
    "aclFloatToFloat16",
    "aclGetRecentErrMsg",
    "aclInit",
    "aclSetAclOpExecutorRepeatable",
    "aclmdlRICaptureBegin",
    "aclmdlRICaptureEnd",
    "aclmdlRIDestroy",
    "aclmdlRIExecuteAsync",
    "aclrtCreateContext",
    "aclrtCreateEvent",
    "aclrtCreateStream",
    "aclrtDestroyContext",
    "aclrtDestroyEvent",
    "aclrtDestroyStream",
    "aclrtDeviceCanAccessPeer",
    "aclrtDeviceEnablePeerAccess",
    "aclrtEventElapsedTime",
    "aclrtFree",
    "aclrtFreeHost",
    "aclrtFreePhysical",
    "aclrtGetCurrentContext",
    "aclrtGetDevice",
    "aclrtGetDeviceCount",
    "aclrtGetMemInfo",
    "aclrtGetSocName",
    "aclrtMalloc",
    "aclrtMallocHost",
    "aclrtMallocPhysical",
    "aclrtMapMem",
    "aclrtMemGetAllocationGranularity",
    "aclrtMemcpy",
    "aclrtMemcpyAsync",
    "aclrtMemset",
    "aclrtMemsetAsync",
    "aclrtPhysicalMemProp",
    "aclrtRecordEvent",
    "aclrtReleaseMemAddress",
    "aclrtReserveMemAddress",
    "aclrtResetDevice",
    "aclrtSetCurrentContext",
    "aclrtSetDevice",
    "aclrtStreamWaitEvent",
    "aclrtSynchronizeDevice",
    "aclrtSynchronizeEvent",
    "aclrtSynchronizeStream",
    "aclrtUnmapMem",
    "tensor",
]
__all__ += [name for name in dir() if name.startswith(("ACL", "aclnn"))]

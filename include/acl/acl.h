/* The runtime that Ascend programs are written against, as foothill provides it on a CPU.
 *
 * A function returns a status unless it shows otherwise. A failure leaves a message for
 * aclGetRecentErrMsg(), prints it on standard error, and writes nothing. */
#ifndef FOOTHILL_ACL_ACL_H
#define FOOTHILL_ACL_ACL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define FOOTHILL_API __attribute__((visibility("default")))

#ifdef __cplusplus
#define FOOTHILL_ENUM(name) enum name : int
extern "C" {
#else
#define FOOTHILL_ENUM(name) enum name
#endif

typedef int aclError;
#define ACL_SUCCESS 0
#define ACL_ERROR_INVALID_PARAM 100000
#define ACL_ERROR_BAD_ALLOC 200000
#define ACL_ERROR_INTERNAL_ERROR 500000

typedef int32_t aclnnStatus;
#define ACLNN_SUCCESS 0
#define ACLNN_ERR_PARAM_NULLPTR 161001
#define ACLNN_ERR_PARAM_INVALID 161002

/* clang-format off */
typedef FOOTHILL_ENUM(aclDataType) {
  ACL_DT_UNDEFINED = -1,
  ACL_FLOAT = 0,
  ACL_FLOAT16 = 1,
  ACL_INT8 = 2,
  ACL_INT32 = 3,
  ACL_UINT8 = 4,
  ACL_INT16 = 6,
  ACL_UINT16 = 7,
  ACL_UINT32 = 8,
  ACL_INT64 = 9,
  ACL_UINT64 = 10,
  ACL_DOUBLE = 11,
  ACL_BOOL = 12,
  ACL_BF16 = 27,
  ACL_INT4 = 29,
  ACL_HIFLOAT8 = 34,
  ACL_FLOAT8_E5M2 = 35,
  ACL_FLOAT8_E4M3FN = 36
} aclDataType;

typedef FOOTHILL_ENUM(aclFormat) {
  ACL_FORMAT_UNDEFINED = -1,
  ACL_FORMAT_NCHW = 0,
  ACL_FORMAT_NHWC = 1,
  ACL_FORMAT_ND = 2,
  ACL_FORMAT_NDHWC = 27,
  ACL_FORMAT_FRACTAL_NZ = 29,
  ACL_FORMAT_NCDHW = 30,
  ACL_FORMAT_NCL = 47
} aclFormat;

typedef FOOTHILL_ENUM(aclrtMemMallocPolicy) {
  ACL_MEM_MALLOC_HUGE_FIRST = 0,
  ACL_MEM_MALLOC_HUGE_ONLY = 1,
  ACL_MEM_MALLOC_NORMAL_ONLY = 2
} aclrtMemMallocPolicy;

typedef FOOTHILL_ENUM(aclrtMemcpyKind) {
  ACL_MEMCPY_HOST_TO_HOST = 0,
  ACL_MEMCPY_HOST_TO_DEVICE = 1,
  ACL_MEMCPY_DEVICE_TO_HOST = 2,
  ACL_MEMCPY_DEVICE_TO_DEVICE = 3
} aclrtMemcpyKind;

typedef FOOTHILL_ENUM(aclrtMemAttr) {
  ACL_HBM_MEM = 1,
  ACL_HBM_MEM_HUGE = 4
} aclrtMemAttr;

typedef FOOTHILL_ENUM(aclrtMemHandleType) {
  ACL_MEM_HANDLE_TYPE_NONE = 0
} aclrtMemHandleType;

typedef FOOTHILL_ENUM(aclrtMemAllocationType) {
  ACL_MEM_ALLOCATION_TYPE_PINNED = 0
} aclrtMemAllocationType;

typedef FOOTHILL_ENUM(aclrtMemLocationType) {
  ACL_MEM_LOCATION_TYPE_DEVICE = 1
} aclrtMemLocationType;

typedef FOOTHILL_ENUM(aclrtMemGranularityOptions) {
  ACL_RT_MEM_ALLOC_GRANULARITY_MINIMUM = 0,
  ACL_RT_MEM_ALLOC_GRANULARITY_RECOMMENDED = 1
} aclrtMemGranularityOptions;

typedef FOOTHILL_ENUM(aclmdlRICaptureMode) {
  ACL_MODEL_RI_CAPTURE_MODE_GLOBAL = 0
} aclmdlRICaptureMode;
/* clang-format on */

#undef FOOTHILL_ENUM

typedef void* aclrtContext;
typedef void* aclrtStream;
typedef void* aclrtEvent;
typedef void* aclrtDrvMemHandle;
typedef void* aclmdlRI;
typedef uint16_t aclFloat16;
typedef struct aclTensor aclTensor;
typedef struct aclTensorList aclTensorList;
typedef struct aclScalar aclScalar;
typedef struct aclIntArray aclIntArray;
typedef struct aclOpExecutor aclOpExecutor;

typedef struct aclrtMemLocation {
  uint32_t id;
  aclrtMemLocationType type;
} aclrtMemLocation;

typedef struct aclrtPhysicalMemProp {
  aclrtMemHandleType handleType;
  aclrtMemAllocationType allocationType;
  aclrtMemAttr memAttr;
  aclrtMemLocation location;
  uint64_t reserve;
} aclrtPhysicalMemProp;

/* `config` is null or names a file, whose contents have no effect. */
FOOTHILL_API aclError aclInit(const char* config);
/* Finishes queued work, releases everything, and lists leaks on standard error. */
FOOTHILL_API aclError aclFinalize(void);
/* This thread's last message, or null. Asking clears it; the text lasts until the next asking. */
FOOTHILL_API const char* aclGetRecentErrMsg(void);

/* There is one device, 0. */
FOOTHILL_API aclError aclrtSetDevice(int32_t device);
FOOTHILL_API aclError aclrtResetDevice(int32_t device);
FOOTHILL_API aclError aclrtGetDevice(int32_t* device);
FOOTHILL_API aclError aclrtGetDeviceCount(uint32_t* count);
FOOTHILL_API aclError aclrtSynchronizeDevice(void);
/* Such as "Ascend910B3". It is empty, and never null, on failure. */
FOOTHILL_API const char* aclrtGetSocName(void);
FOOTHILL_API aclError aclrtGetMemInfo(aclrtMemAttr attr, size_t* free, size_t* total);
FOOTHILL_API aclError aclrtDeviceCanAccessPeer(int32_t* can, int32_t device, int32_t peer);
FOOTHILL_API aclError aclrtDeviceEnablePeerAccess(int32_t peer, uint32_t flags);

FOOTHILL_API aclError aclrtCreateContext(aclrtContext* context, int32_t device);
FOOTHILL_API aclError aclrtSetCurrentContext(aclrtContext context);
FOOTHILL_API aclError aclrtGetCurrentContext(aclrtContext* context);
FOOTHILL_API aclError aclrtDestroyContext(aclrtContext context);

/* A null stream is the default one, whose work is done when the call returns. On any other, a
 * failure is reported by the next synchronisation. */
FOOTHILL_API aclError aclrtCreateStream(aclrtStream* stream);
FOOTHILL_API aclError aclrtSynchronizeStream(aclrtStream stream);
FOOTHILL_API aclError aclrtStreamWaitEvent(aclrtStream stream, aclrtEvent event);
FOOTHILL_API aclError aclrtDestroyStream(aclrtStream stream);

FOOTHILL_API aclError aclrtCreateEvent(aclrtEvent* event);
FOOTHILL_API aclError aclrtRecordEvent(aclrtEvent event, aclrtStream stream);
FOOTHILL_API aclError aclrtSynchronizeEvent(aclrtEvent event);
FOOTHILL_API aclError aclrtEventElapsedTime(float* ms, aclrtEvent start, aclrtEvent end);
FOOTHILL_API aclError aclrtDestroyEvent(aclrtEvent event);

/* Fresh memory reads as NaN. A block may be freed while queued work still uses it. */
FOOTHILL_API aclError aclrtMalloc(void** pointer, size_t size, aclrtMemMallocPolicy policy);
FOOTHILL_API aclError aclrtFree(void* pointer);
FOOTHILL_API aclError aclrtMallocHost(void** pointer, size_t size);
FOOTHILL_API aclError aclrtFreeHost(void* pointer);

/* A tensor may span pieces that are mapped end to end. Each piece is mapped whole, and once. */
FOOTHILL_API aclError aclrtMemGetAllocationGranularity(aclrtPhysicalMemProp* prop,
                                                       aclrtMemGranularityOptions option,
                                                       size_t* granularity);
FOOTHILL_API aclError aclrtReserveMemAddress(void** address, size_t size, size_t alignment,
                                             void* wanted, uint64_t flags);
FOOTHILL_API aclError aclrtReleaseMemAddress(void* address);
FOOTHILL_API aclError aclrtMallocPhysical(aclrtDrvMemHandle* handle, size_t size,
                                          const aclrtPhysicalMemProp* prop, uint64_t flags);
FOOTHILL_API aclError aclrtFreePhysical(aclrtDrvMemHandle handle);
FOOTHILL_API aclError aclrtMapMem(void* address, size_t size, size_t offset,
                                  aclrtDrvMemHandle handle, uint64_t flags);
FOOTHILL_API aclError aclrtUnmapMem(void* address);

/* Each is refused if it races with work that has not been synchronised. */
FOOTHILL_API aclError aclrtMemcpy(void* dst, size_t destMax, const void* src, size_t count,
                                  aclrtMemcpyKind kind);
FOOTHILL_API aclError aclrtMemcpyAsync(void* dst, size_t destMax, const void* src, size_t count,
                                       aclrtMemcpyKind kind, aclrtStream stream);
FOOTHILL_API aclError aclrtMemset(void* pointer, size_t maxCount, int32_t value, size_t count);
FOOTHILL_API aclError aclrtMemsetAsync(void* pointer, size_t maxCount, int32_t value, size_t count,
                                       aclrtStream stream);

/* Between the first two, operators and asynchronous copies on the stream are kept and not run. */
FOOTHILL_API aclError aclmdlRICaptureBegin(aclrtStream stream, aclmdlRICaptureMode mode);
FOOTHILL_API aclError aclmdlRICaptureEnd(aclrtStream stream, aclmdlRI* graph);
FOOTHILL_API aclError aclmdlRIExecuteAsync(aclmdlRI graph, aclrtStream stream);
FOOTHILL_API aclError aclmdlRIDestroy(aclmdlRI graph);

/* Both return null on failure. Strides and the offset count elements, and null strides mean
 * contiguous. The call that takes a tensor checks its memory. */
FOOTHILL_API aclTensor* aclCreateTensor(const int64_t* viewDims, uint64_t viewDimsNum,
                                        aclDataType dataType, const int64_t* strides,
                                        int64_t offset, aclFormat format,
                                        const int64_t* storageDims, uint64_t storageDimsNum,
                                        void* data);
FOOTHILL_API aclIntArray* aclCreateIntArray(const int64_t* value, uint64_t size);
FOOTHILL_API aclnnStatus aclDestroyTensor(const aclTensor* tensor);
FOOTHILL_API aclnnStatus aclDestroyIntArray(const aclIntArray* array);

/* Both return null on failure. A scalar copies its value. Destroying a list destroys its tensors,
 * so do not destroy them yourself as well. */
FOOTHILL_API aclScalar* aclCreateScalar(void* value, aclDataType dataType);
FOOTHILL_API aclTensorList* aclCreateTensorList(const aclTensor* const* value, uint64_t size);
FOOTHILL_API aclnnStatus aclDestroyScalar(const aclScalar* scalar);
FOOTHILL_API aclnnStatus aclDestroyTensorList(const aclTensorList* array);

/* Running ends an executor, unless it was made repeatable. */
FOOTHILL_API aclnnStatus aclSetAclOpExecutorRepeatable(aclOpExecutor* executor);
FOOTHILL_API aclnnStatus aclDestroyAclOpExecutor(aclOpExecutor* executor);

/* These three need no aclInit. An unknown type's size is 0. */
FOOTHILL_API aclFloat16 aclFloatToFloat16(float value);
FOOTHILL_API float aclFloat16ToFloat(aclFloat16 value);
FOOTHILL_API size_t aclDataTypeSize(aclDataType dataType);

#ifdef __cplusplus
}
#endif

#endif

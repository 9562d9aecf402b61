// Each exported function hands its name and arguments to foothill.acl. The operators
// are in generated.cpp.
#include "acl/acl.h"
#include "aclnnop/aclnn_trans_matmul_weight.h"
#include "call.h"

using foothill::call, foothill::create, foothill::destroy, foothill::Kind;

const char* aclGetRecentErrMsg() {
  static thread_local char taken[foothill::kMessageBytes];
  if (!foothill::recent_message[0]) return nullptr;
  std::strcpy(taken, foothill::recent_message);
  foothill::recent_message[0] = '\0';
  return taken;
}

aclError aclInit(const char* config) { return call<aclError>(__func__, config); }
aclError aclFinalize() { return call<aclError>(__func__); }

aclError aclrtSetDevice(int32_t device) { return call<aclError>(__func__, device); }
aclError aclrtResetDevice(int32_t device) { return call<aclError>(__func__, device); }
aclError aclrtGetDevice(int32_t* device) { return call<aclError>(__func__, device); }
aclError aclrtGetDeviceCount(uint32_t* count) { return call<aclError>(__func__, count); }
aclError aclrtSynchronizeDevice() { return call<aclError>(__func__); }
const char* aclrtGetSocName() {
  const char* const name = call<const char*>(__func__);
  return name ? name : "";
}
aclError aclrtGetMemInfo(aclrtMemAttr attr, size_t* free, size_t* total) {
  return call<aclError>(__func__, attr, free, total);
}
aclError aclrtDeviceCanAccessPeer(int32_t* can, int32_t device, int32_t peer) {
  return call<aclError>(__func__, can, device, peer);
}
aclError aclrtDeviceEnablePeerAccess(int32_t peer, uint32_t flags) {
  return call<aclError>(__func__, peer, flags);
}

aclError aclrtCreateContext(aclrtContext* context, int32_t device) {
  return call<aclError>(__func__, context, device);
}
aclError aclrtSetCurrentContext(aclrtContext context) { return call<aclError>(__func__, context); }
aclError aclrtGetCurrentContext(aclrtContext* context) { return call<aclError>(__func__, context); }
aclError aclrtDestroyContext(aclrtContext context) { return call<aclError>(__func__, context); }

aclError aclrtCreateStream(aclrtStream* stream) { return call<aclError>(__func__, stream); }
aclError aclrtSynchronizeStream(aclrtStream stream) {
  const auto quickly = [&](const auto& fast) {
    return fast.path->synchronize(foothill::word(stream));
  };
  return foothill::try_fast(quickly) ? ACL_SUCCESS : call<aclError>(__func__, stream);
}
aclError aclrtStreamWaitEvent(aclrtStream stream, aclrtEvent event) {
  return call<aclError>(__func__, stream, event);
}
aclError aclrtDestroyStream(aclrtStream stream) { return call<aclError>(__func__, stream); }

aclError aclrtCreateEvent(aclrtEvent* event) { return call<aclError>(__func__, event); }
aclError aclrtRecordEvent(aclrtEvent event, aclrtStream stream) {
  return call<aclError>(__func__, event, stream);
}
aclError aclrtSynchronizeEvent(aclrtEvent event) { return call<aclError>(__func__, event); }
aclError aclrtEventElapsedTime(float* ms, aclrtEvent start, aclrtEvent end) {
  return call<aclError>(__func__, ms, start, end);
}
aclError aclrtDestroyEvent(aclrtEvent event) { return call<aclError>(__func__, event); }

aclError aclrtMalloc(void** pointer, size_t size, aclrtMemMallocPolicy policy) {
  return call<aclError>(__func__, pointer, size, policy);
}
aclError aclrtFree(void* pointer) { return call<aclError>(__func__, pointer); }
aclError aclrtMallocHost(void** pointer, size_t size) {
  return call<aclError>(__func__, pointer, size);
}
aclError aclrtFreeHost(void* pointer) { return call<aclError>(__func__, pointer); }

aclError aclrtMemGetAllocationGranularity(aclrtPhysicalMemProp* prop,
                                          aclrtMemGranularityOptions option, size_t* granularity) {
  return call<aclError>(__func__, prop, option, granularity);
}
aclError aclrtReserveMemAddress(void** address, size_t size, size_t alignment, void* wanted,
                                uint64_t flags) {
  return call<aclError>(__func__, address, size, alignment, wanted, flags);
}
aclError aclrtReleaseMemAddress(void* address) { return call<aclError>(__func__, address); }
aclError aclrtMallocPhysical(aclrtDrvMemHandle* handle, size_t size,
                             const aclrtPhysicalMemProp* prop, uint64_t flags) {
  return call<aclError>(__func__, handle, size, prop, flags);
}
aclError aclrtFreePhysical(aclrtDrvMemHandle handle) { return call<aclError>(__func__, handle); }
aclError aclrtMapMem(void* address, size_t size, size_t offset, aclrtDrvMemHandle handle,
                     uint64_t flags) {
  return call<aclError>(__func__, address, size, offset, handle, flags);
}
aclError aclrtUnmapMem(void* address) { return call<aclError>(__func__, address); }

aclError aclrtMemcpy(void* dst, size_t destMax, const void* src, size_t count,
                     aclrtMemcpyKind kind) {
  return call<aclError>(__func__, dst, destMax, src, count, kind);
}
aclError aclrtMemcpyAsync(void* dst, size_t destMax, const void* src, size_t count,
                          aclrtMemcpyKind kind, aclrtStream stream) {
  return call<aclError>(__func__, dst, destMax, src, count, kind, stream);
}
aclError aclrtMemset(void* pointer, size_t maxCount, int32_t value, size_t count) {
  return call<aclError>(__func__, pointer, maxCount, value, count);
}
aclError aclrtMemsetAsync(void* pointer, size_t maxCount, int32_t value, size_t count,
                          aclrtStream stream) {
  return call<aclError>(__func__, pointer, maxCount, value, count, stream);
}

aclError aclmdlRICaptureBegin(aclrtStream stream, aclmdlRICaptureMode mode) {
  return call<aclError>(__func__, stream, mode);
}
aclError aclmdlRICaptureEnd(aclrtStream stream, aclmdlRI* graph) {
  return call<aclError>(__func__, stream, graph);
}
aclError aclmdlRIExecuteAsync(aclmdlRI graph, aclrtStream stream) {
  return call<aclError>(__func__, graph, stream);
}
aclError aclmdlRIDestroy(aclmdlRI graph) { return call<aclError>(__func__, graph); }

aclTensor* aclCreateTensor(const int64_t* viewDims, uint64_t viewDimsNum, aclDataType dataType,
                           const int64_t* strides, int64_t offset, aclFormat format,
                           const int64_t* storageDims, uint64_t storageDimsNum, void* data) {
  return create<aclTensor>(Kind::tensor, __func__, viewDims, viewDimsNum, dataType, strides, offset,
                           format, storageDims, storageDimsNum, data);
}
aclIntArray* aclCreateIntArray(const int64_t* value, uint64_t size) {
  return create<aclIntArray>(Kind::int_array, __func__, value, size);
}
aclScalar* aclCreateScalar(void* value, aclDataType dataType) {
  return create<aclScalar>(Kind::scalar, __func__, value, dataType);
}
aclTensorList* aclCreateTensorList(const aclTensor* const* value, uint64_t size) {
  return create<aclTensorList>(Kind::tensor_list, __func__, value, size);
}
aclnnStatus aclDestroyScalar(const aclScalar* scalar) {
  return destroy(Kind::scalar, __func__, scalar);
}
aclnnStatus aclDestroyTensorList(const aclTensorList* array) {
  return destroy(Kind::tensor_list, __func__, array);
}
aclnnStatus aclDestroyTensor(const aclTensor* tensor) {
  return destroy(Kind::tensor, __func__, tensor);
}
aclnnStatus aclDestroyIntArray(const aclIntArray* array) {
  return destroy(Kind::int_array, __func__, array);
}

aclnnStatus aclSetAclOpExecutorRepeatable(aclOpExecutor* executor) {
  return call<aclnnStatus>(__func__, executor);
}
aclnnStatus aclDestroyAclOpExecutor(aclOpExecutor* executor) {
  return call<aclnnStatus>(__func__, executor);
}

size_t aclDataTypeSize(aclDataType dataType) { return call<size_t>(__func__, dataType); }

aclnnStatus aclnnCalculateMatmulWeightSizeV2(const aclIntArray* tensorShape, aclDataType dataType,
                                             uint64_t* size) {
  return call<aclnnStatus>(__func__, tensorShape, dataType, size);
}

// Each exported function hands its name and arguments to foothill.acl. The operators
// are in generated.cpp.
#include "acl/acl.h"
#include "aclnnop/aclnn_trans_matmul_weight.h"
#include "call.h"

using foothill::call;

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

aclError aclrtCreateContext(aclrtContext* context, int32_t device) {
  return call<aclError>(__func__, context, device);
}
aclError aclrtSetCurrentContext(aclrtContext context) { return call<aclError>(__func__, context); }
aclError aclrtGetCurrentContext(aclrtContext* context) { return call<aclError>(__func__, context); }
aclError aclrtDestroyContext(aclrtContext context) { return call<aclError>(__func__, context); }

aclError aclrtCreateStream(aclrtStream* stream) { return call<aclError>(__func__, stream); }
aclError aclrtSynchronizeStream(aclrtStream stream) { return call<aclError>(__func__, stream); }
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

aclTensor* aclCreateTensor(const int64_t* viewDims, uint64_t viewDimsNum, aclDataType dataType,
                           const int64_t* strides, int64_t offset, aclFormat format,
                           const int64_t* storageDims, uint64_t storageDimsNum, void* data) {
  return call<aclTensor*>(__func__, viewDims, viewDimsNum, dataType, strides, offset, format,
                          storageDims, storageDimsNum, data);
}
aclIntArray* aclCreateIntArray(const int64_t* value, uint64_t size) {
  return call<aclIntArray*>(__func__, value, size);
}
aclScalar* aclCreateScalar(void* value, aclDataType dataType) {
  return call<aclScalar*>(__func__, value, dataType);
}
aclTensorList* aclCreateTensorList(const aclTensor* const* value, uint64_t size) {
  return call<aclTensorList*>(__func__, value, size);
}
aclnnStatus aclDestroyScalar(const aclScalar* scalar) {
  return call<aclnnStatus>(__func__, scalar);
}
aclnnStatus aclDestroyTensorList(const aclTensorList* array) {
  return call<aclnnStatus>(__func__, array);
}
aclnnStatus aclDestroyTensor(const aclTensor* tensor) {
  return call<aclnnStatus>(__func__, tensor);
}
aclnnStatus aclDestroyIntArray(const aclIntArray* array) {
  return call<aclnnStatus>(__func__, array);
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

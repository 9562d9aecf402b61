// Each exported function hands its name and arguments to foothill.acl.
#include "acl/acl.h"
#include "aclnnop/aclnn_add_rms_norm_quant.h"
#include "aclnnop/aclnn_exp_segsum_backward.h"
#include "aclnnop/aclnn_upsample_nearest_3d_backward.h"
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

aclnnStatus aclnnAddRmsNormQuantGetWorkspaceSize(
    const aclTensor* x1, const aclTensor* x2, const aclTensor* gamma, const aclTensor* scales1,
    const aclTensor* scales2Optional, const aclTensor* zeroPoints1Optional,
    const aclTensor* zeroPoints2Optional, int64_t axis, double epsilon, bool divMode,
    aclTensor* y1Out, aclTensor* y2Out, aclTensor* xOut, uint64_t* workspaceSize,
    aclOpExecutor** executor) {
  return call<aclnnStatus>(__func__, x1, x2, gamma, scales1, scales2Optional, zeroPoints1Optional,
                           zeroPoints2Optional, axis, epsilon, divMode, y1Out, y2Out, xOut,
                           workspaceSize, executor);
}
aclnnStatus aclnnAddRmsNormQuant(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                 aclrtStream stream) {
  return call<aclnnStatus>(__func__, workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnUpsampleNearest3dBackwardGetWorkspaceSize(
    const aclTensor* gradOut, const aclIntArray* outputSize, const aclIntArray* inputSize,
    double scalesD, double scalesH, double scalesW, aclTensor* gradInput, uint64_t* workspaceSize,
    aclOpExecutor** executor) {
  return call<aclnnStatus>(__func__, gradOut, outputSize, inputSize, scalesD, scalesH, scalesW,
                           gradInput, workspaceSize, executor);
}
aclnnStatus aclnnUpsampleNearest3dBackward(void* workspace, uint64_t workspaceSize,
                                           aclOpExecutor* executor, aclrtStream stream) {
  return call<aclnnStatus>(__func__, workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnExpSegsumBackwardGetWorkspaceSize(const aclTensor* gradOutput,
                                                   const aclTensor* gradSelf, aclTensor* gradInput,
                                                   uint64_t* workspaceSize,
                                                   aclOpExecutor** executor) {
  return call<aclnnStatus>(__func__, gradOutput, gradSelf, gradInput, workspaceSize, executor);
}
aclnnStatus aclnnExpSegsumBackward(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                   aclrtStream stream) {
  return call<aclnnStatus>(__func__, workspace, workspaceSize, executor, stream);
}

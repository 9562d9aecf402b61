// Normalises and quantises one token on a stream:  foothill cc quantize.cpp -o quantize
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "acl/acl.h"
#include "aclnnop/aclnn_add_rms_norm_quant.h"

// foothill has printed the reason by now.
static void check(int status) {
  if (status != ACL_SUCCESS) std::exit(EXIT_FAILURE);
}

// A row in device memory, with its descriptor.
struct Row {
  static const int64_t kWidth = 4;
  size_t bytes;
  void* memory = nullptr;
  aclTensor* tensor = nullptr;

  Row(aclDataType type, const void* values) : bytes(kWidth * aclDataTypeSize(type)) {
    const int64_t shape[] = {kWidth};
    check(aclrtMalloc(&memory, bytes, ACL_MEM_MALLOC_HUGE_FIRST));
    if (values) check(aclrtMemcpy(memory, bytes, values, bytes, ACL_MEMCPY_HOST_TO_DEVICE));
    tensor = aclCreateTensor(shape, 1, type, nullptr, 0, ACL_FORMAT_ND, shape, 1, memory);
  }
  Row(const Row&) = delete;
  ~Row() {
    aclDestroyTensor(tensor);
    aclrtFree(memory);
  }
};

static void quantize(aclrtStream stream) {
  std::vector<aclFloat16> token, ones(Row::kWidth, aclFloatToFloat16(1));
  for (float value : {1, 2, -2, 4}) token.push_back(aclFloatToFloat16(value));
  const std::vector<float> steps(Row::kWidth, 0.02f);
  const Row x(ACL_FLOAT16, token.data()), gamma(ACL_FLOAT16, ones.data());
  const Row scales(ACL_FLOAT, steps.data());
  const Row y(ACL_INT8, nullptr), unused(ACL_INT8, nullptr), sum(ACL_FLOAT16, nullptr);

  uint64_t size = 0;
  aclOpExecutor* executor = nullptr;
  void* workspace = nullptr;
  check(aclnnAddRmsNormQuantGetWorkspaceSize(x.tensor, x.tensor, gamma.tensor, scales.tensor,
                                             nullptr, nullptr, nullptr, -1, 1e-6, true, y.tensor,
                                             unused.tensor, sum.tensor, &size, &executor));
  check(aclrtMalloc(&workspace, size, ACL_MEM_MALLOC_HUGE_FIRST));
  check(aclnnAddRmsNormQuant(workspace, size, executor, stream));
  check(aclrtSynchronizeStream(stream));  // without this, the copy below is refused
  check(aclrtFree(workspace));

  int8_t codes[Row::kWidth];
  check(aclrtMemcpy(codes, sizeof codes, y.memory, y.bytes, ACL_MEMCPY_DEVICE_TO_HOST));
  std::printf("%d %d %d %d\n", codes[0], codes[1], codes[2], codes[3]);
}

int main() {
  aclrtStream stream = nullptr;
  check(aclInit(nullptr));
  check(aclrtSetDevice(0));
  check(aclrtCreateStream(&stream));
  quantize(stream);
  check(aclrtDestroyStream(stream));
  check(aclrtResetDevice(0));
  return aclFinalize();
}

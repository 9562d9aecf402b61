/* For an environment that lacks PyTorch. Runs the pages' three operators. Given any argument, it
 * first calls a composite, and prints the status and the message. */
#include <stdio.h>
#include <stdlib.h>

#include "aclnnop/aclnn_add_rms_norm_quant.h"
#include "aclnnop/aclnn_exp_segsum_backward.h"
#include "aclnnop/aclnn_mul.h"
#include "aclnnop/aclnn_upsample_nearest_3d_backward.h"

static const int64_t ones[] = {1, 1, 1, 1, 1};

static void check(int status) {
  if (status != ACL_SUCCESS) exit(EXIT_FAILURE);
}

static void* allocate(size_t bytes) {
  void* memory = NULL;
  check(aclrtMalloc(&memory, bytes, ACL_MEM_MALLOC_HUGE_FIRST));
  return memory;
}

static aclTensor* one_element(int rank, aclDataType type) {
  return aclCreateTensor(ones, rank, type, NULL, 0, ACL_FORMAT_ND, ones, rank, allocate(4));
}

int main(int argc, char** argv) {
  (void)argv;
  check(aclInit(NULL));
  uint64_t size;
  aclOpExecutor* executor;
  aclTensor *x = one_element(5, ACL_FLOAT), *row = one_element(1, ACL_FLOAT);
  if (argc > 1) {
    const aclnnStatus status = aclnnMulGetWorkspaceSize(x, x, x, &size, &executor);
    printf("%d %s\n", status, aclGetRecentErrMsg());
  }
  check(aclnnExpSegsumBackwardGetWorkspaceSize(x, x, one_element(4, ACL_FLOAT), &size, &executor));
  check(aclnnExpSegsumBackward(allocate(size), size, executor, NULL));
  check(aclnnUpsampleNearest3dBackwardGetWorkspaceSize(
      x, aclCreateIntArray(ones, 3), aclCreateIntArray(ones, 5), 0, 0, 0, one_element(5, ACL_FLOAT),
      &size, &executor));
  check(aclnnUpsampleNearest3dBackward(allocate(size), size, executor, NULL));
  check(aclnnAddRmsNormQuantGetWorkspaceSize(x, x, row, row, NULL, NULL, NULL, -1, 1e-6, true,
                                             one_element(5, ACL_INT8), one_element(5, ACL_INT8), x,
                                             &size, &executor));
  check(aclnnAddRmsNormQuant(allocate(size), size, executor, NULL));
  puts("the pages' operators ran");
  return 0;
}

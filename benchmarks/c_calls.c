/* Both phases and a synchronisation, as a client makes them. c_calls.py times these. */
#include "acl/acl.h"
#include "aclnnop/aclnn_add_rms_norm_quant.h"
#include "aclnnop/aclnn_exp_segsum_backward.h"
#include "aclnnop/aclnn_upsample_nearest_3d_backward.h"

static uint64_t size;
static aclOpExecutor* executor;

int add_rms_norm_quant(void** t, void* workspace, aclrtStream stream) {
  return aclnnAddRmsNormQuantGetWorkspaceSize(t[0], t[1], t[2], t[3], NULL, t[4], NULL, -1, 1e-6,
                                              true, t[5], t[5], t[6], &size, &executor) ||
         aclnnAddRmsNormQuant(workspace, size, executor, stream) || aclrtSynchronizeStream(stream);
}

int upsample_nearest3d_backward(void** t, void* workspace, aclrtStream stream) {
  return aclnnUpsampleNearest3dBackwardGetWorkspaceSize(t[0], t[2], t[3], 0, 0, 0, t[1], &size,
                                                        &executor) ||
         aclnnUpsampleNearest3dBackward(workspace, size, executor, stream) ||
         aclrtSynchronizeStream(stream);
}

int exp_segsum_backward(void** t, void* workspace, aclrtStream stream) {
  return aclnnExpSegsumBackwardGetWorkspaceSize(t[0], t[1], t[2], &size, &executor) ||
         aclnnExpSegsumBackward(workspace, size, executor, stream) ||
         aclrtSynchronizeStream(stream);
}

int main(void) { return aclInit(NULL); }

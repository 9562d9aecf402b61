/* Every mistake gets a status and a message. */
#include "support.h"

static int plan_with_input(const int64_t* strides, int64_t offset, void* data) {
  const int64_t shape[] = {1, 1, 4, 4};
  Job job = planned_job(4, 1);
  job.input = aclCreateTensor(shape, 4, ACL_FLOAT, strides, offset, ACL_FORMAT_ND, NULL, 0, data);
  return plan(&job);
}

SCENARIO(view_past_its_allocation) {
  float* data = device_floats(16, 1);
  const int64_t wide[] = {0, 0, 5, 1}, reversed[] = {0, 0, -4, -1}, vast[] = {0, 0, INT64_MAX, 1};
  REFUSED(plan_with_input(NULL, 1, data), NN_INVALID, "gradOutput covers bytes 4 to 68");
  REFUSED(plan_with_input(NULL, 0, data + 16), NN_INVALID, "64-byte device block");
  REFUSED(plan_with_input(NULL, -1, data), NN_INVALID, "within the block");
  REFUSED(plan_with_input(NULL, INT64_MAX, data), NN_INVALID, "within the block");
  REFUSED(plan_with_input(wide, 0, data), NN_INVALID, "within the block");
  REFUSED(plan_with_input(vast, 0, data), NN_INVALID, "within the block");
  REFUSED(plan_with_input(reversed, 14, data), NN_INVALID, "within the block");
  OK(plan_with_input(reversed, 15, data));
}

SCENARIO(tensor_over_host_or_freed_memory) {
  float stack[16] = {0};
  void *pinned = NULL, *freed = device_memory(64);
  OK(aclrtMallocHost(&pinned, 64));
  OK(aclrtFree(freed));
  REFUSED(plan_with_input(NULL, 0, stack), NN_INVALID, "must be device memory");
  REFUSED(plan_with_input(NULL, 0, pinned), NN_INVALID, "host block");
  REFUSED(plan_with_input(NULL, 0, NULL), NN_INVALID, "must be device memory");
  REFUSED(plan_with_input(NULL, 0, freed), NN_INVALID, "has been freed");
  const Job job = planned_job(4, 1);
  OK(aclrtFree(job.matrix));
  REFUSED(launch(&job, NULL), NN_INVALID, "has been freed");
}

SCENARIO(bad_descriptions) {
  const int64_t negative[] = {-1}, vast[] = {INT64_MAX, INT64_MAX}, one[] = {1};
  REFUSED(aclCreateTensor(negative, 1, ACL_FLOAT, NULL, 0, 2, NULL, 0, NULL), NULL, "viewDims");
  REFUSED(aclCreateTensor(vast, 2, ACL_FLOAT, NULL, 0, 2, NULL, 0, NULL), NULL, "viewDims");
  REFUSED(aclCreateTensor(NULL, 1, ACL_FLOAT, NULL, 0, 2, NULL, 0, NULL), NULL, "viewDims");
  REFUSED(aclCreateTensor(one, -1, ACL_FLOAT, NULL, 0, 2, NULL, 0, NULL), NULL, "entries");
  REFUSED(aclCreateTensor(one, 1, ACL_DT_UNDEFINED, NULL, 0, 2, NULL, 0, NULL), NULL, "dataType");
  REFUSED(aclCreateIntArray(NULL, 3), NULL, "value");
  REFUSED(aclCreateIntArray((const int64_t*)8, 3), NULL, "readable");
}

SCENARIO(copy_past_the_end) {
  char host[128] = {0}, *device = device_memory(64);
  void* pinned = NULL;
  OK(aclrtMallocHost(&pinned, 16));
  REFUSED(aclrtMemcpy(device, 128, host, 65, H2D), INVALID, "dst covers bytes 0 to 65");
  REFUSED(aclrtMemcpy(host, 128, device + 1, 64, D2H), INVALID, "src covers bytes 1 to 65");
  REFUSED(aclrtMemcpy(host, 8, device, 9, D2H), INVALID, "destMax");
  REFUSED(aclrtMemcpy(pinned, 64, device, 17, D2H), INVALID, "16-byte host block");
  REFUSED(aclrtMemcpyAsync(device, -1, host, -1, H2D, new_stream()), INVALID, "src");
  REFUSED(aclrtMemset(device, 128, 0, 65), INVALID, "within the block");
  REFUSED(aclrtMemset(device - 8, 64, 0, 64), INVALID, "bytes -8 to 56");
  REFUSED(aclrtMemset(device + 8192, 64, 0, 64), INVALID, "within the block");
  REFUSED(aclrtMemset(host, 64, 1, 64), INVALID, "must come from");
  REFUSED(aclrtMemcpy((char*)pinned - 8, 16, device, 16, D2H), INVALID, "bytes -8 to 8");
  REFUSED(aclrtMemset(device, 8, 0, 9), INVALID, "maxCount");
  EXPECT(host[0] == 0 && fetch((float*)device) != 0);
}

SCENARIO(copy_of_the_wrong_kind) {
  char host[8] = {0}, *device = device_memory(8);
  REFUSED(aclrtMemcpy(device, 8, host, 8, D2H), INVALID, "must be device memory");
  REFUSED(aclrtMemcpy(host, 8, device, 8, H2D), INVALID, "kind of copy");
  REFUSED(aclrtMemcpy(device, 8, host, 8, H2H), INVALID, "kind of copy");
  REFUSED(aclrtMemcpy(device, 8, host, 8, D2D), INVALID, "must be device memory");
  REFUSED(aclrtMemcpy(device, 8, host, 8, 7), INVALID, "kind is 7");
  REFUSED(aclrtMemcpy(device, 8, NULL, 8, H2D), INVALID, "src is missing");
  REFUSED(aclrtMemcpy((void*)16, 8, device, 8, D2H), INVALID, "writable");
}

SCENARIO(bad_frees) {
  char *device = device_memory(64), stack;
  void* pinned = NULL;
  OK(aclrtMallocHost(&pinned, 64));
  REFUSED(aclrtFree(device + 8), INVALID, "start");
  REFUSED(aclrtFree(pinned), INVALID, "aclrtFreeHost");
  REFUSED(aclrtFreeHost(device), INVALID, "free it with aclrtFree");
  REFUSED(aclrtFree(&stack), INVALID, "never allocated");
  REFUSED(aclrtFree(NULL), INVALID, "missing");
  OK(aclrtFree(device));
  void* next = device_memory(64);
  REFUSED(aclrtFree(device), INVALID, "freed already");
  OK(aclrtFree(next));
  OK(aclrtFreeHost(pinned));
  REFUSED(aclrtFreeHost(pinned), INVALID, "freed already");
  REFUSED(aclrtMemset(pinned, 1, 0, 1), INVALID, "has been freed");
}

SCENARIO(destroyed_and_made_up_handles) {
  Job job = planned_job(4, 1);
  aclrtStream stream = new_stream();
  aclrtEvent event = recorded_on(stream);
  void* made_up = &job;
  REFUSED(aclrtSynchronizeStream(event), INVALID, "is a live event");
  OK(aclrtDestroyStream(stream));
  OK(aclrtDestroyEvent(event));
  OK(aclDestroyTensor(job.input));
  REFUSED(aclrtDestroyStream(stream), INVALID, "destroyed");
  REFUSED(launch(&job, stream), NN_INVALID, "destroyed");
  REFUSED(aclrtRecordEvent(event, NULL), INVALID, "destroyed");
  REFUSED(aclDestroyTensor(job.input), INVALID, "destroyed");
  REFUSED(plan(&job), NN_INVALID, "gradOutput");
  REFUSED(aclrtSynchronizeStream(made_up), INVALID, "not a handle");
  REFUSED(aclrtSynchronizeEvent((void*)-1), INVALID, "not a handle");
  REFUSED(aclrtSetCurrentContext(made_up), INVALID, "not a handle");
  REFUSED(aclDestroyIntArray(made_up), INVALID, "not a handle");
  REFUSED(aclnnExpSegsumBackward(job.workspace, job.size, made_up, NULL), NN_INVALID, "executor");
}

SCENARIO(executor_run_twice) {
  const Job job = planned_job(4, 1);
  REFUSED(aclnnAddRmsNormQuant(job.workspace, job.size, job.executor, NULL), NN_INVALID,
          "made for");
  OK(launch(&job, NULL));
  REFUSED(launch(&job, NULL), NN_INVALID, "has run already");
  REFUSED(aclDestroyAclOpExecutor(job.executor), INVALID, "has run already");
}

SCENARIO(bare_calls_before_init) {
  void* pointer = NULL;
  char host[2];
  for (int round = 0; round < 2; ++round) {
    REFUSED(aclrtSetDevice(0), INVALID, "aclInit");
    REFUSED(aclrtMalloc(&pointer, 8, ACL_MEM_MALLOC_HUGE_FIRST), INVALID, "aclInit");
    REFUSED(aclrtCreateStream(&pointer), INVALID, "aclInit");
    REFUSED(aclrtSynchronizeStream(NULL), INVALID, "aclInit");
    REFUSED(aclrtMemcpy(host, 1, host + 1, 1, H2H), INVALID, "aclInit");
    REFUSED(floats_at(NULL, 3, 1), NULL, "aclInit");
    REFUSED(aclFinalize(), INVALID, "aclInit");
    REFUSED(aclInit("no such file"), INVALID, "config");
    REFUSED(aclInit((const char*)8), INVALID, "config");
    EXPECT(pointer == NULL);
    OK(aclInit(NULL));
    REFUSED(aclInit(NULL), INVALID, "already");
    OK(aclFinalize());
  }
}

SCENARIO(allocation_that_cannot_be_met) {
  void* pointer = NULL;
  REFUSED(aclrtMalloc(&pointer, 1ull << 46, 0), ACL_ERROR_BAD_ALLOC, "size");
  REFUSED(aclrtMallocHost(&pointer, SIZE_MAX), ACL_ERROR_BAD_ALLOC, "size");
  REFUSED(aclrtMalloc(&pointer, 0, 0), INVALID, "size is 0");
  REFUSED(aclrtMalloc(&pointer, 8, 3), INVALID, "policy");
  REFUSED(aclrtMalloc(NULL, 8, 0), INVALID, "result is null");
  REFUSED(aclrtMalloc((void**)8, 8, 0), INVALID, "not writable");
  EXPECT(pointer == NULL);
}

SCENARIO(missing_workspace) {
  Job job = planned_job(4, 1);
  char host[4096];
  const uint64_t size = job.size;
  REFUSED(aclnnExpSegsumBackward(NULL, size, job.executor, NULL), 161001, "workspace");
  REFUSED(aclnnExpSegsumBackward(job.workspace, 0, job.executor, NULL), NN_INVALID, "asked for");
  REFUSED(aclnnExpSegsumBackward(device_memory(8), size, job.executor, NULL), NN_INVALID, "8-byte");
  REFUSED(aclnnExpSegsumBackward(host, size, job.executor, NULL), NN_INVALID, "device memory");
  REFUSED(
      aclnnExpSegsumBackwardGetWorkspaceSize(job.input, job.input, job.output, NULL, &job.executor),
      161001, "null");
  REFUSED(
      aclnnExpSegsumBackwardGetWorkspaceSize(NULL, job.input, job.output, &job.size, &job.executor),
      161001, "gradOutput");
  const Job large = planned_job(16, 1);
  REFUSED(aclnnExpSegsumBackward(large.matrix, size, large.executor, NULL), NN_INVALID, "overlaps");
  OK(launch(&job, NULL));
}

SCENARIO(devices_and_contexts) {
  int32_t device = -1;
  uint32_t count = 0;
  aclrtContext standard = NULL, own = NULL, current = NULL;
  OK(aclrtGetDeviceCount(&count));
  REFUSED(aclrtGetDevice(&device), INVALID, "aclrtSetDevice");
  REFUSED(aclrtSetDevice(1), INVALID, "one device");
  OK(aclrtSetDevice(0));
  OK(aclrtGetDevice(&device));
  OK(aclrtGetCurrentContext(&standard));
  OK(aclrtCreateContext(&own, 0));
  OK(aclrtGetCurrentContext(&current));
  EXPECT(count == 1 && device == 0 && current == own && own != standard);
  OK(aclrtSetCurrentContext(standard));
  OK(aclrtGetCurrentContext(&current));
  EXPECT(current == standard);
  REFUSED(aclrtDestroyContext(standard), INVALID, "default");
  OK(aclrtDestroyContext(own));
  REFUSED(aclrtSetCurrentContext(own), INVALID, "destroyed");
  OK(aclrtResetDevice(0));
  REFUSED(aclrtGetCurrentContext(&current), INVALID, "no context");
}

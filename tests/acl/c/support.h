/* Each program holds scenarios, and runs the one that its argument names. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "acl/acl.h"
#include "aclnnop/aclnn_add_rms_norm_quant.h"
#include "aclnnop/aclnn_exp_segsum_backward.h"
#include "aclnnop/aclnn_upsample_nearest_3d_backward.h"

#define EXPECT(condition) expect(condition, #condition, __FILE__, __LINE__)
#define OK(call) EXPECT((call) == ACL_SUCCESS)
#define REFUSED(call, status, words) EXPECT((call) == (status) && said(words))

#define SCENARIO(name)                                        \
  static void name(void);                                     \
  __attribute__((constructor)) static void add_##name(void) { \
    scenarios[scenario_count++] = (Scenario){#name, name};    \
  }                                                           \
  static void name(void)

enum { INVALID = ACL_ERROR_INVALID_PARAM, NN_INVALID = ACLNN_ERR_PARAM_INVALID };
#define H2H ACL_MEMCPY_HOST_TO_HOST
#define H2D ACL_MEMCPY_HOST_TO_DEVICE
#define D2H ACL_MEMCPY_DEVICE_TO_HOST
#define D2D ACL_MEMCPY_DEVICE_TO_DEVICE

typedef struct {
  const char* name;
  void (*run)(void);
} Scenario;

static Scenario scenarios[64];
static int scenario_count;

static inline void expect(bool holds, const char* text, const char* file, int line) {
  if (holds) return;
  fprintf(stderr, "%s:%d: expected %s\n", file, line, text);
  exit(1);
}

static inline bool said(const char* words) {
  const char* message = aclGetRecentErrMsg();
  return message && strstr(message, words);
}

static inline void* device_memory(size_t bytes) {
  void* memory = NULL;
  OK(aclrtMalloc(&memory, bytes, ACL_MEM_MALLOC_HUGE_FIRST));
  return memory;
}

static inline float* device_floats(size_t count, float value) {
  float *host = malloc(4 * count), *device = device_memory(4 * count);
  for (size_t i = 0; i < count; ++i) host[i] = value;
  OK(aclrtMemcpy(device, 4 * count, host, 4 * count, H2D));
  free(host);
  return device;
}

static inline float fetch(const float* device) {
  float value = 0;
  OK(aclrtMemcpy(&value, 4, device, 4, D2H));
  return value;
}

static inline aclrtStream new_stream(void) {
  aclrtStream stream = NULL;
  OK(aclrtCreateStream(&stream));
  return stream;
}

static inline aclrtEvent recorded_on(aclrtStream stream) {
  aclrtEvent event = NULL;
  OK(aclrtCreateEvent(&event));
  OK(aclrtRecordEvent(event, stream));
  return event;
}

/* Keeps a stream busy for a good while. */
static inline void occupy(aclrtStream stream) {
  const size_t bytes = 64 << 20;
  void* memory = device_memory(bytes);
  for (int i = 0; i < 20; ++i) OK(aclrtMemsetAsync(memory, bytes, i, bytes, stream));
  OK(aclrtFree(memory));
}

/* ExpSegsumBackward of a matrix of `value`s with itself: result[k] = value^2 * k * (length - k). */
typedef struct {
  float *matrix, *result;
  aclTensor *input, *output;
  void* workspace;
  uint64_t size;
  aclOpExecutor* executor;
} Job;

static inline aclTensor* floats_at(void* data, int rank, int64_t length) {
  const int64_t shape[] = {1, 1, length, length};
  return aclCreateTensor(shape, rank, ACL_FLOAT, NULL, 0, ACL_FORMAT_ND, shape, rank, data);
}

static inline int plan(Job* job) {
  return aclnnExpSegsumBackwardGetWorkspaceSize(job->input, job->input, job->output, &job->size,
                                                &job->executor);
}

static inline int launch(const Job* job, aclrtStream stream) {
  return aclnnExpSegsumBackward(job->workspace, job->size, job->executor, stream);
}

static inline Job planned_job(int64_t length, float value) {
  Job job = {.matrix = device_floats(length * length, value), .result = device_memory(4 * length)};
  job.input = floats_at(job.matrix, 4, length);
  job.output = floats_at(job.result, 3, length);
  OK(plan(&job));
  job.workspace = device_memory(job.size);
  return job;
}

static inline void release(const Job* job) {
  OK(aclDestroyTensor(job->input));
  OK(aclDestroyTensor(job->output));
  OK(aclrtFree(job->matrix));
  OK(aclrtFree(job->result));
  OK(aclrtFree(job->workspace));
}

/* GCC 12's leak checker can crash on its own wrong guess at a loaded library's thread storage. */
const char* __asan_default_options(void) { return "intercept_tls_get_addr=0"; }

/* A scenario whose name starts with "bare" gets no aclInit. */
int main(int argc, char** argv) {
  for (int i = 0; argc == 2 && i < scenario_count; ++i) {
    if (strcmp(argv[1], scenarios[i].name) != 0) continue;
    if (strncmp(argv[1], "bare", 4) != 0) OK(aclInit(NULL));
    scenarios[i].run();
    return 0;
  }
  return 2;
}

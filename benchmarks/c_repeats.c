/* Prints what one small call costs a C program, at first and when it is repeated. As in llama.cpp,
 * each call makes and destroys its descriptors. Build it with `foothill cc -O2`. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "acl/acl.h"
#include "aclnnop/aclnn_add.h"

enum { LENGTH = 576, ROUNDS = 201 };

static double seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec + 1e-9 * now.tv_nsec;
}

static void check(int status) {
  if (status != ACL_SUCCESS) exit(1);
}

static void add(float* memory, aclrtStream stream) {
  const int64_t shape[] = {1, 1, 1, LENGTH}, strides[] = {LENGTH, LENGTH, LENGTH, 1}, span = LENGTH;
  aclTensor* t[3];
  for (int i = 0; i < 3; ++i) {
    t[i] = aclCreateTensor(shape, 4, ACL_FLOAT, strides, 0, ACL_FORMAT_ND, &span, 1,
                           memory + i * LENGTH);
  }
  float one = 1;
  aclScalar* alpha = aclCreateScalar(&one, ACL_FLOAT);
  uint64_t size;
  aclOpExecutor* executor;
  check(aclnnAddGetWorkspaceSize(t[0], t[1], alpha, t[2], &size, &executor));
  check(aclnnAdd(NULL, size, executor, stream));
  check(aclDestroyScalar(alpha));
  for (int i = 0; i < 3; ++i) check(aclDestroyTensor(t[i]));
}

static int compare(const void* a, const void* b) {
  return (*(const double*)a > *(const double*)b) - (*(const double*)a < *(const double*)b);
}

/* Each round moves `step` floats on, and makes the call `count` times. */
static void report(const char* label, float* memory, int step, int count, aclrtStream stream) {
  double times[ROUNDS];
  for (int round = 0; round < ROUNDS; ++round) {
    const double start = seconds();
    for (int i = 0; i < count; ++i) add(memory + (round + 1) * step, stream);
    check(aclrtSynchronizeStream(stream));
    times[round] = (seconds() - start) / count;
  }
  qsort(times, ROUNDS, sizeof *times, compare);
  printf("%-40s %10.2f us\n", label, 1e6 * times[ROUNDS / 2]);
}

int main(void) {
  const size_t bytes = (3 * LENGTH + 16 * ROUNDS) * sizeof(float);
  void* memory;
  aclrtStream stream;
  const double start = seconds();
  check(aclInit(NULL));
  const double started = seconds();
  check(aclrtCreateStream(&stream) || aclrtMalloc(&memory, bytes, ACL_MEM_MALLOC_HUGE_FIRST));
  check(aclrtMemset(memory, bytes, 0, bytes));
  add(memory, NULL);
  printf("%-40s %10.2f s\n", "Starting Python", started - start);
  printf("%-40s %10.2f s\n", "The first composite, with its imports", seconds() - started);
  report("A known shape at a new address", memory, 16, 1, stream);
  report("A repeat, on a stream", memory, 0, 1000, stream);
  report("A repeat, and a synchronisation", memory, 0, 1, stream);
  report("A repeat, on the default stream", memory, 0, 1000, NULL);
  check(aclrtFree(memory) || aclrtDestroyStream(stream));
  return aclFinalize();
}

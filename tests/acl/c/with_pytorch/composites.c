/* The operators that import PyTorch into the program. `make test-sanitized` leaves this folder out.
 */
#define _GNU_SOURCE
#include <fenv.h>
#include <locale.h>
#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include "../support.h"
#include "aclnnop/aclnn_add.h"
#include "aclnnop/aclnn_cat.h"
#include "aclnnop/aclnn_mul.h"
#include "aclnnop/aclnn_rms_norm.h"
#include "aclnnop/aclnn_swi_glu.h"

#define RUN(name, stream, ...)                                 \
  do {                                                         \
    uint64_t size = 1;                                         \
    aclOpExecutor* executor = NULL;                            \
    OK(name##GetWorkspaceSize(__VA_ARGS__, &size, &executor)); \
    EXPECT(size == 0);                                         \
    OK(name(NULL, 0, executor, stream));                       \
  } while (0)

static aclTensor* matrix_at(float* data, int64_t rows, int64_t columns) {
  const int64_t shape[] = {rows, columns};
  return aclCreateTensor(shape, 2, ACL_FLOAT, NULL, 0, ACL_FORMAT_ND, shape, 2, data);
}

static aclTensor* vector_at(float* data, int64_t length) {
  return aclCreateTensor(&length, 1, ACL_FLOAT, NULL, 0, ACL_FORMAT_ND, &length, 1, data);
}

// out = swiglu(cat(a, rms_norm(b) * a)), where a = 1 + 0.5 * 4 and b = 4 * 4.
static void use_all_five(aclrtStream stream) {
  float *a = device_floats(16, 1), *b = device_floats(16, 4), *joined = device_floats(32, 0);
  float *rstd = device_floats(2, 0), *out = device_floats(16, 0), half = 0.5f;
  aclTensor* parts[] = {matrix_at(a, 2, 8), matrix_at(b, 2, 8)};
  aclTensor* others[] = {vector_at(a, 8), vector_at(rstd, 2), matrix_at(joined, 2, 16),
                         matrix_at(out, 2, 8)};
  aclScalar* alpha = aclCreateScalar(&half, ACL_FLOAT);
  half = 99;  // the scalar has its own copy
  aclTensorList* list = aclCreateTensorList((const aclTensor* const*)parts, 2);
  RUN(aclnnAdd, stream, parts[0], parts[1], alpha, parts[0]);
  RUN(aclnnMul, stream, parts[1], parts[1], parts[1]);
  RUN(aclnnRmsNorm, stream, parts[1], others[0], 0.0, parts[1], others[1]);
  RUN(aclnnCat, stream, list, -1, others[2]);
  RUN(aclnnSwiGlu, stream, others[2], 1, others[3]);
  OK(aclDestroyScalar(alpha));
  OK(aclDestroyTensorList(list));
  REFUSED(aclDestroyTensor(parts[0]), INVALID, "has been destroyed");
  for (int i = 0; i < 4; ++i) OK(aclDestroyTensor(others[i]));
  if (stream) {
    REFUSED(aclrtMemcpy(&half, 4, out, 4, D2H), INVALID, "aclnnSwiGlu writes as out");
    OK(aclrtSynchronizeStream(stream));
  }
  EXPECT(fetch(rstd + 1) == 0.0625f && fabsf(fetch(out + 15) - 8.5731671f) < 2e-6f);
  float* blocks[] = {a, b, joined, rstd, out};
  for (int i = 0; i < 5; ++i) OK(aclrtFree(blocks[i]));
}

static double value_of(void* value, aclDataType type) {
  double terms[] = {0, 1}, *memory = device_memory(16);
  OK(aclrtMemcpy(memory, 16, terms, 16, H2D));
  aclTensor* zero = aclCreateTensor(NULL, 0, ACL_DOUBLE, NULL, 0, ACL_FORMAT_ND, NULL, 0, memory);
  aclTensor* one = aclCreateTensor(NULL, 0, ACL_DOUBLE, NULL, 1, ACL_FORMAT_ND, NULL, 0, memory);
  RUN(aclnnAdd, NULL, zero, one, aclCreateScalar(value, type), zero);
  OK(aclrtMemcpy(terms, 16, memory, 16, D2H));
  return terms[0];
}

static void use_scalars_and_lists(void) {
  EXPECT(value_of(&(double){0.1}, ACL_DOUBLE) == 0.1 && value_of(&(bool){true}, ACL_BOOL) == 1);
  EXPECT(value_of(&(int8_t){-3}, ACL_INT8) == -3 && value_of(&(uint8_t){253}, ACL_UINT8) == 253);
  EXPECT(value_of(&(int64_t){-(1LL << 40)}, ACL_INT64) == -0x1p40);
  EXPECT(value_of(&(uint16_t){0xC100}, ACL_FLOAT16) == -2.5);
  EXPECT(value_of(&(uint16_t){0xC020}, ACL_BF16) == -2.5);
  uint64_t size;
  aclOpExecutor* executor;
  aclTensor* x = vector_at(device_floats(1, 0), 1);
  REFUSED(aclnnAddGetWorkspaceSize(x, x, NULL, x, &size, &executor), 161001, "alpha is missing");
  REFUSED(aclnnAddGetWorkspaceSize(x, x, (aclScalar*)2, x, &size, &executor), NN_INVALID,
          "alpha (0x2) is not a handle");
  REFUSED(aclnnAddGetWorkspaceSize(x, x, (aclScalar*)x, x, &size, &executor), NN_INVALID,
          "is a live tensor");
  REFUSED(aclnnCatGetWorkspaceSize(aclCreateTensorList(NULL, 0), 0, x, &size, &executor),
          NN_INVALID, "tensors is empty");
}

// Large enough for PyTorch to start its threads. Each run adds 1 to every element.
enum { LENGTH = 1 << 21 };

static float* count_up(aclrtStream stream, int runs) {
  float *counts = device_floats(LENGTH, 0), one = 1;
  aclTensor *x = vector_at(counts, LENGTH), *ones = vector_at(device_floats(1, 1), 1);
  aclScalar* alpha = aclCreateScalar(&one, ACL_FLOAT);
  uint64_t size;
  aclOpExecutor* executor;
  OK(aclnnAddGetWorkspaceSize(x, ones, alpha, x, &size, &executor));
  OK(aclSetAclOpExecutorRepeatable(executor));
  for (int i = 0; i < runs; ++i) OK(aclnnAdd(NULL, 0, executor, stream));
  return counts;
}

static void use_both_streams(void) {
  use_all_five(NULL);
  use_all_five(new_stream());
}

static pthread_t on_a_small_stack(void* (*body)(void*)) {
  pthread_attr_t small;
  pthread_t thread;
  EXPECT(!pthread_attr_init(&small) && !pthread_attr_setstacksize(&small, 256 << 10));
  EXPECT(!pthread_create(&thread, &small, body, NULL));
  return thread;
}

static void expect_no_thread_of_ours_to_take_a_signal(void) {
  sigset_t wanted;
  int number = 0;
  sigemptyset(&wanted);
  sigaddset(&wanted, SIGUSR1);
  pthread_sigmask(SIG_BLOCK, &wanted, NULL);
  kill(getpid(), SIGUSR1);
  usleep(50000);
  EXPECT(sigwait(&wanted, &number) == 0 && number == SIGUSR1);
}

static pthread_t main_thread;

static void ignore(int number) { (void)number; }

static void* outlive_main(void* unused) {
  EXPECT(pthread_join(main_thread, NULL) == 0);
  use_both_streams();
  count_up(new_stream(), 20);
  return unused;
}

/* Importing PyTorch is slow, so each scenario checks several things. */
SCENARIO(bare_the_process_is_left_as_it_was_and_pthread_exit_ends_it) {
  struct sigaction before[NSIG] = {0}, after = {0};
  sigset_t mask;
  signal(SIGTERM, ignore);
  for (int i = 1; i < NSIG; ++i) sigaction(i, NULL, before + i);
  setenv("LC_ALL", "C.UTF-8", 1);
  fesetround(FE_UPWARD);
  feenableexcept(FE_INVALID | FE_OVERFLOW | FE_DIVBYZERO);
  OK(aclInit(NULL));
  // PyTorch's threads round to nearest and do not trap, as the caller's own does within a call.
  float *large = device_floats(LENGTH, 0x1p100f), *odd = device_floats(LENGTH, 1 + 0x1p-23f);
  aclTensor *x = vector_at(large, LENGTH), *y = vector_at(odd, LENGTH);
  RUN(aclnnMul, NULL, x, x, x);
  RUN(aclnnMul, NULL, y, y, y);
  EXPECT(isinf(fetch(large + LENGTH - 1)));
  EXPECT(fetch(odd) == 1 + 0x1p-22f && fetch(odd + LENGTH - 1) == 1 + 0x1p-22f);
  use_both_streams();
  use_scalars_and_lists();
  count_up(new_stream(), 20);
  expect_no_thread_of_ours_to_take_a_signal();
  for (int i = 1; i < NSIG; ++i) {
    EXPECT(sigaction(i, NULL, &after) != 0 || after.sa_handler == before[i].sa_handler);
  }
  EXPECT(pthread_sigmask(SIG_BLOCK, NULL, &mask) == 0 && !sigismember(&mask, SIGTERM));
  EXPECT(strcmp(setlocale(LC_ALL, NULL), "C") == 0 && fegetround() == FE_UPWARD);
  EXPECT(fegetexcept() == (FE_INVALID | FE_OVERFLOW | FE_DIVBYZERO));
  main_thread = pthread_self();
  on_a_small_stack(outlive_main);
  pthread_exit(NULL);
}

static float* last_counts;

static void after_exit_has_begun(void) {
  uint64_t size;
  aclOpExecutor* executor;
  aclTensor* x = vector_at(last_counts, 1);
  REFUSED(aclnnMulGetWorkspaceSize(x, x, x, &size, &executor), ACL_ERROR_INTERNAL_ERROR, "exiting");
  const Job job = planned_job(4, 1);
  OK(launch(&job, NULL));
  EXPECT(fetch(job.result + 1) == 3);
  OK(aclFinalize());
}

static void check_the_counts(void) {
  OK(aclrtSynchronizeDevice());
  EXPECT(fetch(last_counts + LENGTH - 1) == 60);
}

static pthread_barrier_t queued;

static void* queue_and_stay(void* unused) {
  OK(aclInit(NULL));
  use_both_streams();
  last_counts = count_up(new_stream(), 60);
  pthread_barrier_wait(&queued);
  pause();
  return unused;
}

SCENARIO(bare_a_first_call_on_a_small_stack_and_an_exit_with_work_queued) {
  EXPECT(atexit(after_exit_has_begun) == 0 && atexit(check_the_counts) == 0);
  pthread_barrier_init(&queued, NULL, 2);
  on_a_small_stack(queue_and_stay);
  pthread_barrier_wait(&queued);
}

static void* end_the_process(void* unused) {
  exit(0);
  return unused;
}

SCENARIO(an_exit_on_another_thread) {
  EXPECT(atexit(after_exit_has_begun) == 0);
  last_counts = count_up(new_stream(), 60);
  check_the_counts();
  pthread_join(on_a_small_stack(end_the_process), NULL);
}

/* The fast path: a repeated call enters no Python, and is as safe as a first one. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support.h"

/* Both phases, with new descriptors, as llama.cpp makes a call. */
static int call(Job* job, int64_t length, aclrtStream stream) {
  job->input = floats_at(job->matrix, 4, length);
  job->output = floats_at(job->result, 3, length);
  int status = plan(job);
  OK(aclDestroyTensor(job->input));
  OK(aclDestroyTensor(job->output));
  return status ? status : launch(job, stream);
}

/* A job that has run once, so that its next call is a repeat. */
static Job known_job(int64_t length, float value) {
  Job job = planned_job(length, value);
  OK(launch(&job, NULL));
  return job;
}

static pthread_barrier_t turn;

static void* hold_the_gil(void* unused) {
  int (*ensure)(void);
  void (*release_gil)(int);
  *(void**)&ensure = dlsym(RTLD_DEFAULT, "PyGILState_Ensure");
  *(void**)&release_gil = dlsym(RTLD_DEFAULT, "PyGILState_Release");
  const int state = ensure();
  pthread_barrier_wait(&turn);
  pthread_barrier_wait(&turn);
  release_gil(state);
  return unused;
}

/* Between these two, a call that entered Python would wait until the alarm ended the process. */
static pthread_t shut_python_out(void) {
  pthread_t thread;
  pthread_barrier_init(&turn, NULL, 2);
  EXPECT(!pthread_create(&thread, NULL, hold_the_gil, NULL));
  pthread_barrier_wait(&turn);
  alarm(100);
  return thread;
}

static void let_python_in(pthread_t thread) {
  alarm(0);
  pthread_barrier_wait(&turn);
  pthread_join(thread, NULL);
}

SCENARIO(a_repeat_enters_no_python_and_reads_changed_values) {
  Job job = known_job(4, 1), other = known_job(4, 5);
  aclrtStream stream = new_stream(), second = new_stream();
  OK(aclrtMemcpy(job.matrix, 64, device_floats(16, 2), 64, D2D));
  OK(aclrtMemset(other.result, 16, 0, 16));
  const pthread_t holder = shut_python_out();
  OK(call(&job, 4, NULL));
  for (int i = 0; i < 1000; ++i) {
    OK(call(&job, 4, stream));
    OK(call(&other, 4, second));
  }
  OK(aclrtSynchronizeStream(stream));
  OK(aclrtSynchronizeStream(second));
  let_python_in(holder);
  EXPECT(fetch(job.result + 1) == 12 && fetch(other.result + 1) == 75);
}

SCENARIO(a_repeat_keeps_its_place_behind_other_work) {
  Job job = known_job(4, 1);
  aclrtStream stream = new_stream();
  float *twos = device_floats(16, 2), *first = device_memory(16);
  occupy(stream);
  OK(call(&job, 4, stream));
  OK(aclrtMemcpyAsync(first, 16, job.result, 16, D2D, stream));
  OK(aclrtMemcpyAsync(job.matrix, 64, twos, 64, D2D, stream));
  OK(call(&job, 4, stream));
  OK(aclrtFree(job.matrix)); /* queued work keeps it */
  OK(aclrtSynchronizeStream(stream));
  EXPECT(fetch(first + 1) == 3 && fetch(job.result + 1) == 12);
}

SCENARIO(a_repeat_is_refused_for_a_stale_handle) {
  Job job = known_job(4, 1);
  OK(plan(&job));
  OK(launch(&job, NULL));
  REFUSED(launch(&job, NULL), NN_INVALID, "has run already");
  OK(plan(&job));
  aclrtStream stream = new_stream();
  OK(aclrtDestroyStream(stream));
  REFUSED(launch(&job, stream), NN_INVALID, "has been destroyed");
  REFUSED(aclnnAddRmsNormQuant(job.workspace, job.size, job.executor, NULL), NN_INVALID,
          "was made for aclnnExpSegsumBackward");
  OK(aclDestroyAclOpExecutor(job.executor));
  REFUSED(launch(&job, NULL), NN_INVALID, "has been destroyed");
  OK(aclDestroyTensor(job.input));
  REFUSED(plan(&job), NN_INVALID, "has been destroyed");
  REFUSED(aclDestroyTensor(job.input), INVALID, "has been destroyed");
  REFUSED(aclDestroyIntArray((aclIntArray*)job.output), INVALID, "is a live tensor");
  OK(aclFinalize());
  EXPECT(!floats_at(job.matrix, 4, 4) && said("not initialised"));
}

SCENARIO(a_repeat_is_refused_for_freed_memory_or_an_overrun) {
  Job job = known_job(4, 1);
  REFUSED(call(&job, 5, NULL), NN_INVALID, "it must lie within the block");
  OK(call(&job, 4, NULL));
  OK(aclrtFree(job.workspace));
  REFUSED(call(&job, 4, NULL), NN_INVALID, "workspace lies in");
  job.workspace = device_memory(job.size);
  OK(launch(&job, NULL));
  job.input = floats_at(job.matrix, 4, 4);
  job.output = floats_at(job.result, 3, 4);
  OK(plan(&job));
  OK(aclrtFree(job.result));
  REFUSED(launch(&job, NULL), NN_INVALID, "has been freed");
  REFUSED(call(&job, 4, NULL), NN_INVALID, "has been freed");
}

SCENARIO(a_repeat_is_refused_for_a_wild_pointer) {
  Job job = known_job(4, 1);
  void* page = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  REFUSED(
      aclnnExpSegsumBackwardGetWorkspaceSize(job.input, job.input, job.output, NULL, &job.executor),
      161001, "workspaceSize is null");
  if (madvise(job.matrix, 0, 22) != 0) return; /* before Linux 5.14, the system cannot tell */
  REFUSED(aclnnExpSegsumBackwardGetWorkspaceSize(job.input, job.input, job.output, &job.size, page),
          NN_INVALID, "is not writable");
  EXPECT(!aclCreateTensor(page, 4, ACL_FLOAT, NULL, 0, ACL_FORMAT_ND, NULL, 0, job.matrix));
  EXPECT(!aclCreateScalar(page, ACL_FLOAT) && !aclCreateIntArray(page, 1));
  EXPECT(!aclCreateTensorList(page, 1) && said("readable"));
}

SCENARIO(a_repeat_races_as_any_work_does) {
  Job job = known_job(4, 1);
  aclrtStream first = new_stream(), second = new_stream();
  float value;
  OK(call(&job, 4, first));
  REFUSED(aclrtMemcpy(&value, 4, job.result, 4, D2H), INVALID, "aclnnExpSegsumBackward writes");
  REFUSED(aclrtMemset(job.matrix, 4, 0, 4), INVALID, "aclnnExpSegsumBackward reads");
  EXPECT(fetch(job.matrix) == 1);
  REFUSED(call(&job, 4, second), NN_INVALID, "has not been synchronised");
  REFUSED(call(&job, 4, NULL), NN_INVALID, "has not been synchronised");
  OK(aclrtStreamWaitEvent(second, recorded_on(first)));
  OK(call(&job, 4, second));
  REFUSED(call(&job, 4, first), NN_INVALID, "has not been synchronised");
  OK(aclrtSynchronizeStream(second));
  OK(aclrtMemsetAsync(job.matrix, 4, 0, 4, first));
  REFUSED(call(&job, 4, second), NN_INVALID, "aclrtMemsetAsync writes");
}

SCENARIO(a_repeat_reports_a_value_that_it_refuses) {
  const int64_t shape[] = {1, 8};
  uint16_t halves[8] = {0x3C00, 0x3C00, 0x3C00, 0x3C00, 0x3C00, 0x3C00, 0x3C00, 0x3C00};
  char *memory = device_memory(1024), *workspace = device_memory(4096);
  float* scale = device_floats(8, 1);
  OK(aclrtMemcpy(memory, 16, halves, 16, H2D));
  aclTensor* x = aclCreateTensor(shape, 2, ACL_FLOAT16, NULL, 0, ACL_FORMAT_ND, NULL, 0, memory);
  aclTensor* gamma = aclCreateTensor(shape + 1, 1, ACL_FLOAT16, NULL, 0, 2, NULL, 0, memory);
  aclTensor* scales = aclCreateTensor(shape + 1, 1, ACL_FLOAT, NULL, 0, 2, NULL, 0, scale);
  aclTensor* y = aclCreateTensor(shape, 2, ACL_INT8, NULL, 0, 2, NULL, 0, memory + 256);
  aclTensor* sum = aclCreateTensor(shape, 2, ACL_FLOAT16, NULL, 0, 2, NULL, 0, memory + 512);
  uint64_t size;
  aclOpExecutor* executor;
  aclrtStream stream = new_stream();
  OK(aclnnAddRmsNormQuantGetWorkspaceSize(x, x, gamma, scales, NULL, NULL, NULL, -1, 1e-6, true, y,
                                          y, sum, &size, &executor));
  OK(aclSetAclOpExecutorRepeatable(executor));
  for (int i = 0; i < 2; ++i) OK(aclnnAddRmsNormQuant(workspace, size, executor, NULL));
  OK(aclrtMemset(scale, 4, 0, 4));
  REFUSED(aclnnAddRmsNormQuant(workspace, size, executor, NULL), NN_INVALID, "scales1");
  OK(aclnnAddRmsNormQuant(workspace, size, executor, stream));
  usleep(100000); /* an idle stream must still report it */
  REFUSED(aclrtSynchronizeStream(stream), NN_INVALID, "scales1");
  OK(aclrtSynchronizeStream(stream));
}

static aclrtStream shared_stream;

static void* repeat_on_both_streams(void* unused) {
  Job job = known_job(16, 1);
  aclrtStream own = new_stream();
  for (int i = 0; i < 3000; ++i) {
    aclrtStream stream = i / 100 % 2 ? own : shared_stream;
    OK(call(&job, 16, stream));
    if (i % 100 == 50) OK(aclrtMemsetAsync(job.result, 64, 0, 64, stream));
    if (i % 100 < 99) continue;
    OK(aclrtSynchronizeStream(stream));
    EXPECT(fetch(job.result + 1) == 15);
  }
  return unused;
}

SCENARIO(threads_repeat_calls_on_a_shared_stream) {
  pthread_t threads[4];
  shared_stream = new_stream();
  for (int i = 0; i < 4; ++i) pthread_create(threads + i, NULL, repeat_on_both_streams, NULL);
  for (int i = 0; i < 4; ++i) pthread_join(threads[i], NULL);
}

SCENARIO(a_forked_child_cannot_repeat_a_call) {
  Job job = known_job(4, 1);
  int status = 1;
  if (fork() == 0) _exit(plan(&job) != ACL_ERROR_INTERNAL_ERROR);
  EXPECT(wait(&status) > 0 && status == 0);
}

static volatile sig_atomic_t signals;

static void count_signal(int number) { signals += number == SIGALRM; }

SCENARIO(signals_arrive_during_repeats) {
  Job job = known_job(256, 1);
  aclrtStream stream = new_stream();
  signal(SIGALRM, count_signal);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, NULL);
  while (signals < 200) OK(call(&job, 256, stream));
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 0}}, NULL);
  OK(aclrtSynchronizeStream(stream));
  EXPECT(fetch(job.result + 1) == 255);
}

static Job late_job;

static void repeat_while_exiting(void) {
  OK(aclrtSynchronizeDevice());
  OK(aclrtMemset(late_job.result, 16, 0, 16));
  OK(call(&late_job, 4, NULL));
  if (fetch(late_job.result + 1) != 3) _exit(1);
}

SCENARIO(an_exit_with_repeats_queued) {
  late_job = known_job(4, 1);
  aclrtStream stream = new_stream();
  EXPECT(atexit(repeat_while_exiting) == 0);
  occupy(stream);
  for (int i = 0; i < 1000; ++i) OK(call(&late_job, 4, stream));
}

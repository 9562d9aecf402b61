/* The library as a guest in someone else's process. */
#define _GNU_SOURCE
#include <fenv.h>
#include <locale.h>
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support.h"

static void one_whole_life(void) {
  OK(aclInit(NULL));
  aclrtStream stream = new_stream();
  const Job job = planned_job(4, 1);
  OK(launch(&job, stream));
  OK(aclrtDestroyStream(stream));
  EXPECT(fetch(job.result + 1) == 3);
  release(&job);
  OK(aclFinalize());
}

static void in_threads(int count, void* (*body)(void*)) {
  pthread_t threads[8];
  for (intptr_t i = 0; i < count; ++i) EXPECT(!pthread_create(threads + i, NULL, body, (void*)i));
  for (int i = 0; i < count; ++i) EXPECT(!pthread_join(threads[i], NULL));
}

static void* live(void* unused) {
  one_whole_life();
  return unused;
}

SCENARIO(bare_lives_one_after_another) {
  in_threads(1, live);  // Python starts on a thread that then ends
  one_whole_life();
  in_threads(1, live);
  EXPECT(atexit(one_whole_life) == 0);
}

static void* read_own_message(void* index) {
  EXPECT(aclDataTypeSize(ACL_BF16) == 2 && aclGetRecentErrMsg() == NULL);
  char wanted[32];
  snprintf(wanted, sizeof wanted, "dataType is %d;", 100 + (int)(intptr_t)index);
  REFUSED(aclDataTypeSize(100 + (intptr_t)index), 0, wanted);
  EXPECT(aclGetRecentErrMsg() == NULL);
  return NULL;
}

SCENARIO(bare_threads_race_to_start) { in_threads(8, read_own_message); }

static void ignore(int number) { (void)number; }

SCENARIO(bare_signals_locale_and_float_mode_are_kept) {
  struct sigaction before[NSIG] = {0}, after = {0};
  signal(SIGTERM, ignore);
  signal(SIGINT, SIG_DFL);
  for (int i = 1; i < NSIG; ++i) sigaction(i, NULL, before + i);
  setenv("LC_ALL", "C.UTF-8", 1);
  fesetround(FE_UPWARD);
  feenableexcept(FE_INVALID | FE_OVERFLOW | FE_DIVBYZERO);
  one_whole_life();
  for (int i = 1; i < NSIG; ++i) {
    EXPECT(sigaction(i, NULL, &after) != 0 || after.sa_handler == before[i].sa_handler);
  }
  EXPECT(strcmp(setlocale(LC_ALL, NULL), "C") == 0 && fegetround() == FE_UPWARD);
  EXPECT(aclFloatToFloat16(1.0001f) == 0x3C00 && aclFloatToFloat16(-65520.0f) == 0xFC00);
  EXPECT(aclFloat16ToFloat(1) == 0x1p-24f && aclFloat16ToFloat(0xC100) == -2.5f);
}

SCENARIO(no_thread_of_ours_takes_a_signal) {
  const Job job = planned_job(1024, 1);
  OK(launch(&job, new_stream()));
  OK(aclrtSynchronizeDevice());
  sigset_t wanted;
  int number = 0;
  sigemptyset(&wanted);
  sigaddset(&wanted, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &wanted, NULL);
  kill(getpid(), SIGTERM);
  usleep(50000);
  EXPECT(sigwait(&wanted, &number) == 0 && number == SIGTERM);
}

static void* fail_while_ending(void* unused) {
  pthread_key_t key;
  OK(pthread_key_create(&key, (void (*)(void*))(void (*)(void))read_own_message));
  OK(pthread_setspecific(key, (void*)1));
  EXPECT(aclDataTypeSize(ACL_INT8) == 1);
  return unused;
}

SCENARIO(bare_a_threads_destructor_gets_its_message) { in_threads(1, fail_while_ending); }

SCENARIO(exit_with_work_queued) {
  aclrtStream stream = new_stream();
  const Job job = planned_job(2048, 1);
  OK(aclSetAclOpExecutorRepeatable(job.executor));
  for (int i = 0; i < 300; ++i) OK(launch(&job, stream));
}

// Large enough for OpenMP's threads to start, for this thread and for a stream's.
static Job run_a_large_job(aclrtStream stream) {
  const Job job = planned_job(1024, 1);
  OK(aclSetAclOpExecutorRepeatable(job.executor));
  OK(launch(&job, NULL));
  OK(launch(&job, stream));
  return job;
}

SCENARIO(pthread_exit_after_finalize) {
  run_a_large_job(new_stream());
  OK(aclFinalize());
  pthread_exit(NULL);
}

static aclrtStream lasting_stream;
static float* last_result;

static void check_the_last_result(void) {
  EXPECT(*last_result == 0);
  *last_result = 1;
  OK(aclrtMemsetAsync(last_result, 4, 0, 4, lasting_stream));  // the stream still works
  OK(aclrtSynchronizeStream(lasting_stream));
  EXPECT(*last_result == 0);
}

static void* outlive_main(void* main_thread) {
  EXPECT(pthread_join(*(pthread_t*)main_thread, NULL) == 0);
  run_a_large_job(lasting_stream);
  OK(aclrtMemsetAsync(last_result, 4, 0, 4, lasting_stream));
  return NULL;
}

SCENARIO(pthread_exit_finishes_queued_work_without_finalize) {
  static pthread_t main_thread, other;
  main_thread = pthread_self();
  run_a_large_job(lasting_stream = new_stream());
  OK(aclrtMallocHost((void**)&last_result, 4));
  EXPECT(atexit(check_the_last_result) == 0);
  EXPECT(pthread_create(&other, NULL, outlive_main, &main_thread) == 0);
  pthread_exit(NULL);
}

static void exit_with_success(int number) { _exit(number != SIGTERM); }
static void exit_with_failure(void) { _exit(1); }

static void* send_sigterm(void* unused) {
  usleep(100000);
  kill(getpid(), SIGTERM);
  return unused;
}

SCENARIO(pthread_exit_leaves_a_thread_to_take_sigterm) {
  aclrtStream stream = new_stream();
  const size_t bytes = 64 << 20;
  void* memory = device_memory(bytes);
  for (int i = 0; i < 5000; ++i) OK(aclrtMemsetAsync(memory, bytes, i, bytes, stream));
  signal(SIGTERM, exit_with_success);
  EXPECT(atexit(exit_with_failure) == 0);
  sigset_t all, before;
  pthread_t sender;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);  // the sender must not take the signal itself
  EXPECT(pthread_create(&sender, NULL, send_sigterm, NULL) == 0);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  pthread_exit(NULL);
}

SCENARIO(finalize_lists_leaks) {
  const int64_t values[] = {1, 2};
  EXPECT(aclCreateIntArray(values, 2) && aclCreateIntArray(values, 1));
  aclrtStream stream = new_stream();
  void* memory = device_memory(100);
  occupy(stream);
  OK(aclrtSetDevice(0));
  OK(aclFinalize());
  OK(aclInit(NULL));
  REFUSED(aclrtFree(memory), INVALID, "freed");
  REFUSED(aclrtSynchronizeStream(stream), INVALID, "destroyed");
  OK(aclFinalize());
}

SCENARIO(a_forked_child_is_refused) {
  aclrtStream stream = new_stream();
  occupy(stream);
  if (fork() == 0) {
    REFUSED(aclrtSynchronizeStream(stream), ACL_ERROR_INTERNAL_ERROR, "forked");
    _exit(0);
  }
  int status = -1;
  EXPECT(wait(&status) > 0 && status == 0);
  OK(aclrtSynchronizeStream(stream));
}

static long resident_kilobytes(void) {
  long pages = 0;
  FILE* file = fopen("/proc/self/statm", "r");
  EXPECT(file && fscanf(file, "%*d %ld", &pages) == 1);
  fclose(file);
  return pages * (sysconf(_SC_PAGESIZE) / 1024);
}

#ifndef __SANITIZE_ADDRESS__ /* which maps terabytes */
// Leaves 400 MB under the limit. `line` reads what counts against it from /proc/self/status.
static void allocate_and_free_under(int resource, const char* line) {
  char text[256];
  long kilobytes = 0;
  FILE* file = fopen("/proc/self/status", "r");
  while (file && fgets(text, sizeof text, file)) sscanf(text, line, &kilobytes);
  EXPECT(kilobytes > 0 && fclose(file) == 0);
  struct rlimit before, tight;
  EXPECT(getrlimit(resource, &before) == 0);
  tight = (struct rlimit){(kilobytes << 10) + (400 << 20), before.rlim_max};
  EXPECT(setrlimit(resource, &tight) == 0);
  void* memory = NULL;
  for (int i = 0; i < 40; ++i) {
    const Job job = planned_job(1024, 1);  // its descriptors and its executor are never destroyed
    OK(aclrtFree(memory = job.matrix));
    void* volatile own = malloc(300 << 20);
    EXPECT(own != NULL);
    free(own);
  }
  OK(aclrtFree(device_memory(100 << 20)));  // too large to hold, so it pushes nothing out
  REFUSED(aclrtMemset(memory, 4, 0, 4), INVALID, "has been freed");
  EXPECT(setrlimit(resource, &before) == 0);
}
#else
#define allocate_and_free_under(resource, line)
#endif

SCENARIO(freed_blocks_leave_room_under_a_limit) {
  allocate_and_free_under(RLIMIT_AS, "VmSize: %ld");
  allocate_and_free_under(RLIMIT_DATA, "VmData: %ld");
}

static int calls_per_thread;

static void* make_calls(void* index) {
  aclrtStream stream = new_stream();
  for (int i = 0; i < calls_per_thread; ++i) {
    const float value = 1 + (intptr_t)index + i % 5;
    const Job job = planned_job(8, value);
    OK(launch(&job, stream));
    OK(aclrtSynchronizeStream(stream));
    EXPECT(fetch(job.result + 3) == value * value * 15);
    release(&job);
  }
  OK(aclrtDestroyStream(stream));
  return NULL;
}

SCENARIO(four_threads_and_ten_thousand_calls) {
  calls_per_thread = 250;
  in_threads(4, make_calls);
  const long warm = resident_kilobytes();
#ifndef __SANITIZE_ADDRESS__ /* which holds on to freed memory */
  calls_per_thread = 2500;
  in_threads(4, make_calls);
  printf("grew by %ld kB\n", resident_kilobytes() - warm);
  EXPECT(resident_kilobytes() - warm < 1000);
#endif
  EXPECT(warm > 0);
  OK(aclFinalize());
}

#include "threads.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>

#include <atomic>
#include <cstdio>
#include <cstring>

#include "float_mode.h"

#ifdef _OPENMP
#include <omp.h>
#endif

namespace foothill {
namespace {

// Linux flags a process that forked and has not called exec since. That finds a fork that came
// before this library was loaded.
bool began_as_fork() {
  constexpr unsigned kForkedWithoutExec = 0x40;
  char status[512] = {};
  std::FILE* file = std::fopen("/proc/self/stat", "r");
  if (!file) return false;
  const bool read = std::fread(status, 1, sizeof status - 1, file) > 0;
  std::fclose(file);
  const char* after_name = read ? std::strrchr(status, ')') : nullptr;
  unsigned flags = 0;
  return after_name && std::sscanf(after_name, ") %*c %*d %*d %*d %*d %*d %u", &flags) == 1 &&
         (flags & kForkedWithoutExec);
}

// A forked child inherits OpenMP's pool without its threads, and would wait for them for ever.
bool forked = began_as_fork();
[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, [] { forked = true; });

std::atomic<int> limit{1};

// The pool's threads must not take a signal that the program blocks in order to wait for it.
[[maybe_unused]] void leave_signals_to_the_program() {
  static thread_local const bool done = [] {
    sigset_t signals;
    sigfillset(&signals);
    for (const int kept : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGPROF}) sigdelset(&signals, kept);
    return pthread_sigmask(SIG_BLOCK, &signals, nullptr) == 0;
  }();
  (void)done;
}

}  // namespace

#ifdef _OPENMP
int default_thread_limit() { return std::min(omp_get_max_threads(), omp_get_num_procs()); }
int thread_limit() { return forked ? 1 : limit.load(std::memory_order_relaxed); }
#else
int default_thread_limit() { return 1; }
int thread_limit() { return 1; }
#endif

void set_thread_limit(int threads) { limit = threads; }

int threads_for(int64_t items, double bytes) {
  // Below this, waking a thread costs more than it saves.
  constexpr double kBytesPerThread = 64 << 10;
  const double worthwhile = std::min(static_cast<double>(items), bytes / kBytesPerThread);
  return static_cast<int>(std::clamp<double>(worthwhile, 1, thread_limit()));
}

void end_own_pool() {
  constexpr int kSoft = 1;  // omp_pause_soft
  // The function is looked up here, since PyTorch may bring a libgomp that is too old to have it.
  if (void* const pause = dlsym(RTLD_DEFAULT, "omp_pause_resource_all")) {
    reinterpret_cast<int (*)(int)>(pause)(kSoft);
  }
}

void run_shares(int shares, void (*task)(const void*, int), const void* context) {
  const auto run_share = [&](int share) {
    const StandardFloatMode mode;
    task(context, share);
  };
  if (shares == 1) run_share(0);
  if (shares <= 1) return;
#ifdef _OPENMP
  const pthread_t caller = pthread_self();
  // Always the whole pool: libgomp ends the threads that a smaller team leaves out.
#pragma omp parallel num_threads(thread_limit())
  {
    if (!pthread_equal(pthread_self(), caller)) leave_signals_to_the_program();
#pragma omp for schedule(static, 1) nowait
    for (int share = 0; share < shares; ++share) run_share(share);
  }
#else
  for (int share = 0; share < shares; ++share) run_share(share);
#endif
}

}  // namespace foothill

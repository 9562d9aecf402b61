// Only for its types and declarations: the library is not linked against any Python.
#include <Python.h>
// Python.h must come first.
#include <dlfcn.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <clocale>
#include <csignal>
#include <cstdio>
#include <mutex>
#include <stdexcept>

#include "float_mode.h"
#include "home.h"
#include "interpreter.h"

extern "C" void __lsan_disable() __attribute__((weak));
extern "C" void __lsan_enable() __attribute__((weak));

#define PYTHON(function) reinterpret_cast<decltype(&function)>(symbol(#function))

namespace foothill {
namespace {

void* symbol(const char* name) { return dlsym(RTLD_DEFAULT, name); }

bool python_is_running() {
  static std::atomic<decltype(&Py_IsInitialized)> is_initialized;
  if (!is_initialized) is_initialized = PYTHON(Py_IsInitialized);
  return is_initialized && is_initialized.load()();
}

using Entry = int64_t (*)(const char* function, const char* letters, const uint64_t* words,
                          char* message, size_t capacity);

// Python is never finalised, and these are never destroyed: a program may call in while it exits.
std::atomic<Entry> entry{nullptr};
std::atomic<const char*> lasting_obstacle{nullptr};

// LeakSanitizer cannot follow Python's pointers, so it would blame the client for them.
struct HiddenFromLeakChecker {
  HiddenFromLeakChecker() { __lsan_disable ? __lsan_disable() : void(); }
  ~HiddenFromLeakChecker() { __lsan_enable ? __lsan_enable() : void(); }
};

// Starting Python and importing its modules may change both. Signals are blocked meanwhile, so that
// the threads which NumPy starts never take one that was meant for the program.
class SignalsAndLocale {
 public:
  SignalsAndLocale() : locale_(std::setlocale(LC_ALL, nullptr)) {
    for (int number = 1; number < NSIG; ++number) sigaction(number, nullptr, &actions_[number]);
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &mask_);
  }
  ~SignalsAndLocale() {
    for (int number = 1; number < NSIG; ++number) {
      struct sigaction now{};
      sigaction(number, nullptr, &now);
      if (now.sa_handler != actions_[number].sa_handler)
        sigaction(number, &actions_[number], nullptr);
    }
    if (locale_ != std::setlocale(LC_ALL, nullptr)) std::setlocale(LC_ALL, locale_.c_str());
    pthread_sigmask(SIG_SETMASK, &mask_, nullptr);
  }

 private:
  std::string locale_;
  sigset_t mask_;
  struct sigaction actions_[NSIG] = {};
};

// The caller holds the GIL.
void connect(const std::string& prelude) {
  Entry found = nullptr;
  const std::string slot = std::to_string(reinterpret_cast<uintptr_t>(&found));
  const std::string source =
      prelude + "__import__('importlib').import_module('foothill.acl.doorway').connect(" + slot +
      ")";
  PYTHON(PyRun_SimpleStringFlags)(source.c_str(), nullptr);
  if (!found)
    throw std::runtime_error(
        "Python could not import foothill; its traceback is on standard error");
  entry = found;
}

struct Gil {
  const PyGILState_STATE state = PYTHON(PyGILState_Ensure)();
  ~Gil() { PYTHON(PyGILState_Release)(state); }
};

void check(const PyStatus& status) {
  if (!PYTHON(PyStatus_Exception)(status)) return;
  throw std::runtime_error(std::string("Python did not start: ") +
                           (status.err_msg ? status.err_msg : ""));
}

void start_python() {
  Home home = read_home();
  if (!dlopen(home.library.c_str(), RTLD_NOW | RTLD_GLOBAL)) {
    throw std::runtime_error(dlerror() + std::string("; run `foothill config --home` again"));
  }
  const SignalsAndLocale restored;
  PyPreConfig early;
  PYTHON(PyPreConfig_InitIsolatedConfig)(&early);
  early.isolated = 0;
  early.utf8_mode = 1;
  check(PYTHON(Py_PreInitialize)(&early));

  // PYTHONHOME and its kin are ignored, but packages that were installed with --user are found.
  PyConfig config;
  PYTHON(PyConfig_InitIsolatedConfig)(&config);
  config.isolated = 0;
  config.user_site_directory = 1;
  std::vector<char*> argv{home.executable.data()};
  for (std::string& folder : home.search_path) argv.push_back(folder.data());
  check(PYTHON(PyConfig_SetBytesArgv)(&config, argv.size(), argv.data()));
  check(PYTHON(PyConfig_SetBytesString)(&config, &config.program_name, argv[0]));
  check(PYTHON(Py_InitializeFromConfig)(&config));
  PYTHON(PyConfig_Clear)(&config);
  PYTHON(PyEval_SaveThread)();

  // A thread that holds the GIL at a fork does not exist in the child.
  pthread_atfork(nullptr, nullptr, [] {
    lasting_obstacle = "this process was forked after its first call; fork before it, or exec";
  });
  const Gil held;
  connect("import sys; sys.path[:0] = sys.argv[1:]; ");
}

template <class F>
void attempt(F step) {
  try {
    step();
  } catch (const std::exception& failure) {
    lasting_obstacle = strdup(failure.what());
  }
}

void reach_python() {
  static std::once_flag once;
  static std::atomic<bool> is_ours{false};
  if (python_is_running() && !is_ours) {
    // No lock is taken, since the caller may hold the GIL. Connecting twice does no harm.
    return attempt([] {
      const Gil held;
      connect("");
    });
  }
  is_ours = true;
  std::call_once(once, [] { attempt(start_python); });
}

// Python keeps a thread's context in its thread state, which would otherwise last for one call.
class LastingThreadState {
 public:
  LastingThreadState() {
    if (PYTHON(PyGILState_GetThisThreadState)()) return;
    PYTHON(PyGILState_Ensure)();
    state_ = PYTHON(PyEval_SaveThread)();
  }
  ~LastingThreadState() {
    const bool process_is_ending = syscall(SYS_gettid) == getpid();
    if (!state_ || process_is_ending || !python_is_running()) return;
    const HiddenFromLeakChecker hidden;
    PYTHON(PyEval_RestoreThread)(state_);
    PYTHON(PyGILState_Release)(PyGILState_UNLOCKED);
  }

 private:
  PyThreadState* state_ = nullptr;
};

}  // namespace

std::optional<int64_t> enter_python(const char* function, const char* letters,
                                    const uint64_t* words, char* message, size_t capacity) {
  const HiddenFromLeakChecker hidden;
  const StandardFloatMode mode;
  if (!entry && !lasting_obstacle) reach_python();
  const char* obstacle = lasting_obstacle;
  if (!obstacle && !python_is_running()) obstacle = "the program has finalised Python";
  if (obstacle) {
    std::snprintf(message, capacity, "%s: %s", function, obstacle);
    return {};
  }
  static thread_local LastingThreadState state;
  return entry.load()(function, letters, words, message, capacity);
}

}  // namespace foothill

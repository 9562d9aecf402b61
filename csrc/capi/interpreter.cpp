#include "python_api.h"
// Python.h must come first.
#include <dlfcn.h>
#include <pthread.h>

#include <atomic>
#include <cfenv>
#include <clocale>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <optional>
#include <stdexcept>
#include <utility>

#include "blas_threads.h"
#include "float_mode.h"
#include "home.h"
#include "interpreter.h"
#include "interrupts.h"

extern "C" void __lsan_disable() __attribute__((weak));
extern "C" void __lsan_enable() __attribute__((weak));

namespace foothill {
namespace {

bool python_is_running() {
  static std::atomic<decltype(&Py_IsInitialized)> is_initialized;
  if (!is_initialized) {
    is_initialized =
        reinterpret_cast<decltype(&Py_IsInitialized)>(dlsym(RTLD_DEFAULT, "Py_IsInitialized"));
  }
  return is_initialized && is_initialized.load()();
}

// Python is never finalised, and these are never destroyed: a program may call in while it exits.
std::atomic<PyObject*> doorway{nullptr};  // the module foothill.acl.doorway
std::atomic<bool> python_is_ours{false};
std::atomic<const char*> lasting_obstacle{nullptr};  // why every call fails from now on
std::atomic<bool> has_pytorch{false};                // in a Python that we started
std::atomic<FastPath*> fast_path{nullptr};
thread_local bool is_in_call = false, is_in_fast_call = false;

// LeakSanitizer cannot follow Python's pointers, so it would blame the client for them.
struct HiddenFromLeakChecker {
  HiddenFromLeakChecker() { __lsan_disable ? __lsan_disable() : void(); }
  ~HiddenFromLeakChecker() { __lsan_enable ? __lsan_enable() : void(); }
};

// The kernels' float mode, and the default one for long double too, which x86 keeps apart. NumPy 1
// overflows a long double as it is imported, and the program may have asked for a trap on that.
class FloatModeForPython {
 public:
  FloatModeForPython() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
    mode_.emplace();
  }
  ~FloatModeForPython() {
    mode_.reset();
    std::fesetenv(&saved_);
  }

 private:
  std::fenv_t saved_;
  std::optional<StandardFloatMode> mode_;
};

// Restores the signal handlers and the locale, which starting Python may change. It blocks signals
// meanwhile, so that the threads which NumPy starts never take one that was meant for the program.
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

// This is not a guard object: during finalisation Python ends a thread that wants the GIL by
// unwinding its stack, and a destructor would then release a GIL that the thread does not hold.
template <class F>
void with_gil(F step) {
  const PyGILState_STATE state = PYTHON(PyGILState_Ensure)();
  // A caller that held the GIL already may be cleaning up after an exception of its own.
  PyObject *type, *value, *traceback;
  PYTHON(PyErr_Fetch)(&type, &value, &traceback);
  step();
  PYTHON(PyErr_Restore)(type, value, traceback);
  PYTHON(PyGILState_Release)(state);
}

// Imports doorway.py. The caller holds the GIL. If a signal handler cuts the import short, the next
// call tries again; any other failure lasts.
void connect() {
  Interrupts interrupts;
  const SignalsPostponed postponed(interrupts);
  if (PyObject* module = PYTHON(PyImport_ImportModule)("foothill.acl.doorway")) {
    doorway = module;
  } else if (PYTHON(PyErr_ExceptionMatches)(*PYTHON(PyExc_Exception))) {
    PYTHON(PyErr_PrintEx)(0);
    lasting_obstacle = "Python could not import foothill; its traceback is on standard error";
  } else {
    interrupts.take();
  }
  interrupts.pass_on();
}

void check(const PyStatus& status) {
  if (!PYTHON(PyStatus_Exception)(status)) return;
  throw std::runtime_error(std::string("Python did not start: ") +
                           (status.err_msg ? status.err_msg : ""));
}

// Importing `signal` gives Python a handler for SIGINT. SignalsAndLocale takes it back, and Python
// must agree that it has none.
constexpr char kPrelude[] = R"(
import signal, sys
sys.path[:0] = sys.argv[1:]
if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
)";

void start_python() {
  Home home = read_home();
  const Libraries programs_own = loaded_libraries();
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
  with_gil([&] {
    PYTHON(PyRun_SimpleStringFlags)(kPrelude, nullptr);
    connect();
    end_blas_threads(programs_own);
  });
}

void reach_python() {
  // No lock is taken, since the caller may hold the GIL. Connecting twice does no harm.
  if (python_is_running() && !python_is_ours) return with_gil(connect);
  python_is_ours = true;
  static std::once_flag once;
  std::call_once(once, [] {
    try {
      start_python();
    } catch (const std::exception& failure) {
      lasting_obstacle = strdup(failure.what());
    }
  });
}

// Calls a function of doorway.py that takes no arguments, as a thread or the process ends. A signal
// handler that calls `exit` may have stopped this thread inside Python, which must then be left be.
void notify(const char* function) {
  if (is_in_call || is_in_fast_call || lasting_obstacle || !python_is_running()) return;
  const HiddenFromLeakChecker hidden;
  const FloatModeForPython mode;
  with_gil([&] { PYTHON(Py_DecRef)(PYTHON(PyObject_CallMethod)(doorway, function, nullptr)); });
}

// `exit` destroys PyTorch's static objects, which a running composite needs. It first destroys the
// exiting thread's own objects, so one of those can finish queued work in time. That serves only
// the main thread, since any other also destroys them when it merely ends.
struct ExitWatcher {
  ~ExitWatcher() {
    if (has_pytorch && is_main_thread()) notify("on_main_thread_exit");
  }
};

// Made by the thread that loads the library, so that `main` need not make a call itself.
[[maybe_unused]] const bool is_watching = [] {
  static thread_local ExitWatcher watcher;
  return true;
}();

// For `exit` on another thread. Handlers run newest first, so this one precedes the destructors
// that the import registered, but not those of objects that PyTorch makes on first use.
void note_pytorch() {
  if (!has_pytorch.exchange(true)) std::atexit([] { notify("on_any_exit"); });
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
    const bool process_is_ending = is_main_thread();
    if (!state_ || process_is_ending || !python_is_running()) return;
    const HiddenFromLeakChecker hidden;
    PYTHON(PyEval_RestoreThread)(state_);
    PYTHON(PyGILState_Release)(PyGILState_UNLOCKED);
  }

 private:
  PyThreadState* state_ = nullptr;
};

// A process lives while any thread does. So that `pthread_exit` from `main` can end it, the last
// thread to have made a call ends the streams' threads as it goes. It waits for their work first,
// and so is there to take a signal, which they never do.
void count_as_caller() {
  static std::atomic<int> callers{0};
  static const pthread_key_t key = [] {
    // Unlike a thread_local's destructor, a key's runs at `pthread_exit` and never at `exit`.
    pthread_key_t made;
    pthread_key_create(&made, [](void*) {
      if (--callers == 0) notify("on_last_caller_ending");
    });
    return made;
  }();
  if (!pthread_getspecific(key) && pthread_setspecific(key, &callers) == 0) ++callers;
}

// The caller holds the GIL.
void call_doorway(const PackedCall& call, Reply& reply) {
  // A handler can raise before interrupts.py has replaced it. Nothing is done by then, so the call
  // is made again. The limit is for an error that would recur, such as a full Python stack.
  constexpr int kMostTries = 64;
  Interrupts interrupts;
  for (int tries = 0; !reply.has_begun && tries < kMostTries; ++tries) {
    PyObject* none =
        PYTHON(PyObject_CallMethod)(doorway, "enter", "ssKK", call.function, call.letters,
                                    (unsigned long long)call.words, (unsigned long long)&reply);
    none ? PYTHON(Py_DecRef)(none) : interrupts.take();
  }
  interrupts.pass_on();
}

}  // namespace

FastCall::FastCall()
    : path(fast_path),
      has_own_python(python_is_ours),
      was_in_call_(std::exchange(is_in_fast_call, true)) {
  if (path && (was_in_call_ || lasting_obstacle || !python_is_running())) path = nullptr;
}

FastCall::~FastCall() { is_in_fast_call = was_in_call_; }

Reply enter_python(const PackedCall& call) {
  const HiddenFromLeakChecker hidden;
  const FloatModeForPython mode;
  if (!doorway && !lasting_obstacle) reach_python();
  const char* obstacle = lasting_obstacle;
  if (!obstacle && !python_is_running()) obstacle = "the program has finalised Python";
  // The interrupted call may hold the fast path's lock, or be halfway through its tables.
  if (is_in_fast_call) obstacle = "a signal handler has interrupted another call on this thread";
  Reply reply{};
  if (!obstacle && doorway) {
    static thread_local LastingThreadState state;
    if (python_is_ours) count_as_caller();
    is_in_call = true;
    with_gil([&] { call_doorway(call, reply); });
    is_in_call = false;
    if (reply.fast_path) fast_path = reply.fast_path;
    if (python_is_ours && reply.has_pytorch) note_pytorch();
  }
  if (!reply.has_ended) {
    std::snprintf(reply.message, kMessageBytes, "%s: %s", call.function,
                  obstacle ? obstacle : "the call was interrupted");
  }
  return reply;
}

}  // namespace foothill

// What Python's signal handlers raise is for the Python code that called into C, so it must get
// past a C function that can only return a status. acl/runtime/interrupts.py does the rest.
#pragma once

#include "python_api.h"
// Python.h must come first.
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <vector>

namespace foothill {

inline bool is_main_thread() { return syscall(SYS_gettid) == getpid(); }

// Exceptions to raise when the caller is back in Python. Each method needs the GIL.
class Interrupts {
 public:
  // Takes the exception that is set. Repeats of one type count once, as repeats of a signal do.
  void take() {
    PyObject *type, *value, *traceback;
    PYTHON(PyErr_Fetch)(&type, &value, &traceback);
    PYTHON(PyErr_NormalizeException)(&type, &value, &traceback);
    bool is_repeat = false;
    for (PyObject* earlier : taken_) is_repeat |= type_of(earlier) == type;
    is_repeat ? PYTHON(Py_DecRef)(value) : taken_.push_back(value);
    PYTHON(Py_DecRef)(type);
    PYTHON(Py_DecRef)(traceback);
  }

  // Python raises them at the next bytecode. If that belongs to another call of ours, they are
  // taken again.
  void pass_on() {
    for (PyObject* exception : taken_) {
      if (is_main_thread() && PYTHON(Py_AddPendingCall)(raise_now, exception) == 0) continue;
      // Pending calls run on the main thread only. Another thread can be sent just the type.
      PYTHON(PyThreadState_SetAsyncExc)(PYTHON(PyThread_get_thread_ident)(), type_of(exception));
      PYTHON(Py_DecRef)(exception);
    }
    taken_.clear();
  }

 private:
  static PyObject* type_of(PyObject* object) {
    return reinterpret_cast<PyObject*>(Py_TYPE(object));
  }

  static int raise_now(void* pointer) {
    PyObject* exception = static_cast<PyObject*>(pointer);
    PYTHON(PyErr_SetObject)(type_of(exception), exception);
    PYTHON(Py_DecRef)(exception);
    return -1;
  }

  std::vector<PyObject*> taken_;
};

// Keeps signals from Python's handlers while foothill is imported, which is before interrupts.py
// can. An import that is cut short can leave NumPy unusable, or swallow the exception.
class SignalsPostponed {
 public:
  // The caller holds the GIL.
  explicit SignalsPostponed(Interrupts& interrupts) {
    PyObject* module = PYTHON(PyDict_GetItemString)(PYTHON(PyImport_GetModuleDict)(), "_signal");
    if (!module || !is_main_thread()) return;
    struct sigaction noting{};
    noting.sa_handler = note;
    noting.sa_flags = SA_RESTART;
    for (int number = 1; number < NSIG; ++number) {
      PyObject* handler = PYTHON(PyObject_CallMethod)(module, "getsignal", "i", number);
      if (!handler) PYTHON(PyErr_Clear)();
      if (PYTHON(PyCallable_Check)(handler)) sigaction(number, &noting, &actions_[number]);
      PYTHON(Py_DecRef)(handler);
    }
    // These arrived earlier.
    while (PYTHON(PyErr_CheckSignals)() != 0) interrupts.take();
    is_on_ = true;
  }

  ~SignalsPostponed() {
    for (int number = 1; is_on_ && number < NSIG; ++number) {
      struct sigaction now{};
      sigaction(number, nullptr, &now);
      if (now.sa_handler == note) sigaction(number, &actions_[number], nullptr);
      if (arrived_[number].exchange(false)) kill(getpid(), number);
    }
  }

 private:
  static void note(int number) { arrived_[number] = true; }

  static inline std::atomic<bool> arrived_[NSIG];
  struct sigaction actions_[NSIG] = {};
  bool is_on_ = false;
};

}  // namespace foothill

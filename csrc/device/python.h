// What the device needs of Python: a few functions of its C interface, and calls into faults.py.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/util/python_stub.h>

// From Python.h, which a user's machine may lack.
#pragma GCC visibility push(default)
extern "C" {
void Py_DecRef(PyObject*);
PyObject* PyObject_CallNoArgs(PyObject*);
PyObject* PyObject_GetAttrString(PyObject*, const char*);
PyObject* PyDict_GetItemString(PyObject*, const char*);
const char* PyUnicode_AsUTF8(PyObject*);
int PyContextVar_Get(PyObject*, PyObject*, PyObject**);
void PyErr_Clear();

void* PyGILState_GetThisThreadState();
int PyGILState_Check();
int PyGILState_Ensure();
void PyGILState_Release(int);
void* PyEval_SaveThread();
void PyEval_RestoreThread(void*);

PyObject* PyThreadState_GetFrame(void*);
PyObject* PyFrame_GetBack(PyObject*);
PyObject* PyFrame_GetCode(PyObject*);
int PyFrame_GetLineNumber(PyObject*);
__attribute__((weak)) int PyFrame_GetLasti(PyObject*);  // from Python 3.11 on
}
#pragma GCC visibility pop

namespace foothill::npu {

struct DropReference {
  void operator()(PyObject* object) const { Py_DecRef(object); }
};
using PythonObject = std::unique_ptr<PyObject, DropReference>;

class WithGil {
 public:
  WithGil() = default;
  WithGil(const WithGil&) = delete;
  ~WithGil() { PyGILState_Release(state_); }

 private:
  int state_ = PyGILState_Ensure();
};

// Some of PyTorch's waits keep the GIL, which the thread that they wait for may need.
class WithoutGil {
 public:
  WithoutGil() = default;
  WithoutGil(const WithoutGil&) = delete;
  ~WithoutGil() {
    if (thread_) PyEval_RestoreThread(thread_);
  }

 private:
  void* thread_ = PyGILState_Check() ? PyEval_SaveThread() : nullptr;
};

inline c10::OperatorHandle private_operator(const std::string& name) {
  return c10::Dispatcher::singleton().findSchemaOrThrow(("_foothill_npu::" + name).c_str(), "");
}

// Calls a private operator whose kernel is in Python. The caller must hold none of the device's
// mutexes, since a thread that has the GIL may be waiting for one.
inline c10::IValue call_python(const std::string& name, torch::jit::Stack stack = {}) {
  private_operator(name).redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), &stack);
  return stack.empty() ? c10::IValue() : stack[0];
}

}  // namespace foothill::npu

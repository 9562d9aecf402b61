// Python's functions, found at run time: the library is not linked against any Python.
#pragma once

#include <Python.h>
// Python.h must come first.
#include <dlfcn.h>

// Python must be loaded by the time this is first reached, since the answer is kept.
#define PYTHON(name)                                                                         \
  ([] {                                                                                      \
    static const auto found = reinterpret_cast<decltype(&name)>(dlsym(RTLD_DEFAULT, #name)); \
    return found;                                                                            \
  }())

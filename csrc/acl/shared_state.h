// The lock over everything in this folder, and Python objects that may be let go under it.
#pragma once

#include <nanobind/nanobind.h>
#include <pthread.h>

#include <mutex>
#include <utility>
#include <vector>

namespace foothill::acl {

namespace nb = nanobind;

// The lock may be taken while the GIL is held, so the GIL is never taken under it. It is recursive
// because destructors take it, and they run both under it and outside it.
using Mutex = std::recursive_mutex;
using Lock = std::unique_lock<Mutex>;

// These are never destroyed, since a program may make calls while it exits.
inline Mutex& mutex = *new Mutex;
inline std::vector<PyObject*>& unwanted_objects = *new std::vector<PyObject*>;

// How many forks lie between the first process and this one.
inline int generation = 0;

inline void guard_against_forks() {
  pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); },
                 [] {
                   new (&mutex) Mutex;  // its owner was a thread of the parent
                   ++generation;
                 });
}

// A reference that any thread may drop, with or without the GIL.
class Held {
 public:
  Held() = default;
  explicit Held(nb::object object) : object_(object.release().ptr()) {}
  Held(Held&& other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
  Held& operator=(Held&& other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Held() {
    if (!object_) return;
    const Lock lock(mutex);
    unwanted_objects.push_back(object_);
  }

  explicit operator bool() const { return object_; }

  // Needs the GIL.
  nb::object get() const { return nb::borrow(object_); }

 private:
  PyObject* object_ = nullptr;
};

// Needs the GIL. Releasing one object may drop others.
inline void release_objects() {
  for (std::vector<PyObject*> objects;; objects.clear()) {
    Lock lock(mutex);
    if (unwanted_objects.empty()) return;
    objects.swap(unwanted_objects);
    lock.unlock();
    for (PyObject* object : objects) Py_DECREF(object);
  }
}

}  // namespace foothill::acl

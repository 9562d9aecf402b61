// foothill._native.acl, through which Python reaches this folder. _native_acl.pyi has its types.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/unordered_map.h>
#include <nanobind/stl/vector.h>

#include "runtime.h"

namespace foothill::acl {
namespace {

Runtime& runtime = *new Runtime;

// How Python owns an object. nanobind's own shared pointers would take the GIL under the lock.
template <class T>
struct Shared {
  std::shared_ptr<T> pointer;

  T* operator->() const { return pointer.get(); }
};

struct Graph {
  std::vector<std::shared_ptr<Plan>> plans;
};

// Wraps a function that makes no Python objects, so that it runs under the lock.
template <class Result, class... Arguments>
auto locked(Result (*function)(Arguments...)) {
  return [function](Arguments... arguments) {
    const Lock lock(mutex);
    return function(std::forward<Arguments>(arguments)...);
  };
}

const Queue* or_default(const Shared<Queue>* queue) {
  return queue ? queue->pointer.get() : nullptr;
}

// Python ends a thread that wants the GIL during finalisation by unwinding its stack, which would
// abort inside nanobind or a destructor. So the functions that wait are plain CPython ones.
template <class F>
void without_gil(F wait) {
  PyThreadState* const state = PyEval_SaveThread();
  {
    Lock lock(mutex);
    wait(lock);
  }
  PyEval_RestoreThread(state);
}

Queue& queue_of(PyObject* object) { return *nb::inst_ptr<Shared<Queue>>(object)->pointer; }

PyObject* next_for_python(PyObject*, PyObject* queue) {
  std::shared_ptr<const Work> work;
  without_gil([&](Lock& lock) { work = queue_of(queue).next_for_python(lock); });
  return (work ? work->in_python.get() : nb::none()).release().ptr();
}

PyObject* run_kernels(PyObject*, PyObject* queue) {
  without_gil([&](Lock& lock) { queue_of(queue).run_kernels(lock, queue_of(queue).issued); });
  Py_RETURN_NONE;
}

PyObject* wait_for(PyObject*, PyObject* arguments) {
  PyObject* queue;
  long long ticket;
  double seconds;
  if (!PyArg_ParseTuple(arguments, "OLd", &queue, &ticket, &seconds)) return nullptr;
  bool is_done = false;
  without_gil([&](Lock& lock) { is_done = queue_of(queue).wait_for(lock, ticket, seconds); });
  return PyBool_FromLong(is_done);
}

PyMethodDef waiting_functions[] = {
    {"next_for_python", next_for_python, METH_O, nullptr},
    {"run_kernels", run_kernels, METH_O, nullptr},
    {"wait_for", wait_for, METH_VARARGS, nullptr},
    {},
};

template <class T>
void bind_field(nb::class_<Shared<Queue>>& queue, const char* name, T Queue::* field) {
  queue.def_prop_rw(
      name,
      [field](Shared<Queue>& self) {
        const Lock lock(mutex);
        return *self.pointer.*field;
      },
      [field](Shared<Queue>& self, T value) {
        const Lock lock(mutex);
        *self.pointer.*field = std::move(value);
      });
}

nb::list take_launches(Shared<Queue>& queue) {
  Lock lock(mutex);
  const auto launches = std::exchange(queue->launches, {});
  lock.unlock();
  nb::list taken;
  for (const auto& [plan, launch] : launches) {
    taken.append(nb::make_tuple(launch.ticket, plan->origin.get()));
  }
  return taken;
}

void bind_queue(nb::module_& module) {
  nb::class_<Shared<Queue>> queue(module, "Queue");
  bind_field(queue, "issued", &Queue::issued);
  bind_field(queue, "finished", &Queue::finished);
  bind_field(queue, "synchronised", &Queue::synchronised);
  bind_field(queue, "followed", &Queue::followed);
  bind_field(queue, "has_thread", &Queue::has_thread);
  bind_field(queue, "has_failures", &Queue::has_failures);
  bind_field(queue, "is_capturing", &Queue::is_capturing);
  queue.def("take_launches", take_launches)
      .def("__init__", locked(+[](Shared<Queue>* self, uint64_t handle) {
             new (self) Shared<Queue>{runtime.queues[handle] = std::make_shared<Queue>(handle)};
           }))
      .def("submit", locked(+[](Shared<Queue>& self, nb::object work) {
             const int64_t ticket =
                 self->add(std::make_shared<Work>(Work{{}, {}, Held(std::move(work))}));
             self->wake_thread();
             return ticket;
           }))
      .def("is_inherited", [](Shared<Queue>& self) { return self->is_inherited(); })
      .def("finish", locked(+[](Shared<Queue>& self) { self->finish(); }))
      .def("end_thread", locked(+[](Shared<Queue>& self) { self->end_thread(); }))
      .def("synchronise",
           locked(+[](Shared<Queue>& self, int64_t ticket) { self->synchronise(ticket); }));
  PyModule_AddFunctions(module.ptr(), waiting_functions);
}

std::vector<uint64_t> rivals_with_launches(Shared<Block>& block, const Shared<Queue>* next,
                                           bool writes) {
  std::vector<uint64_t> handles;
  block->for_each_rival(or_default(next), writes, [&](const Queue& rival) {
    if (!rival.launches.empty()) handles.push_back(rival.handle);
  });
  return handles;
}

void make_plan(Shared<Plan>* plan, std::string function, nb::object origin, nb::object in_python,
               const std::vector<std::pair<Shared<Block>, bool>>& blocks,
               const std::optional<std::pair<Kernel, std::vector<uintptr_t>>>& kernel) {
  Work work{{}, {}, Held(std::move(in_python))};
  if (kernel) work.kernel = kernel->first;
  for (size_t i = 0; kernel && i < kernel->second.size(); ++i) {
    work.addresses.at(i) = reinterpret_cast<char*>(kernel->second[i]);
  }
  std::vector<Access> accesses;
  for (const auto& [block, writes] : blocks) accesses.push_back({block.pointer, writes});
  new (plan) Shared<Plan>{std::make_shared<Plan>(std::move(function),
                                                 std::make_shared<Work>(std::move(work)),
                                                 std::move(accesses), Held(std::move(origin)))};
}

void bind_plans(nb::module_& module) {
  nb::class_<Shared<Block>>(module, "Block")
      .def("__init__",
           [](Shared<Block>* self) { new (self) Shared<Block>{std::make_shared<Block>()}; })
      .def("note", locked(+[](Shared<Block>& self, Shared<Queue>& queue, int64_t ticket,
                              bool writes) { self->note(queue.pointer, ticket, writes); }))
      .def("rivals_with_launches", locked(rivals_with_launches), nb::arg().none(), nb::arg())
      .def("drop_plans", locked(+[](Shared<Block>& self) { runtime.drop_plans(*self.pointer); }));
  nb::class_<Shared<Plan>>(module, "Plan")
      .def("__init__", make_plan, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
  nb::class_<Graph>(module, "Graph")
      .def("__init__",
           [](Graph* self, const std::vector<Shared<Plan>>& plans) {
             new (self) Graph;
             for (const Shared<Plan>& plan : plans) self->plans.push_back(plan.pointer);
           })
      .def("is_clear", locked(+[](const Graph& self, const Shared<Queue>& queue) {
             return std::all_of(self.plans.begin(), self.plans.end(), [&](const auto& plan) {
               return plan->is_clear(or_default(&queue));
             });
           }))
      .def("launch", locked(+[](const Graph& self, const Shared<Queue>& queue) {
             for (const auto& plan : self.plans) launch(plan, queue.pointer);
           }));
}

// `restore` makes the Python object, from a descriptor's words or from a kept executor.
nb::object find(uint64_t handle, nb::callable restore) {
  auto& descriptors = runtime.descriptors.live;
  Lock lock(mutex);
  if (const auto found = runtime.executors.find(handle); found != runtime.executors.end()) {
    const Runtime::Executor executor = found->second;
    lock.unlock();
    return restore(Kind::executor, executor.call->executor.get(), executor.is_repeatable);
  }
  auto found = descriptors.find(handle);
  if (found == descriptors.end()) return nb::none();
  if (found->second.in_python) return found->second.in_python.get();
  const Kind kind = found->second.kind;
  const Words words = found->second.words;
  lock.unlock();
  nb::object restored = restore(kind, nb::bytes(words.data(), words.size()));
  lock.lock();
  found = descriptors.find(handle);
  if (found != descriptors.end()) found->second.in_python = Held(restored);
  return restored;
}

std::vector<Kind> close() {
  std::vector<Kind> left(runtime.executors.size(), Kind::executor);
  for (const auto& [handle, descriptor] : runtime.descriptors.live) left.push_back(descriptor.kind);
  runtime.is_open = false;
  runtime.descriptors.live.clear();
  runtime.executors.clear();
  runtime.queues.clear();
  runtime.calls.clear();
  return left;
}

void bind_handles(nb::module_& module) {
  nb::enum_<Kind>(module, "Kind")
      .value("tensor", Kind::tensor)
      .value("int_array", Kind::int_array)
      .value("scalar", Kind::scalar)
      .value("tensor_list", Kind::tensor_list)
      .value("executor", Kind::executor);
  module.def("open", locked(+[] { runtime.is_open = true; }))
      .def("close", locked(close))
      .def("find", find)
      .def("new_handle", locked(+[] { return runtime.new_handle(); }))
      .def("was_issued", locked(+[](uint64_t number) {
             return number >= Runtime::kFirstHandle && number < runtime.next_handle &&
                    number % Runtime::kHandleStep == 0;
           }))
      .def("withdraw", locked(+[](uint64_t handle) {
             runtime.descriptors.live.erase(handle);
             runtime.executors.erase(handle);
             runtime.queues.erase(handle);
           }));
}

uint64_t keep_call(const char* function, const char* letters, uintptr_t words,
                   const Shared<Plan>& plan, nb::object executor, uint64_t workspace_bytes) {
  const std::string product = runtime.chosen_product(true);
  const Lock lock(mutex);
  return runtime.keep({function, letters, reinterpret_cast<const uint64_t*>(words)}, product,
                      {plan.pointer, Held(std::move(executor)), workspace_bytes});
}

void accept_workspace(uint64_t executor, uint64_t address, uint64_t size, Shared<Block>& block) {
  const auto found = runtime.executors.find(executor);
  if (found == runtime.executors.end()) return;
  found->second.call->workspace = {address, size, block.pointer, block->losses};
}

void bind_fast_path(nb::module_& module) {
  module.attr("MOST_CALLS") = Runtime::kMostCalls;
  module.def("keep_call", keep_call)
      .def("accept_workspace", locked(accept_workspace))
      .def("fast_path", locked(+[](nb::handle product_in_context, size_t entries, size_t tensors,
                                   std::unordered_map<int64_t, size_t> scalar_bytes) {
             runtime.product_in_context = product_in_context.inc_ref().ptr();
             runtime.descriptors.limits = {entries, tensors, std::move(scalar_bytes)};
             return reinterpret_cast<uintptr_t>(static_cast<FastPath*>(&runtime));
           }))
      .def("create", locked(+[](Kind kind, uintptr_t words) {
             const auto* const arguments = reinterpret_cast<const uint64_t*>(words);
             const bool is_made =
                 runtime.descriptors.add(runtime.next_handle, kind, arguments, true);
             return is_made ? runtime.new_handle() : 0;
           }))
      .def("set_repeatable", locked(+[](uint64_t executor) {
             const auto found = runtime.executors.find(executor);
             if (found != runtime.executors.end()) found->second.is_repeatable = true;
           }))
      .def("add_pauses", locked(+[](int count) { runtime.pauses += count; }))
      .def("count_calls", locked(+[] { return runtime.calls.size(); }))
      .def("forget_calls", locked(+[] { runtime.calls.clear(); }));
}

}  // namespace

void bind(nb::module_ module) {
  guard_against_forks();
  module.def("is_accessible", is_accessible);
  module.def("release_objects", release_objects);
  bind_queue(module);
  bind_plans(module);
  bind_handles(module);
  bind_fast_path(module);
}

}  // namespace foothill::acl

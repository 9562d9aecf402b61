// The virtual npu device: a PrivateUse1 back end in host memory, which runs PyTorch's CPU kernels.
//
// foothill/npu/device/build.py compiles this file against the installed PyTorch on first use.
// It is one translation unit, since reading PyTorch's headers takes most of that time.
// FOOTHILL_TORCH is PyTorch's version: 207 for 2.7. Loading the library registers nothing.

#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <ATen/native/transformers/attention.h>
#include <ATen/ops/_fused_sdp_choice_native.h>
#include <pthread.h>
#include <torch/csrc/autograd/autograd_not_implemented_fallback.h>
#include <torch/csrc/autograd/engine.h>
#include <torch/library.h>

#include "autocast.h"
#include "boxed_kernel.h"
#include "collectives.h"
#include "graph_handles.h"
#include "guard.h"
#include "profiler.h"
#include "python_launches.h"
#include "repeats.h"

namespace foothill::npu {
namespace {

using Key = c10::DispatchKey;

struct Hooks final : at::PrivateUse1HooksInterface {
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return device_count > 0; }
  // Autograd asks this of each device as a pass begins, on the thread that called backward().
  bool hasPrimaryContext(c10::DeviceIndex index) const override {
    if (index == 0 && torch::autograd::get_current_graph_task_id() < 0) note_backward_pass();
    return true;
  }

  c10::DeviceIndex deviceCount() const override { return device_count; }
  c10::DeviceIndex getCurrentDevice() const override { return current_device; }
  void setCurrentDevice(c10::DeviceIndex index) const override { exchangeDevice(index); }
  c10::DeviceIndex exchangeDevice(c10::DeviceIndex index) const override {
    return std::exchange(current_device, checked_index(index));
  }
  c10::DeviceIndex maybeExchangeDevice(c10::DeviceIndex index) const override {
    return exchangeDevice(index);
  }

  const at::Generator& getDefaultGenerator(c10::DeviceIndex index) const override {
    return default_generator(checked_index(index));
  }
  at::Generator getNewGenerator(c10::DeviceIndex index) const override {
    return at::make_generator<Generator>(checked_index(index));
  }

  bool isPinnedPtr(const void* data) const override {
    return PinnedAllocator::instance()->holds(data);
  }
  c10::Allocator* getPinnedMemoryAllocator() const override { return PinnedAllocator::instance(); }
  void resizePrivateUse1Bytes(const c10::Storage& storage, size_t bytes) const override {
    const size_t old_bytes = storage.nbytes();
    resize_storage(storage, bytes);
    poison(storage, old_bytes, at::kFloat, "resize_");  // a storage has no type
  }
};

// Never freed, since that would remove its kernels while tensors are still alive.
torch::Library& library(const char* name, std::optional<Key> key = std::nullopt) {
  const auto kind = key ? torch::Library::IMPL : torch::Library::FRAGMENT;
  return *new torch::Library(kind, name, key, __FILE__, __LINE__);
}

// A composite kernel outranks a fallback, so each operator with a CPU kernel is registered by name.
// So are the composites that choose their work by device, and `sort`, which would otherwise become
// a stable sort and take on its limit.
void route_to_cpu_kernels() {
  const std::string_view composites[] = {"aten::copy_",        "aten::convolution",
                                         "aten::_convolution", "aten::convolution_backward",
                                         "aten::mode",         "aten::sort"};
  torch::Library& aten = library("aten", Key::PrivateUse1);
  for (const c10::OperatorName& name : c10::Dispatcher::singleton().getAllOpNames()) {
    const auto op = c10::Dispatcher::singleton().findSchema(name);
    if (!op || !name.name.starts_with("aten::")) continue;
    if (op->hasKernelForDispatchKey(Key::PrivateUse1)) continue;
    if (op->hasKernelForDispatchKey(Key::CompositeImplicitAutograd) && name.name == "aten::sort")
      continue;
    if (op->hasKernelForDispatchKey(Key::CPU) || std::ranges::count(composites, name.name)) {
      auto kernel = std::make_unique<BoxedKernel>(*op);
      aten.impl(c10::toString(name).c_str(),
                torch::CppFunction::makeFromBoxedFunctor(std::move(kernel)));
    }
  }
}

void autocast_operator(std::string name, int64_t policy) {
  static torch::Library& aten = library("aten", Key::AutocastPrivateUse1);
  auto kernel = std::make_unique<AutocastKernel>(static_cast<CastPolicy>(policy));
  aten.impl(name.c_str(), torch::CppFunction::makeFromBoxedFunctor(std::move(kernel)));
}

void repeat_calls_of(std::string space, std::string name, std::string overload) {
  const auto op = c10::Dispatcher::singleton().findSchemaOrThrow((space + "::" + name).c_str(),
                                                                 overload.c_str());
  const auto add = [&](Key key, auto kernel) {
    library(space.c_str(), key)
        .impl(c10::toString(op.operator_name()).c_str(),
              torch::CppFunction::makeFromBoxedFunctor(std::move(kernel)));
  };
  add(Key::PrivateUse1, std::make_unique<RepeatingKernel>(op));
  add(Key::AutogradPrivateUse1, std::make_unique<IdleAutogradSkipper>(op));
}

at::Generator generator_of(int64_t index) { return default_generator(index); }

void move_tensor_into(const at::Tensor& tensor, const at::Tensor& host) {
  wait_for_earlier_results({tensor});
  move_into(tensor.storage(), host.storage());
}

void ignore_frames(std::string prefix) { library_prefixes->push_back(std::move(prefix)); }

void define_private_operators() {
  torch::Library& ours = library("_foothill_npu");
  // These have their kernels in Python.
  ours.def("report_violation(str limit, str detail) -> ()");
  ours.def("report_fault(str kind, str[] facts) -> ()");
  ours.def("mode() -> int");
  ours.def("replaces_float64() -> bool");
  ours.def("seconds_to_wait_for_update() -> int");
  ours.def("watch_host_methods() -> ()");
  ours.def("run_later(Tensor token, Tensor[] tensors) -> Tensor[]");

  define_graph_operators(ours);
  ours.def("start", TORCH_FN(start));
  ours.def("empty_cache", TORCH_FN(empty_cache));
  ours.def("ignore_frames", TORCH_FN(ignore_frames));
  ours.def("note_tolist", TORCH_FN(note_tolist));
  ours.def("note_numpy_view", TORCH_FN(note_numpy_view));
  ours.def("note_end_of_numpy_view", TORCH_FN(note_end_of_numpy_view));
  ours.def("admit", TORCH_FN(admit));
  ours.def("finish", TORCH_FN(finish));
  ours.def("defer", TORCH_FN(defer_python));
  ours.def("repeat_calls_of", TORCH_FN(repeat_calls_of));
  ours.def("abandon_recording", TORCH_FN(abandon_recording));
  ours.def("stamp_of", TORCH_FN(stamp_of));
  ours.def("placeholder", TORCH_FN(placeholder));
  ours.def("enter_lane", TORCH_FN(enter_lane));
  ours.def("deferred_work", TORCH_FN(deferred_work));
  ours.def("check_room", TORCH_FN(check_room));
  ours.def("widen_operator", TORCH_FN(widen_operator));
  ours.def("route_to_cpu_kernels", TORCH_FN(route_to_cpu_kernels));
  ours.def("autocast_operator", TORCH_FN(autocast_operator));
  ours.def("default_generator", TORCH_FN(generator_of));
  ours.def("host_twin", TORCH_FN(host_twin));
  ours.def("move_into", TORCH_FN(move_tensor_into));
  ours.def("wait_for_earlier_results", TORCH_FN(wait_for_earlier_results));
  ours.def("read_reduction", TORCH_FN(read_reduction));
  ours.def("reduction_kind", TORCH_FN(reduction_kind));
  ours.def("hang_up", TORCH_FN(hang_up));
  ours.def("device_work", TORCH_FN(device_work));
  ours.def("failed_work", TORCH_FN(failed_work));
  ours.def("last_work_number", TORCH_FN(last_work_number));
  ours.def("batch_work", TORCH_FN(batch_work));
  ours.def("abandon_receives", TORCH_FN(abandon_receives));
  ours.def("finish_communication", TORCH_FN(finish_communication));
}

// A child that never uses the device still frees the tensors that it has inherited.
void lock_for_fork() { std::lock(*order_mutex, block_cache->mutex); }
void unlock_after_fork() {
  order_mutex->unlock();
  block_cache->mutex.unlock();
}

void register_device() {
  c10::SetAllocator(kNpu, device_allocator);
  c10::SetCPUAllocator(new WatchedHostAllocator, /*priority=*/1);
#if FOOTHILL_TORCH >= 209
  at::setHostAllocator(kNpu, PinnedAllocator::instance());
#endif
  c10::impl::DeviceGuardImplRegistrar(kNpu, new Guard);
  at::RegisterPrivateUse1HooksInterface(new Hooks);
  torch::profiler::impl::registerPrivateUse1Methods(new Profiler);
  pthread_atfork(lock_for_fork, unlock_after_fork, [] {
    unlock_after_fork();
    note_fork();
    // A forked child has none of the threads that would finish its parent's work.
    unfinished = new Unfinished;
    transfers = new Transfers;
    memory_stays_put = new std::shared_mutex;
  });

  define_private_operators();
  register_direct_kernels(library("aten", Key::PrivateUse1),
                          library("aten", Key::AutogradPrivateUse1));
  library("_", Key::PrivateUse1)
      .fallback(torch::CppFunction::makeFromBoxedFunction<boxed_fallback>());
  library("_", Key::AutocastPrivateUse1).fallback(torch::CppFunction::makeFallthrough());
  if (!c10::Dispatcher::singleton().hasBackendFallbackForDispatchKey(Key::AutogradPrivateUse1)) {
    library("_", Key::AutogradPrivateUse1)
        .fallback(torch::autograd::basicAutogradNotImplementedFallback());
  }
  // Without a chooser, attention would take the slow path that builds the whole score matrix.
  at::native::_fused_sdp_choice_stub.set_privateuse1_dispatch_ptr(
      at::native::_fused_sdp_choice_cpp);
}

// The autograd engine makes its device threads once, in the process's first backward pass.
struct EngineState : torch::autograd::Engine {
  static bool has_started() {
    return get_default_engine().*&EngineState::thread_pool_shared_ != nullptr;
  }
};

// A device's thread wakes the caller of backward() first, and drops the finished graph afterwards,
// which needs the GIL. If Python is finalizing by then, it ends the thread inside a destructor, and
// the process aborts. So each thread is given one more pass, which holds no Python objects.
void drain_autograd_threads() {
  if (!EngineState::has_started() || state == State::kForked) return;
  const FusedCall unseen;
  for (c10::DeviceIndex index = 0; index < device_count; ++index) {
    const at::Tensor leaf = empty({0}, at::kFloat, {}, c10::Device(kNpu, index), {}, {});
    const at::Tensor gradient = leaf.clone();
    leaf.requires_grad_().backward(gradient);
  }
}

}  // namespace

// For ctypes: see native.py. None of these throws, and each index is below kMaxDevices.
#pragma GCC visibility push(default)
extern "C" {

// Returns null, or why it failed.
const char* foothill_npu_register(int64_t bytes_per_device) noexcept {
  try {
    capacity = bytes_per_device;
    register_device();
    return nullptr;
  } catch (const std::exception& error) {
    return strdup(error.what());
  }
}

// The caller holds the GIL.
PyObject* foothill_npu_run_fused(PyObject* function) {
  const FusedCall scope;
  return PyObject_CallNoArgs(function);
}

// Takes products.py's ContextVar, which is never freed. Returns what foothill._native must tell.
const KernelObserver* foothill_npu_prepare_repeats(PyObject* product) noexcept {
  chosen_product = product;
  return &kernel_observer;
}

bool foothill_npu_is_in_fused_call() noexcept { return inside_fused_call; }
bool foothill_npu_is_capturing() noexcept { return current_stream().capture; }
int foothill_npu_state() noexcept { return static_cast<int>(state.load()); }
void foothill_npu_release(int64_t handle) noexcept { handles->release(handle); }

bool foothill_npu_backward_has_run() noexcept { return EngineState::has_started(); }

// After Python has finalized, so that the program's own exit handlers still run.
void foothill_npu_fail_at_exit() noexcept {
  std::atexit([] {
    std::fflush(nullptr);
    _exit(1);
  });
}

void foothill_npu_drain() noexcept {
  transfers->stop();
  try {
    drain_autograd_threads();
  } catch (const std::exception&) {
    // A forked child has no such threads, and PyTorch refuses the pass.
  }
}

void foothill_npu_set_device_count(int count) noexcept { device_count = count; }

void foothill_npu_read_account(int index, int64_t values[7]) noexcept {
  const Account& account = accounts[index];
  for (const Tally* tally : {&account.bytes, &account.blocks}) {
    for (const auto* value : {&tally->current, &tally->peak, &tally->freed}) *values++ = *value;
  }
  *values = account.refusals;
}

void foothill_npu_reset_peaks(int index) noexcept { accounts[index].reset_peaks(); }
void foothill_npu_reset_totals(int index) noexcept { accounts[index].reset_totals(); }

}  // extern "C"
#pragma GCC visibility pop

}  // namespace foothill::npu

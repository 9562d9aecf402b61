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
#include "direct_kernels.h"
#include "fused_calls.h"
#include "profiler.h"

// From Python.h, which a user's machine may lack.
extern "C" __attribute__((visibility("default"))) PyObject* PyObject_CallNoArgs(PyObject* function);

namespace foothill::npu {
namespace {

using Key = c10::DispatchKey;

struct Hooks final : at::PrivateUse1HooksInterface {
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return device_count > 0; }
  bool hasPrimaryContext(c10::DeviceIndex) const override { return true; }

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
    resize_storage(storage, bytes);
  }
};

// Never freed, since that would remove its kernels while tensors are still alive.
torch::Library& library(const char* name, std::optional<Key> key = std::nullopt) {
  const auto kind = key ? torch::Library::IMPL : torch::Library::FRAGMENT;
  return *new torch::Library(kind, name, key, __FILE__, __LINE__);
}

// A composite kernel outranks a fallback, so each operator with a CPU kernel is registered by name.
// So are the composites that choose their work by device.
void route_to_cpu_kernels() {
  const std::string_view composites[] = {"aten::copy_", "aten::convolution", "aten::_convolution",
                                         "aten::convolution_backward", "aten::mode"};
  torch::Library& aten = library("aten", Key::PrivateUse1);
  for (const c10::OperatorName& name : c10::Dispatcher::singleton().getAllOpNames()) {
    const auto op = c10::Dispatcher::singleton().findSchema(name);
    if (!op || !name.name.starts_with("aten::")) continue;
    if (op->hasKernelForDispatchKey(Key::PrivateUse1)) continue;
    if (op->hasKernelForDispatchKey(Key::CPU) || std::ranges::count(composites, name.name)) {
      auto kernel = std::make_unique<BoxedKernel>(op->schema());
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

at::Tensor host_twin(const at::Tensor& tensor) {
  TORCH_CHECK(tensor.is_privateuseone(), "expected an npu tensor, but got one on ",
              tensor.device());
  check_has_memory(tensor);
  return view_over(twin_storage(tensor.storage(), allocator_for_out), tensor);
}

at::Generator generator_of(int64_t index) { return default_generator(index); }

void move_tensor_into(const at::Tensor& tensor, const at::Tensor& host) {
  wait_for_earlier_results({tensor});
  move_into(tensor.storage(), host.storage());
}

void define_private_operators() {
  torch::Library& ours = library("_foothill_npu");
  ours.def("report_violation(str limit, str detail) -> ()");
  ours.def("check_room", TORCH_FN(check_room));
  ours.def("charge_results", TORCH_FN(charge_results));
  ours.def("widen_operator", TORCH_FN(widen_operator));
  ours.def("route_to_cpu_kernels", TORCH_FN(route_to_cpu_kernels));
  ours.def("autocast_operator", TORCH_FN(autocast_operator));
  ours.def("default_generator", TORCH_FN(generator_of));
  ours.def("host_twin", TORCH_FN(host_twin));
  ours.def("move_into", TORCH_FN(move_tensor_into));
  ours.def("wait_for_earlier_results", TORCH_FN(wait_for_earlier_results));
  ours.def("read_reduction", TORCH_FN(read_reduction));
  ours.def("device_work", TORCH_FN(device_work));
  ours.def("failed_work", TORCH_FN(failed_work));
  ours.def("last_work_number", TORCH_FN(last_work_number));
  ours.def("batch_work", TORCH_FN(batch_work));
  ours.def("abandon_receives", TORCH_FN(abandon_receives));
  ours.def("finish_communication", TORCH_FN(finish_communication));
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
  // A forked child has none of the threads that would finish its parent's work.
  pthread_atfork(nullptr, nullptr, [] {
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
  if (!EngineState::has_started()) return;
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

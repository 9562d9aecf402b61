// Checks what PyTorch's CPU operators do to pinned memory that a copy is still using. They get this
// extra kernel only at the first such copy, so most programs never pay for it.
#pragma once

#include <torch/library.h>

#include "pinned_memory.h"
#include "traits.h"

namespace foothill::npu {

// Set while the device itself is copying to or from the host.
inline thread_local bool is_device_copying = false;

class HostWatch final : public c10::OperatorKernel {
 public:
  explicit HostWatch(const c10::OperatorHandle& op) : traits_(op) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                  torch::jit::Stack* stack) {
    const bool is_devices_work =
        is_device_copying || (traits_.is_copy && keys.has(c10::DispatchKey::PrivateUse1));
    std::vector<at::Tensor> written;
    if (!pinned_copies->is_empty() && !is_devices_work) {
      const auto check = [&](const char*, const at::Tensor& tensor, Use use) {
        if (!(use.reads || use.writes) || !is_pinned(tensor)) return;
        pinned_copies->check_host_access(tensor, traits_.name, use);
        if (use.writes) written.push_back(tensor);
      };
      traits_.for_each_operand(torch::jit::last(*stack, traits_.roles.size()), check);
    }
    op.redispatchBoxed(keys & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER, kKey), stack);
    for (const at::Tensor& tensor : written) pinned_copies->check_host_write(tensor, traits_.name);
  }

  static void install() {
    static std::atomic<bool> is_installed{false};
    if (is_installed.exchange(true)) return;
    auto* const aten = new torch::Library(torch::Library::IMPL, "aten", kKey, __FILE__, __LINE__);
    for (const c10::OperatorName& name : c10::Dispatcher::singleton().getAllOpNames()) {
      const auto op = c10::Dispatcher::singleton().findSchema(name);
      if (!op || !name.name.starts_with("aten::") || op->hasKernelForDispatchKey(kKey)) continue;
      auto kernel = std::make_unique<HostWatch>(*op);
      const bool has_kernel =
          op->hasKernelForDispatchKey(c10::DispatchKey::CPU) || kernel->traits_.is_copy;
      if (has_kernel && kernel->traits_.touches_memory) {
        aten->impl(c10::toString(name).c_str(),
                   torch::CppFunction::makeFromBoxedFunctor(std::move(kernel)));
      }
    }
    call_python("watch_host_methods");
  }

 private:
  // Every call passes this key, just before it reaches a device's kernel.
  static constexpr auto kKey = c10::DispatchKey::BackendSelect;

  Traits traits_;
};

// Tensor.tolist and Tensor.numpy reach a tensor's memory with no operator. host_watch.py calls
// these.

inline void note_tolist(const at::Tensor& host) {
  if (is_pinned(host)) pinned_copies->check_host_access(host, "tolist", Use{});
}
inline int64_t note_numpy_view(const at::Tensor& host) {
  return is_pinned(host) ? pinned_copies->note_view(host) : 0;
}
inline void note_end_of_numpy_view(const at::Tensor& host, int64_t download) {
  pinned_copies->note_end_of_view(host, download);
}

}  // namespace foothill::npu

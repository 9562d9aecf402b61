// The kernel of nearly every operator. In outline:
//
//   refuse mixed devices, and check the product's limits
//   if the stream is being captured or is stalled, keep the call for later      deferring.h
//   report a race with earlier work                                             launch.h
//   compute                                                                     cpu_kernel.h
//   record what it touched, and whether the host has waited                     waits.h
#pragma once

#include "copies.h"
#include "deferring.h"
#include "limits.h"

namespace foothill::npu {

inline std::optional<c10::Device> device_of(const c10::IValue& value) {
  if (is_defined_tensor(value)) return value.toTensor().device();
  if (value.isStorage()) return value.toStorage().device();
  if (!value.isDevice()) return std::nullopt;
  const c10::Device device = value.toDevice();
  return device.type() == kNpu ? c10::Device(kNpu, checked_index(device)) : device;
}

class BoxedKernel final : public c10::OperatorKernel {
 public:
  explicit BoxedKernel(const c10::OperatorHandle& op)
      : kernel_(op),
        check_limit_(limit_check_for(op.schema())),
        mixes_devices_(kernel_.traits.is_one_of(
            {"copy_", "fill_", "is_set_to", "_ctc_loss", "_ctc_loss_backward"})),
        may_grow_(kernel_.traits.is_one_of({"resize_"})) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet, torch::jit::Stack* stack) {
    const Traits& traits = kernel_.traits;
    const size_t first = stack->size() - traits.roles.size();
    const Arguments arguments = torch::jit::last(*stack, traits.roles.size());
    const std::optional<c10::Device> device = common_device(op, arguments);
    // The npu tensors have been through these layers already.
    const c10::impl::ExcludeDispatchKeyGuard below_autograd(
        c10::autograd_dispatch_keyset_with_ADInplaceOrView |
        c10::DispatchKeySet(c10::DispatchKey::AutocastCPU));
    // Only a generator was on the device. The CPU kernel refuses that in its own words.
    if (!device) return run_on_cpu(op, stack);
    if (check_limit_) check_limit_(arguments);
    if (recording && (traits.touches_memory || may_grow_)) {
      traits.is_one_of({"zero_"}) ? note_zeroing(arguments[0].toTensor()) : abandon_recording();
    }
    if (may_grow_) return resize(op, stack, *device);
    if (inside_fused_call || !traits.touches_memory) return kernel_.run(op, stack, *device);

    Launch launch(traits.name, current_stream(device->index()));
    traits.for_each_operand(arguments, [&](const char* name, const at::Tensor& tensor, Use use) {
      if (tensor.is_privateuseone()) launch.operands.push_back({name, tensor, use});
    });
    if (traits.is_copy && arguments[0].toTensor().device() != arguments[1].toTensor().device()) {
      return copy_between_devices(kernel_, op, stack, launch);
    }
    const Wait wait = traits.wait_for(arguments);
    if (defers(*launch.actor.stream)) {
      if (wait != Wait::kYes) return defer_operator(kernel_, op, stack, launch);
      host_waits_for(*launch.actor.stream, traits.reads_on_host ? "reading a value" : traits.name);
      if (defers(*launch.actor.stream)) return run_and_defer(kernel_, op, stack, launch);
    }

    launch.check();
    kernel_.run(op, stack, *device);
    for (size_t position = first; position < stack->size(); ++position) {
      for_each_leaf((*stack)[position], [&](const c10::IValue& value) {
        if (is_npu_tensor(value)) launch.add_result(value.toTensor());
      });
    }
    launch.finish();
    host_waits_for(*launch.actor.stream, traits.name, wait);
    if (traits.reads_on_host) {
      for (const Operand& operand : launch.operands)
        note_host_read(operand.tensor, launch.actor.site);
    }
  }

 private:
  std::optional<c10::Device> common_device(const c10::OperatorHandle& op,
                                           Arguments arguments) const {
    std::optional<c10::Device> common;
    for (size_t position = 0; position < kernel_.traits.roles.size(); ++position) {
      const Role& role = kernel_.traits.roles[position];
      for_each_leaf(arguments[position], [&](const c10::IValue& value) {
        const auto device = device_of(value);
        if (!device || device == common) return;
        if (mixes_devices_) {
          if (!common && device->type() == kNpu) common = device;
          return;
        }
        const bool is_scalar = value.isTensor() && value.toTensor().dim() == 0 && !role.use.writes;
        if (device->is_cpu() && (is_scalar || role.is_indices)) return;
        TORCH_CHECK(!common,
                    "Expected all tensors to be on the same device, but found at least two "
                    "devices, ",
                    *common, " and ", *device, "! (when checking argument ",
                    op.schema().arguments()[position].name(), " of ", op.schema().name(), ")");
        common = device;
      });
    }
    return common && common->type() == kNpu ? common : std::nullopt;
  }

  void resize(const c10::OperatorHandle& op, torch::jit::Stack* stack, c10::Device device) const {
    const at::Tensor self = torch::jit::last(*stack, kernel_.traits.roles.size())[0].toTensor();
    const size_t old_bytes = self.storage().nbytes();
    // Growing copies the old values, which a capture does not have yet.
    const bool is_deferred =
        !inside_fused_call && old_bytes && defers(current_stream(device.index()));
    const at::Tensor old = is_deferred ? first_bytes_of(self, old_bytes) : at::Tensor();
    kernel_.run(op, stack, device);
    if (self.storage().nbytes() == old_bytes) return;
    poison(self.storage(), old_bytes, self.scalar_type(), "resize_");
    if (old.defined()) first_bytes_of(self, old_bytes).copy_(old);
  }

  // They stay where they are when the storage grows.
  static at::Tensor first_bytes_of(const at::Tensor& tensor, size_t bytes) {
    Block* const block = block_of(tensor.storage());
    if (!block) return {};
    return view_over(storage_over(BlockPtr::reclaim_copy(block), bytes, tensor.device()),
                     at::detail::empty_meta({static_cast<int64_t>(bytes)}, at::kByte));
  }

  CpuKernel kernel_;
  LimitCheck check_limit_;
  bool mixes_devices_, may_grow_;
};

// For operators outside ATen, such as another library's CPU kernels.
inline void boxed_fallback(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                           torch::jit::Stack* stack) {
  BoxedKernel{op}(op, keys, stack);
}

}  // namespace foothill::npu

// The kernels that need no twins: allocation, the commonest views, and questions about tensors.
#pragma once

#include <ATen/EmptyTensor.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/view_native.h>
#include <torch/library.h>

#include "limits.h"
#include "poison.h"

namespace foothill::npu {

constexpr c10::DispatchKeySet kNpuKeys(c10::DispatchKey::PrivateUse1);

inline at::ScalarType checked_type(std::optional<at::ScalarType> dtype,
                                   std::optional<bool> pin_memory) {
  TORCH_CHECK(!pin_memory.value_or(false), "Only dense CPU tensors can be pinned");
  const at::ScalarType type = c10::dtype_or_default(dtype);
  check_new_tensor(type);
  return type;
}

inline at::Tensor poisoned(at::Tensor tensor) {
  if (!is_about_to_overwrite) poison(tensor.storage(), 0, tensor.scalar_type(), "empty");
  return tensor;
}

inline at::Tensor empty(c10::IntArrayRef size, std::optional<at::ScalarType> dtype,
                        std::optional<at::Layout>, std::optional<at::Device> device,
                        std::optional<bool> pin_memory, std::optional<at::MemoryFormat> format) {
  const OnDevice scope(device.value_or(kNpu));
  return poisoned(at::detail::empty_generic(size, device_allocator, kNpuKeys,
                                            checked_type(dtype, pin_memory), format));
}

inline at::Tensor empty_strided(c10::IntArrayRef size, c10::IntArrayRef stride,
                                std::optional<at::ScalarType> dtype, std::optional<at::Layout>,
                                std::optional<at::Device> device, std::optional<bool> pin_memory) {
  const OnDevice scope(device.value_or(kNpu));
  return poisoned(at::detail::empty_strided_generic(size, stride, device_allocator, kNpuKeys,
                                                    checked_type(dtype, pin_memory)));
}

// For a composite that calls `empty` and overwrites it, where poison would only cost time and
// pages.
inline void without_poison(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const Scoped scope(is_about_to_overwrite, true);
  op.callBoxedForDispatchKey(c10::DispatchKey::CompositeExplicitAutograd, *stack);
}

inline void to_copy(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  check_to_copy(torch::jit::last(*stack, op.schema().arguments().size()));
  without_poison(op, stack);
}

inline void record_tensor_on_stream(const c10::OperatorHandle&, torch::jit::Stack* stack) {
  const c10::Stream stream = torch::jit::pop(*stack).toStream();
  record_stream(torch::jit::pop(*stack).toTensor().storage().data_ptr(), stream);
}

// If this is false, Module.to replaces its parameters, and an optimizer is left with the old ones.
inline void has_compatible_shallow_copy_type(const c10::OperatorHandle&, torch::jit::Stack* stack) {
  const c10::DispatchKeySet from = torch::jit::pop(*stack).toTensor().key_set();
  const at::Tensor self = torch::jit::pop(*stack).toTensor();
  const auto is_dense = [](c10::DispatchKeySet keys) {
    return keys.has(c10::DispatchKey::CPU) || keys.has(c10::DispatchKey::PrivateUse1);
  };
  stack->emplace_back((is_dense(self.key_set()) && is_dense(from)) ||
                      self.unsafeGetTensorImpl()->has_compatible_shallow_copy_type(from));
}

template <c10::BoxedKernel::BoxedKernelFunction* function>
torch::CppFunction boxed() {
  return torch::CppFunction::makeFromBoxedFunction<function>();
}

// Both libraries are for ATen: one at the device's key, and one at its autograd key.
inline void register_direct_kernels(torch::Library& device, torch::Library& autograd) {
  using Key = c10::DispatchKey;
  device.impl("empty.memory_format", TORCH_FN(empty));
  device.impl("empty_strided", TORCH_FN(empty_strided));
  device.impl("view", TORCH_FN(at::native::view));
  device.impl("as_strided", TORCH_FN(at::native::as_strided_tensorimpl));
  device.impl("_reshape_alias", TORCH_FN(at::native::_reshape_alias));
  device.impl("record_stream", boxed<record_tensor_on_stream>());
  device.impl("_to_copy", boxed<to_copy>());
  for (const char* name : {"clone", "zeros", "zeros_like", "new_zeros", "ones", "ones_like",
                           "new_ones", "full", "full_like", "new_full", "rand", "rand_like",
                           "randn", "randn_like", "repeat", "constant_pad_nd"}) {
    device.impl(name, boxed<without_poison>());
  }
  device.impl("view.dtype",
              boxed<check_then_decompose<check_view_as_type, Key::CompositeExplicitAutograd>>());

  // These decompose above autograd, or below it in inference mode.
  for (torch::Library* library : {&device, &autograd}) {
    library->impl("_has_compatible_shallow_copy_type", boxed<has_compatible_shallow_copy_type>());
    constexpr Key kImplicit = Key::CompositeImplicitAutograd;
    library->impl("repeat_interleave.self_int",
                  boxed<check_then_decompose<check_repeat_interleave, kImplicit>>());
    library->impl("contiguous", boxed<check_then_decompose<check_contiguous, kImplicit>>());
    library->impl("to.dtype", boxed<to_type>());
  }
}

}  // namespace foothill::npu

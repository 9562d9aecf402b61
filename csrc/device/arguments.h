// A boxed call's arguments, and what its results would be.
#pragma once

#include <ATen/EmptyTensor.h>
#include <ATen/core/dispatch/Dispatcher.h>

namespace foothill::npu {

using Arguments = c10::ArrayRef<c10::IValue>;

inline bool is_written(const c10::Argument& argument) {
  return argument.alias_info() && argument.alias_info()->isWrite();
}

inline bool is_defined_tensor(const c10::IValue& value) {
  return value.isTensor() && value.toTensor().defined();
}

inline bool is_npu_tensor(const c10::IValue& value) {
  return value.isTensor() && value.toTensor().is_privateuseone();
}

// Calls `visit` on each value in a list, at any depth, or on `value` itself if it is no list.
template <class Visit>
void for_each_leaf(const c10::IValue& value, const Visit& visit) {
  if (!value.isList()) return visit(value);
  for (const c10::IValue& element : value.toListRef()) for_each_leaf(element, visit);
}

// Lets `change` replace each such value. A list is copied first, as the caller may still hold it.
template <class Change>
void change_each_leaf(c10::IValue& value, const Change& change) {
  if (!value.isList()) return change(value);
  const auto elements = value.toListRef();
  if (elements.empty() || elements[0].isInt()) return;
  c10::impl::GenericList changed(value.toList().elementType());
  changed.reserve(elements.size());
  for (c10::IValue element : elements) {
    change_each_leaf(element, change);
    changed.push_back(std::move(element));
  }
  value = std::move(changed);
}

// Runs the operator's meta kernel, which gives the results' shapes and types and computes nothing.
inline torch::jit::Stack meta_results(const c10::OperatorHandle& op, Arguments arguments) {
  torch::jit::Stack stack(arguments.begin(), arguments.end());
  for (c10::IValue& argument : stack) {
    change_each_leaf(argument, [](c10::IValue& value) {
      if (value.isDevice()) value = c10::Device(c10::kMeta);
      if (value.isGenerator()) value = c10::IValue();
      if (!is_defined_tensor(value) || value.unsafeToTensorImpl()->is_wrapped_number()) return;
      const at::Tensor& tensor = value.toTensor();
      value = at::Tensor(
          at::detail::empty_strided_meta(tensor.sizes(), tensor.strides(), tensor.scalar_type()));
    });
  }
  op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::Meta), &stack);
  return stack;
}

}  // namespace foothill::npu

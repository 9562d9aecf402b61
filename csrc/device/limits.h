// Notices when one of PyTorch's operators violates a product's limit. The limits themselves, and
// what happens next, are in foothill/npu/device/operator_limits.py, under the names used here.
#pragma once

#include <string_view>

#include "arguments.h"
#include "guard.h"

namespace foothill::npu {

using LimitCheck = void (*)(Arguments);

// Throws, unless the product or the mode lets the call go on.
inline void report_violation(const char* limit, std::string detail) {
  if (inside_fused_call) return;
  static const auto op =
      c10::Dispatcher::singleton().findSchemaOrThrow("_foothill_npu::report_violation", "");
  torch::jit::Stack stack{limit, std::move(detail)};
  op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), &stack);
}

inline std::string type_name(const at::Tensor& tensor) {
  return std::string(c10::getDtypeNames(tensor.scalar_type()).first);
}

inline void check_new_tensor(at::ScalarType type) {
  if (type == at::kFloat8_e4m3fn) report_violation("float8", "");
}

inline void check_view_as_type(Arguments arguments) {
  check_new_tensor(arguments[1].toScalarType());
}

// A contiguous transfer to or from the host moves plain bytes, whatever the shape.
inline void check_copy(Arguments arguments) {
  const at::Tensor &to = arguments[0].toTensor(), &from = arguments[1].toTensor();
  if (to.dim() <= 8) return;
  const at::Tensor& on_device = to.is_privateuseone() ? to : from;
  if (to.device() == from.device() || !on_device.is_contiguous()) {
    report_violation("copy", c10::str("the tensor has ", to.dim(), " dimensions, ", to.sizes()));
  }
}

inline void check_index(Arguments arguments) {
  const at::Tensor& self = arguments[0].toTensor();
  if (self.is_complex()) report_violation("index", "the tensor is " + type_name(self));
}

inline void check_repeat_interleave(Arguments arguments) {
  if (arguments[0].toTensor().scalar_type() == at::kDouble)
    report_violation("repeat_interleave", "");
}

// For the operators that the boxed kernel runs. Null for one that has no limit.
inline LimitCheck limit_check_for(std::string_view name) {
  if (name == "aten::copy_") return check_copy;
  if (name == "aten::index" || name == "aten::gather") return check_index;
  return nullptr;
}

// The boxed kernel never sees a composite operator, so its limit needs a kernel of its own.
template <LimitCheck check, c10::DispatchKey composite>
void check_then_decompose(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  check(torch::jit::last(*stack, op.schema().arguments().size()));
  op.callBoxedForDispatchKey(composite, *stack);
}

}  // namespace foothill::npu

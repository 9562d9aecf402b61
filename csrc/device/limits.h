// Notices when one of PyTorch's operators violates a product's limit. The limits themselves, and
// what happens next, are in foothill/npu/device/operator_limits.py, under the names used here.
#pragma once

#include <string_view>

#include "arguments.h"
#include "faults.h"

namespace foothill::npu {

using LimitCheck = void (*)(Arguments);

// Throws, unless the product or the mode lets the call go on.
inline void report_violation(const char* limit, std::string detail) {
  if (!inside_fused_call) call_python("report_violation", {limit, std::move(detail)});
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
  const bool is_cast = to.dtype() != from.dtype() && to.device() == from.device();
  if (is_cast && (to.dtype() == at::kBFloat16 || from.dtype() == at::kBFloat16)) {
    report_violation("cast", c10::str("it is from ", type_name(from), " to ", type_name(to)));
  }
  if (to.dim() <= 8) return;
  const at::Tensor& on_device = to.is_privateuseone() ? to : from;
  if (to.device() == from.device() || !on_device.is_contiguous()) {
    report_violation("copy", c10::str("the tensor has ", to.dim(), " dimensions, ", to.sizes()));
  }
}

// Reports a limit if the first argument has one of the types.
inline void refuse_types(const char* limit, Arguments arguments,
                         std::initializer_list<at::ScalarType> types) {
  const at::Tensor& self = arguments[0].toTensor();
  if (std::ranges::count(types, self.scalar_type())) {
    report_violation(limit, "the tensor is " + type_name(self));
  }
}

constexpr auto kComplexTypes = {at::kComplexHalf, at::kComplexFloat, at::kComplexDouble};
constexpr auto kWideUnsignedTypes = {at::kUInt16, at::kUInt32, at::kUInt64};

inline void check_repeat_interleave(Arguments arguments) {
  refuse_types("repeat_interleave", arguments,
               {at::kDouble, at::kComplexFloat, at::kComplexDouble});
}

inline bool is_channels_last(const c10::IValue& format) {
  return !format.isNone() && (format.toMemoryFormat() == at::MemoryFormat::ChannelsLast ||
                              format.toMemoryFormat() == at::MemoryFormat::ChannelsLast3d);
}

inline void check_to_copy(Arguments arguments) {
  if (is_channels_last(arguments.back())) report_violation("to", "");
}

// A device may have kernels of its own for the gradients whose formulas ask for this.
inline void check_contiguous(Arguments arguments) {
  if (torch::autograd::get_current_graph_task_id() >= 0) return;
  if (is_channels_last(arguments[1]) &&
      !arguments[0].toTensor().is_contiguous(arguments[1].toMemoryFormat())) {
    report_violation("Tensor.contiguous", "");
  }
}

// For the operators that the boxed kernel runs. Null for one that has no limit.
inline LimitCheck limit_check_for(const c10::FunctionSchema& schema) {
  const std::string &name = schema.name(), &overload = schema.overload_name();
  if (name == "aten::copy_") return check_copy;
  if (name == "aten::index" || name == "aten::gather") {
    return [](Arguments arguments) { refuse_types("index", arguments, kComplexTypes); };
  }
  if (name == "aten::sort" && overload.ends_with("stable")) {
    return [](Arguments arguments) { refuse_types("sort", arguments, {at::kDouble}); };
  }
  if (name == "aten::random_" && overload == "from") {
    return [](Arguments arguments) { refuse_types("random_", arguments, kWideUnsignedTypes); };
  }
  if (name == "aten::add" || name == "aten::add_") {
    return [](Arguments arguments) { refuse_types("add", arguments, kWideUnsignedTypes); };
  }
  if (name == "aten::zero_") {
    return [](Arguments arguments) { refuse_types("zero_", arguments, {at::kUInt64}); };
  }
  if (name == "aten::normal_") {
    return [](Arguments arguments) { refuse_types("normal_", arguments, kComplexTypes); };
  }
  return nullptr;
}

// Tensor.double(), and Tensor.to with only a type. Autograd's own casts keep their type.
inline void to_type(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const auto arguments = stack->end() - op.schema().arguments().size();
  if (arguments[1].toScalarType() == at::kDouble &&
      arguments[0].toTensor().dtype() != at::kDouble && !inside_fused_call &&
      torch::autograd::get_current_graph_task_id() < 0 &&
      call_python("replaces_float64").toBool()) {
    arguments[1] = at::kFloat;
  }
  op.callBoxedForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd, *stack);
}

// The boxed kernel never sees a composite operator, so its limit needs a kernel of its own.
template <LimitCheck check, c10::DispatchKey composite>
void check_then_decompose(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  check(torch::jit::last(*stack, op.schema().arguments().size()));
  op.callBoxedForDispatchKey(composite, *stack);
}

}  // namespace foothill::npu

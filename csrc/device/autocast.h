// torch.autocast("npu"). autocast.py supplies the lists of operators.
#pragma once

#include "arguments.h"
#include "devices.h"

// From ATen/autocast_mode.h, which is too slow to compile.
namespace at::autocast {
TORCH_API ScalarType get_autocast_dtype(DeviceType device_type);
TORCH_API Tensor cached_cast(ScalarType to_type, const Tensor& arg, DeviceType device_type);
}  // namespace at::autocast

namespace foothill::npu {

// In the order of POLICIES in autocast.py.
enum class CastPolicy { kLowerPrecision, kFloat32, kFloat32Result, kWidest };

class AutocastKernel final : public c10::OperatorKernel {
 public:
  explicit AutocastKernel(CastPolicy policy) : policy_(policy) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet, torch::jit::Stack* stack) {
    const c10::impl::ExcludeDispatchKeyGuard cast_once(c10::DispatchKey::AutocastPrivateUse1);
    const size_t count = op.schema().arguments().size();
    c10::IValue* const arguments = &*(stack->end() - count);

    if (policy_ == CastPolicy::kFloat32Result) {
      c10::IValue& dtype = arguments[op.schema().argumentIndexWithName("dtype").value()];
      if (dtype.isNone() && is_eligible(arguments[0])) dtype = at::kFloat;
    } else {
      const at::ScalarType type = target_type(torch::jit::last(*stack, count));
      for (size_t position = 0; position < count; ++position) {
        change_each_leaf(arguments[position], [&](c10::IValue& value) {
          if (is_eligible(value)) value = at::autocast::cached_cast(type, value.toTensor(), kNpu);
        });
      }
    }
    op.callBoxed(stack);
  }

 private:
  static bool is_eligible(const c10::IValue& value) {
    if (!value.isTensor()) return false;
    const at::Tensor& tensor = value.toTensor();
    return tensor.defined() && tensor.is_privateuseone() && tensor.is_floating_point() &&
           tensor.scalar_type() != at::kDouble;
  }

  at::ScalarType target_type(Arguments arguments) const {
    if (policy_ == CastPolicy::kFloat32) return at::kFloat;
    at::ScalarType type = at::autocast::get_autocast_dtype(kNpu);
    if (policy_ == CastPolicy::kLowerPrecision) return type;
    for (const c10::IValue& argument : arguments) {
      for_each_leaf(argument, [&](const c10::IValue& value) {
        if (is_eligible(value)) type = c10::promoteTypes(type, value.toTensor().scalar_type());
      });
    }
    return type;
  }

  CastPolicy policy_;
};

}  // namespace foothill::npu

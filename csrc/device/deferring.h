// Keeps one of PyTorch's operators for later. The caller needs its results now, with their shapes
// but without their values, so the operator is rehearsed on tensors that do not matter.
#pragma once

#include "cpu_kernel.h"
#include "direct_kernels.h"
#include "waits.h"

namespace foothill::npu {

// Memory for a result that a later step will write.
inline at::Tensor placeholder(const at::Tensor& like, c10::Device device) {
  const Scoped scope(is_about_to_overwrite, true);
  const at::Tensor result =
      like.is_non_overlapping_and_dense()
          ? empty_strided(like.sizes(), like.strides(), like.scalar_type(), {}, device, {})
          : empty(like.sizes(), like.scalar_type(), {}, device, {}, {});
  poison(result.storage(), 0, result.scalar_type(), "a graph that has not been replayed");
  return result;
}

// Every tensor gets a stand-in, since a few operators write more than their schemas say.
inline torch::jit::Stack results_on_stand_ins(const CpuKernel& kernel,
                                              const c10::OperatorHandle& op, Arguments arguments,
                                              c10::Device device) {
  const FusedCall unseen;
  torch::jit::Stack stack(arguments.begin(), arguments.end());
  for (size_t position = 0; position < stack.size(); ++position) {
    const Role& role = kernel.traits.roles[position];
    if (role.is_generator) stack[position] = at::make_generator<Generator>(device.index());
    change_each_leaf(stack[position], [&](c10::IValue& value) {
      if (!is_defined_tensor(value)) return;
      const at::Tensor tensor = value.toTensor();
      if (!tensor.is_privateuseone()) {
        if (role.use.writes) value = tensor.clone();
      } else {
        value = zeros_in_place_of(tensor);
      }
    });
  }
  kernel.run(op, &stack, device);
  return stack;
}

// ATen's CPU kernels give the exact types and strides, but a few refuse the stand-ins' values.
// Another library's kernel may have effects, so its meta kernel is asked first.
inline torch::jit::Stack rehearse(const CpuKernel& kernel, const c10::OperatorHandle& op,
                                  Arguments arguments, c10::Device device) {
  const auto ask = [&](bool asks_meta_kernel) {
    return asks_meta_kernel ? meta_results(op, arguments)
                            : results_on_stand_ins(kernel, op, arguments, device);
  };
  try {
    return ask(!kernel.traits.is_aten);
  } catch (const std::exception&) {
    try {
      return ask(kernel.traits.is_aten);
    } catch (const std::exception&) {
      if (!kernel.traits.is_aten) throw;
    }
    throw;
  }
}

// The argument that a result is, for an operator that works in place or has `out=`. Else null.
inline const c10::IValue* argument_returned(const c10::FunctionSchema& schema, size_t result,
                                            Arguments arguments) {
  const c10::AliasInfo* const alias = schema.returns()[result].alias_info();
  for (size_t position = 0; alias && position < arguments.size(); ++position) {
    const c10::AliasInfo* const other = schema.arguments()[position].alias_info();
    if (other && *other == *alias) return &arguments[position];
  }
  return nullptr;
}

// `results` have the shapes that the call gives. With `has_values`, they have its values too.
inline void defer_with_results(const c10::OperatorHandle& op, torch::jit::Stack* stack,
                               const Launch& launch, torch::jit::Stack results, bool has_values) {
  torch::jit::Stack arguments = torch::jit::pop(*stack, op.schema().arguments().size());
  std::vector<at::Tensor> places;
  for (size_t position = 0; position < results.size(); ++position) {
    c10::IValue& result = results[position];
    const c10::IValue* const returned = argument_returned(op.schema(), position, arguments);
    change_each_leaf(result, [&](c10::IValue& value) {
      if (!is_defined_tensor(value)) return;
      places.emplace_back();
      if (returned) return;
      places.back() = placeholder(value.toTensor(), launch.actor.stream->id.device());
      if (has_values) host_twin(places.back()).copy_(host_twin(value.toTensor()));
      value = places.back();
    });
    if (returned && returned->isTensor() &&
        returned->toTensor().sizes() != result.toTensor().sizes()) {
      returned->toTensor().resize_(result.toTensor().sizes());
    }
    stack->push_back(returned ? *returned : result);
  }
  // A device takes a CPU tensor's values as it launches the kernel.
  for (c10::IValue& argument : arguments) {
    change_each_leaf(argument, [](c10::IValue& value) {
      if (!is_defined_tensor(value) || !value.toTensor().is_cpu()) return;
      if (!value.unsafeToTensorImpl()->is_wrapped_number()) value = value.toTensor().clone();
    });
  }
  defer(std::make_shared<RecordedCall>(op, arguments, launch, places, /*checks_itself=*/false));
}

inline void defer_operator(const CpuKernel& kernel, const c10::OperatorHandle& op,
                           torch::jit::Stack* stack, const Launch& launch) {
  for (const Operand& operand : launch.operands) check_has_memory(operand.tensor);
  const Arguments arguments = torch::jit::last(*stack, kernel.traits.roles.size());
  torch::jit::Stack results = rehearse(kernel, op, arguments, launch.actor.stream->id.device());
  defer_with_results(op, stack, launch, std::move(results), /*has_values=*/false);
}

// For an operator that makes the host wait, in a capture, when the mode lets it through.
inline void run_and_defer(const CpuKernel& kernel, const c10::OperatorHandle& op,
                          torch::jit::Stack* stack, const Launch& launch) {
  torch::jit::Stack results = torch::jit::last(*stack, kernel.traits.roles.size()).vec();
  {
    const FusedCall unseen;
    kernel.run(op, &results, launch.actor.stream->id.device());
  }
  defer_with_results(op, stack, launch, std::move(results), /*has_values=*/true);
}

}  // namespace foothill::npu

// Computes an operator on npu tensors. It replaces each by its CPU twin, runs the CPU kernel,
// writes back what that did to the twins, and labels the results as npu.
#pragma once

#include "generator.h"
#include "result_sizes.h"
#include "traits.h"
#include "wider_types.h"

namespace foothill::npu {

// Serves zero_, and fill_ with 0, without touching the tensor's pages. Returns whether it did.
inline bool zero_lazily(Arguments arguments) {
  const at::Tensor& tensor = arguments[0].toTensor();
  if (!tensor.is_privateuseone() || !tensor.is_non_overlapping_and_dense()) return false;
  if (arguments.size() > 1) {
    if (!arguments[1].isScalar() || arguments[1].isComplexDouble()) return false;
    const double value = arguments[1].toScalar().toDouble();
    if (value != 0 || std::signbit(value)) return false;
  }
  const Block* block = block_of(tensor.storage());
  if (!block || !block->is_anonymous) return false;
  check_has_memory(tensor);
  return zero_by_releasing(static_cast<char*>(tensor.mutable_data_ptr()), tensor.nbytes());
}

inline void run_on_cpu(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  using Key = c10::DispatchKey;
  TORCH_CHECK_NOT_IMPLEMENTED(op.hasComputedKernelForDispatchKey(Key::CPU), op.operator_name(),
                              " has no kernel for the virtual npu device, nor one for the CPU");
  with_host_memory([&] { op.redispatchBoxed(c10::DispatchKeySet(Key::CPU), stack); });
}

class CpuKernel {
 public:
  explicit CpuKernel(const c10::OperatorHandle& op)
      : traits(op), widening_(op.schema()), may_zero_(traits.is_one_of({"zero_", "fill_"})) {}

  void run(const c10::OperatorHandle& op, torch::jit::Stack* stack, c10::Device device) const {
    const size_t count = traits.roles.size(), first = stack->size() - count;
    const Arguments arguments = torch::jit::last(*stack, count);
    const std::shared_lock lock(*memory_stays_put);
    // The result is the first argument.
    if (may_zero_ && zero_lazily(arguments)) return stack->resize(first + 1);

    const OnDevice scope(device);
    Twins twins(traits.touches_memory ? allocator_for_out : allocator_for_resize);
    c10::SmallVector<const c10::TensorImpl*, 2> written_on_host;
    for (size_t position = 0; position < count; ++position) {
      const Role& role = traits.roles[position];
      c10::IValue& argument = (*stack)[first + position];
      if (role.is_generator) argument = host_generator(argument);
      if (role.use.writes && argument.isTensor() && !argument.toTensor().is_privateuseone()) {
        written_on_host.push_back(argument.unsafeToTensorImpl());
      }
      change_each_leaf(argument, [&](c10::IValue& value) { to_host(value, role.use, twins); });
    }

    {
      const ResultWatch watch(op, arguments);
      widening_.applies_to(arguments) ? widening_.run(op, stack, run_on_cpu)
                                      : run_on_cpu(op, stack);
    }

    twins.write_back();
    for (size_t position = first; position < stack->size(); ++position) {
      to_device((*stack)[position], twins, written_on_host);
    }
  }

  const Traits traits;

 private:
  static at::Generator host_generator(const c10::IValue& given) {
    const bool is_given = given.isGenerator() && given.toGenerator().defined();
    const at::Generator source = is_given ? given.toGenerator() : default_generator(current_device);
    return at::check_generator<Generator>(source)->next();
  }

  void to_host(c10::IValue& value, Use use, Twins& twins) const {
    if (value.isTensor()) {
      if (!value.toTensor().is_privateuseone()) return;
      if (traits.touches_memory) check_has_memory(value.toTensor());
      if (traits.touches_memory && use.writes && !use.is_by_index) {
        check_host_can_hold(value.toTensor().nbytes());
      }
      value = twins.of(std::move(value).toTensor(), use.writes);
    } else if (value.isStorage()) {
      value = twins.of(value.toStorage());
    } else if (value.isDevice()) {
      value = c10::Device(c10::kCPU);
    }
  }

  // Results are changed in place: a second reference to a fresh tensor would force a copy of it.
  static void to_device(c10::IValue& value, Twins& twins,
                        c10::ArrayRef<const c10::TensorImpl*> written_on_host) {
    if (value.isList()) {
      const auto list = value.toList();
      for (size_t position = 0; position < list.size(); ++position) {
        c10::IValue element = list.extract(position);
        to_device(element, twins, written_on_host);
        list.set(position, std::move(element));
      }
    } else if (is_defined_tensor(value)) {
      if (!value.toTensor().is_cpu()) return;
      if (std::ranges::count(written_on_host, value.unsafeToTensorImpl())) return;
      value = twins.result_for(std::move(value).toTensor());
    }
  }

  Widening widening_;
  bool may_zero_;
};

}  // namespace foothill::npu

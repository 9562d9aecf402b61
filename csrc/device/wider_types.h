// Runs a CPU kernel in a wider type than its arguments have, and rounds the results once.
// foothill/npu/device/wider_types.py says which operators and types need that.
#pragma once

#include <torch/csrc/autograd/graph_task.h>

#include <bitset>
#include <map>

#include "arguments.h"

namespace foothill::npu {

using TypeSet = std::bitset<static_cast<size_t>(at::ScalarType::NumOptions)>;

struct Widened {
  TypeSet types;
  bool only_in_backward = false;
};

// By the operator's name, without its overload. It is filled before any kernel is made.
inline auto* const widened_operators = new std::map<std::string, Widened>;

inline void widen_operator(std::string name, at::ScalarType type, bool only_in_backward) {
  (*widened_operators)[name].types.set(static_cast<size_t>(type));
  (*widened_operators)[name].only_in_backward = only_in_backward;
}

class Widening {
 public:
  explicit Widening(const c10::FunctionSchema& schema) {
    const auto found = widened_operators->find(schema.name());
    if (found == widened_operators->end()) return;
    types_ = found->second.types;
    only_in_backward_ = found->second.only_in_backward;
    dtype_position_ = schema.argumentIndexWithName("dtype");
    accumulate_position_ = schema.argumentIndexWithName("accumulate");
  }

  bool applies_to(Arguments arguments) const {
    if (types_.none()) return false;
    if (only_in_backward_ && torch::autograd::get_current_graph_task_id() < 0) return false;
    if (accumulate_position_ && !arguments[*accumulate_position_].toBool()) return false;
    return has_narrow_dtype(arguments) ||
           std::ranges::any_of(arguments, [&](const auto& value) { return is_narrow(value); });
  }

  // The arguments are CPU tensors, and `kernel` is what would have run on them.
  void run(const c10::OperatorHandle& op, torch::jit::Stack* stack,
           void (*kernel)(const c10::OperatorHandle&, torch::jit::Stack*)) const {
    const auto& declared = op.schema().arguments();
    const torch::jit::Stack narrow = torch::jit::pop(*stack, declared.size());
    const auto types = result_types(op, narrow);

    torch::jit::Stack wide = narrow;
    for (c10::IValue& value : wide) {
      if (is_narrow(value)) value = value.toTensor().to(wider(value.toTensor().scalar_type()));
    }
    if (has_narrow_dtype(narrow)) {
      wide[*dtype_position_] = wider(narrow[*dtype_position_].toScalarType());
    }
    torch::jit::Stack results = wide;
    kernel(op, &results);

    for (size_t position = 0; position < declared.size(); ++position) {
      if (!is_written(declared[position]) || !is_narrow(narrow[position])) continue;
      const at::Tensor &target = narrow[position].toTensor(), &source = wide[position].toTensor();
      target.resize_(source.sizes()).copy_(source);
      for (c10::IValue& result : results) {
        if (result.is(wide[position])) result = target;
      }
    }
    for (size_t position = 0; position < results.size(); ++position) {
      c10::IValue& result = results[position];
      if (is_defined_tensor(result) && types[position]) {
        result = result.toTensor().to(*types[position]);
      }
      stack->push_back(std::move(result));
    }
  }

 private:
  // A gradient has the type of its first argument. For other results, the meta kernel knows.
  std::vector<std::optional<at::ScalarType>> result_types(const c10::OperatorHandle& op,
                                                          Arguments arguments) const {
    std::vector<std::optional<at::ScalarType>> types;
    if (only_in_backward_ || op.schema().name().ends_with("_backward")) {
      types.assign(op.schema().returns().size(), arguments[0].toTensor().scalar_type());
      return types;
    }
    for (const c10::IValue& result : meta_results(op, arguments)) {
      types.emplace_back();
      if (is_defined_tensor(result)) types.back() = result.toTensor().scalar_type();
    }
    return types;
  }

  static at::ScalarType wider(at::ScalarType type) {
    if (type == at::kBool || c10::isBarebonesUnsignedType(type)) return at::kLong;
    if (c10::isComplexType(type)) return at::kComplexFloat;
    return c10::isFloatingType(type) ? at::kFloat : at::kDouble;
  }

  bool is_narrow(at::ScalarType type) const { return types_[static_cast<size_t>(type)]; }
  bool is_narrow(const c10::IValue& value) const {
    return is_defined_tensor(value) && is_narrow(value.toTensor().scalar_type());
  }
  bool has_narrow_dtype(Arguments arguments) const {
    return dtype_position_ && !arguments[*dtype_position_].isNone() &&
           is_narrow(arguments[*dtype_position_].toScalarType());
  }

  TypeSet types_;
  bool only_in_backward_ = false;
  std::optional<int> dtype_position_, accumulate_position_;
};

}  // namespace foothill::npu

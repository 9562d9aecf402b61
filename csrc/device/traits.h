// What an operator does with its arguments, and whether it makes the host wait.
#pragma once

#include "arguments.h"
#include "launch.h"

namespace foothill::npu {

// When it is not known whether a device waits, the doubt goes to the program: the call counts as a
// wait, and yet a capture allows it.
enum class Wait { kNo, kPerhaps, kYes };

struct Role {
  const char* name;
  Use use;
  bool is_generator, is_indices;
};

class Traits {
 public:
  explicit Traits(const c10::OperatorHandle& op) {
    const c10::FunctionSchema& schema = op.schema();
    is_aten = schema.name().starts_with("aten::");
    name = interned(is_aten ? schema.name().substr(6) : schema.name());
    const auto is_view = [](const auto& result) {
      return result.alias_info() && !is_written(result);
    };
    touches_memory = !is_one_of({"set_", "resize_", "is_set_to", "_fused_sdp_choice"}) &&
                     std::ranges::none_of(schema.returns(), is_view);
    is_copy = is_one_of({"copy_"});
    reads_on_host = op.hasTag(at::Tag::data_dependent_output);
    has_dynamic_size_ = op.hasTag(at::Tag::dynamic_output_shape);
    may_wait_ = is_one_of({"masked_scatter_", "multinomial", "histc", "_ctc_loss"});
    output_size_ = schema.argumentIndexWithName("output_size");
    if (is_one_of({"addmm", "addmv", "addr", "addbmm", "baddbmm"})) {
      beta_ = schema.argumentIndexWithName("beta");
    }

    if (is_one_of({"native_batch_norm"})) training_ = schema.argumentIndexWithName("training");

    for (const c10::Argument& argument : schema.arguments()) {
      c10::TypePtr type = argument.type();
      if (auto optional = type->cast<c10::OptionalType>()) type = optional->getElementType();
      roles.push_back({
          .name = interned(argument.name()),
          .use = use_of(argument),
          .is_generator = type->kind() == c10::TypeKind::GeneratorType,
          .is_indices = *type == *c10::ListType::ofOptionalTensors(),
      });
    }
  }

  bool is_one_of(std::initializer_list<std::string_view> names) const {
    return is_aten && std::ranges::count(names, name);
  }

  // Calls `visit` on each tensor among the arguments, as an operand.
  template <class Visit>
  void for_each_operand(Arguments arguments, const Visit& visit) const {
    for (size_t position = 0; position < roles.size(); ++position) {
      Use use = roles[position].use;
      if (position == 0 && beta_ && arguments[*beta_].toScalar().equal(0)) use.reads = false;
      // Its schema does not say that it updates the running statistics.
      if (training_ && arguments[*training_].toBool()) {
        use.writes |= std::string_view(roles[position].name).starts_with("running_");
      }
      for_each_leaf(arguments[position], [&](const c10::IValue& value) {
        if (is_defined_tensor(value)) visit(roles[position].name, value.toTensor(), use);
      });
    }
  }

  Wait wait_for(Arguments arguments) const {
    if (reads_on_host) return Wait::kYes;
    if (roles.size() > 1 && roles[1].is_indices) return wait_for_indices(arguments[1]);
    if (may_wait_) return Wait::kPerhaps;
    if (!has_dynamic_size_) return Wait::kNo;
    return output_size_ && !arguments[*output_size_].isNone() ? Wait::kPerhaps : Wait::kYes;
  }

  const char* name;
  bool is_aten, is_copy;
  bool touches_memory;  // false for views, and others that use only shapes and strides
  bool reads_on_host;   // it returns a value as a number
  c10::SmallVector<Role, 12> roles;

 private:
  Use use_of(const c10::Argument& argument) const {
    const bool is_first = roles.empty(), writes = is_written(argument);
    const auto is_in_name = [&](const char* word) { return std::strstr(name, word); };
    const auto indexing = {"index",  "scatter", "put",  "masked",
                           "renorm", "gather",  "take", "embedding"};
    const bool overwrites = argument.is_out() || is_one_of({"copy_", "fill_", "zero_", "normal_",
                                                            "uniform_", "random_"});
    // Nothing is known of which part another library's operator touches.
    return {.reads = !(writes && overwrites),
            .writes = writes,
            .is_by_index = !is_aten || (is_first && std::ranges::any_of(indexing, is_in_name))};
  }

  // A mask is counted on the host, unless it only selects what to fill. CPU indices are uploaded.
  Wait wait_for_indices(const c10::IValue& indices) const {
    Wait wait = Wait::kNo;
    for_each_leaf(indices, [&](const c10::IValue& value) {
      if (!is_defined_tensor(value)) return;
      const at::Tensor& index = value.toTensor();
      const bool is_mask = index.scalar_type() == at::kBool || index.scalar_type() == at::kByte;
      if (is_mask && has_dynamic_size_ && !index.is_cpu()) wait = Wait::kYes;
      if (is_mask || index.is_cpu()) wait = std::max(wait, Wait::kPerhaps);
    });
    return wait;
  }

  bool has_dynamic_size_, may_wait_;
  std::optional<int> output_size_, beta_, training_;
};

}  // namespace foothill::npu

// The kernel of nearly every operator. In outline:
//
//   refuse mixed devices, and check the product's limits
//   replace each npu argument by its CPU twin
//   run the CPU kernel
//   write back what it did to the twins, and label its results as npu
#pragma once

#include "arguments.h"
#include "generator.h"
#include "limits.h"
#include "result_sizes.h"
#include "twins.h"
#include "wider_types.h"

namespace foothill::npu {

inline std::optional<c10::Device> device_of(const c10::IValue& value) {
  if (is_defined_tensor(value)) return value.toTensor().device();
  if (value.isStorage()) return value.toStorage().device();
  if (!value.isDevice()) return std::nullopt;
  const c10::Device device = value.toDevice();
  return device.type() == kNpu ? c10::Device(kNpu, checked_index(device)) : device;
}

// Whether an operator writes every element of the tensors that it writes to.
inline bool writes_every_element(const std::string& name) {
  const auto is_in_name = [&](const char* word) { return name.find(word) != std::string::npos; };
  const char* const partial[] = {"index", "scatter", "put", "masked", "renorm"};
  return name.starts_with("aten::") && std::ranges::none_of(partial, is_in_name);
}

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

class BoxedKernel final : public c10::OperatorKernel {
 public:
  explicit BoxedKernel(const c10::FunctionSchema& schema)
      : check_limit_(limit_check_for(schema.name())), widening_(schema) {
    const std::string& name = schema.name();
    mixes_devices_ = name == "aten::copy_" || name == "aten::fill_" || name == "aten::is_set_to" ||
                     name.starts_with("aten::_ctc_loss");
    reads_memory_ = name != "aten::set_" && name != "aten::resize_" && name != "aten::is_set_to";
    writes_every_element_ = reads_memory_ && writes_every_element(name);
    may_zero_ = name == "aten::zero_" || name == "aten::fill_";
    for (const c10::Argument& argument : schema.arguments()) {
      c10::TypePtr type = argument.type();
      if (auto optional = type->cast<c10::OptionalType>()) type = optional->getElementType();
      roles_.push_back({
          .is_written = is_written(argument),
          .is_generator = type->kind() == c10::TypeKind::GeneratorType,
          .is_indices = *type == *c10::ListType::ofOptionalTensors(),
      });
    }
  }

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet, torch::jit::Stack* stack) {
    const size_t first = stack->size() - roles_.size();
    const Arguments arguments = torch::jit::last(*stack, roles_.size());
    const std::optional<c10::Device> device = common_device(op, arguments);
    // The npu tensors have been through these layers already.
    const c10::impl::ExcludeDispatchKeyGuard below_autograd(
        c10::autograd_dispatch_keyset_with_ADInplaceOrView |
        c10::DispatchKeySet(c10::DispatchKey::AutocastCPU));
    // Only a generator was on the device. The CPU kernel refuses that in its own words.
    if (!device) return run_on_cpu(op, stack);
    if (check_limit_) check_limit_(arguments);
    const std::shared_lock lock(*memory_stays_put);
    // The result is the first argument.
    if (may_zero_ && zero_lazily(arguments)) return stack->resize(first + 1);

    const OnDevice scope(*device);
    Twins twins(reads_memory_ ? allocator_for_out : allocator_for_resize);
    c10::SmallVector<const c10::TensorImpl*, 2> written_on_host;
    for (size_t position = 0; position < roles_.size(); ++position) {
      const Role role = roles_[position];
      c10::IValue& argument = (*stack)[first + position];
      if (role.is_generator) argument = host_generator(argument);
      if (role.is_written && argument.isTensor() && !argument.toTensor().is_privateuseone()) {
        written_on_host.push_back(argument.unsafeToTensorImpl());
      }
      change_each_leaf(argument, [&](c10::IValue& value) { to_host(value, role, twins); });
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

 private:
  struct Role {
    bool is_written, is_generator, is_indices;
  };

  std::optional<c10::Device> common_device(const c10::OperatorHandle& op,
                                           Arguments arguments) const {
    std::optional<c10::Device> common;
    for (size_t position = 0; position < roles_.size(); ++position) {
      const Role role = roles_[position];
      for_each_leaf(arguments[position], [&](const c10::IValue& value) {
        const auto device = device_of(value);
        if (!device || device == common) return;
        if (mixes_devices_) {
          if (!common && device->type() == kNpu) common = device;
          return;
        }
        const bool is_scalar = value.isTensor() && value.toTensor().dim() == 0 && !role.is_written;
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

  static at::Generator host_generator(const c10::IValue& given) {
    const bool is_given = given.isGenerator() && given.toGenerator().defined();
    const at::Generator source = is_given ? given.toGenerator() : default_generator(current_device);
    return at::check_generator<Generator>(source)->next();
  }

  void to_host(c10::IValue& value, Role role, Twins& twins) const {
    if (value.isTensor()) {
      if (!value.toTensor().is_privateuseone()) return;
      if (reads_memory_) check_has_memory(value.toTensor());
      if (role.is_written && writes_every_element_) check_host_can_hold(value.toTensor().nbytes());
      value = twins.of(std::move(value).toTensor(), role.is_written);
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

  static void run_on_cpu(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
    using Key = c10::DispatchKey;
    TORCH_CHECK_NOT_IMPLEMENTED(op.hasComputedKernelForDispatchKey(Key::CPU), op.operator_name(),
                                " has no kernel for the virtual npu device, nor one for the CPU");
    with_host_memory([&] { op.redispatchBoxed(c10::DispatchKeySet(Key::CPU), stack); });
  }

  LimitCheck check_limit_;
  Widening widening_;
  bool mixes_devices_, reads_memory_, writes_every_element_, may_zero_;
  c10::SmallVector<Role, 12> roles_;
};

// For operators outside ATen, such as another library's CPU kernels.
inline void boxed_fallback(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                           torch::jit::Stack* stack) {
  BoxedKernel(op.schema())(op, keys, stack);
}

}  // namespace foothill::npu

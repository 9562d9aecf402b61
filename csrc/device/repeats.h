// Repeats a torch_npu call without Python, which would cost a small call ten times its work.
//
// A call whose key has no recipe yet goes to Python, and is recorded. If it has violated no limit,
// and has run nothing but foothill's own kernels, then its checks and its plans follow from the
// key, and later calls only launch those kernels. The kernels check values, such as slots, for
// themselves.
//
// These are kernels in PyTorch's dispatcher, so tracers and the profiler see every call.
#pragma once

#include <torch/csrc/autograd/forward_grad.h>

#include "recipe.h"
#include "waits.h"

namespace foothill::npu {
struct KernelFinder;
}

// PyTorch does not say which kernel is registered at a key, except to this class template.
template <>
class c10::TypedOperatorHandle<foothill::npu::KernelFinder> {
 public:
  static const void* find(const OperatorHandle& op, DispatchKey key) {
    const auto& entry = op.operatorDef_->op;
    return entry.hasKernelForDispatchKey(key) ? &entry.kernelForDispatchKey(key) : nullptr;
  }
};

namespace foothill::npu {

// One of a call's kernels in Python. A test suite may put its own in that place at any time.
class PythonKernel {
 public:
  PythonKernel(const c10::OperatorHandle& op, c10::DispatchKey key)
      : key_(key), original_(Finder::find(op, key)) {}

  bool is_replaced(const c10::OperatorHandle& op) const {
    return Finder::find(op, key_) != original_;
  }
  void call(const c10::OperatorHandle& op, torch::jit::Stack* stack) const {
    op.callBoxedForDispatchKey(key_, *stack);
  }

 private:
  using Finder = c10::TypedOperatorHandle<KernelFinder>;
  c10::DispatchKey key_;
  const void* original_;
};

class RepeatingKernel final : public c10::OperatorKernel {
 public:
  explicit RepeatingKernel(const c10::OperatorHandle& op)
      : python_(op, c10::DispatchKey::CompositeExplicitAutograd) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet, torch::jit::Stack* stack) {
    const auto in_python = [&] { python_.call(op, stack); };
    if (inside_fused_call || python_.is_replaced(op)) return in_python();
    const size_t count = op.schema().arguments().size(), first = stack->size() - count;
    const CallKey key(torch::jit::last(*stack, count));
    if (!key.is_complete) return in_python();
    Stream& stream = current_stream(key.tensors[0].get_device());
    if (defers(stream)) return in_python();

    if (const auto recipe = find(key)) {
      if (auto results = recipe->run(key.tensors, stream)) {
        stack->resize(first);
        std::ranges::move(*results, std::back_inserter(*stack));
        return;
      }
    }
    Recording recorded;
    {
      const Scoped scope(recording, &recorded);
      in_python();
    }
    const Arguments results = torch::jit::last(*stack, stack->size() - first);
    if (auto recipe = Recipe::from(recorded, key.tensors, results)) keep(key, std::move(recipe));
  }

 private:
  static constexpr size_t kMostRecipes = 256;

  std::shared_ptr<const Recipe> find(const CallKey& key) {
    const std::lock_guard lock(mutex_);
    const auto found = recipes_.find(key.bytes);
    return found == recipes_.end() ? nullptr : found->second;
  }

  void keep(const CallKey& key, std::shared_ptr<const Recipe> recipe) {
    const std::lock_guard lock(mutex_);
    if (recipes_.size() == kMostRecipes) recipes_.clear();
    recipes_[key.bytes] = std::move(recipe);
  }

  PythonKernel python_;
  std::mutex mutex_;
  std::unordered_map<std::string, std::shared_ptr<const Recipe>> recipes_;
};

// A call's autograd kernel is in Python too. Most calls need nothing of it.
class IdleAutogradSkipper final : public c10::OperatorKernel {
 public:
  explicit IdleAutogradSkipper(const c10::OperatorHandle& op)
      : python_(op, c10::DispatchKey::Autograd) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                  torch::jit::Stack* stack) {
    bool is_needed = keys.has(c10::DispatchKey::Python) || python_.is_replaced(op) ||
                     torch::autograd::ForwardADLevel::try_get_by_idx(0) != nullptr;
    for (const c10::IValue& argument : torch::jit::last(*stack, op.schema().arguments().size())) {
      if (is_needed || !c10::GradMode::is_enabled()) break;
      for_each_leaf(argument, [&](const c10::IValue& value) {
        is_needed |= is_defined_tensor(value) && value.toTensor().requires_grad();
      });
    }
    if (is_needed) return python_.call(op, stack);
    const at::AutoDispatchBelowAutograd below;
    op.redispatchBoxed(keys & c10::after_autograd_keyset, stack);
  }

 private:
  PythonKernel python_;
};

}  // namespace foothill::npu

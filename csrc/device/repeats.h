// Repeats a torch_npu call without Python, which would cost a small call ten times its work.
//
// The first call with a given key goes to Python, and is recorded. If it has violated no limit, and
// has run nothing but foothill's own kernels, then its checks and its plans follow from the key,
// and later calls only launch those kernels. The kernels check values, such as slots, for
// themselves.
//
// These are kernels in PyTorch's dispatcher, so tracers and the profiler see every call.
#pragma once

#include <torch/csrc/autograd/forward_grad.h>

#include "recipe.h"
#include "waits.h"

namespace foothill::npu {

class RepeatingKernel final : public c10::OperatorKernel {
 public:
  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet, torch::jit::Stack* stack) {
    const auto in_python = [&] {
      op.callBoxedForDispatchKey(c10::DispatchKey::CompositeExplicitAutograd, *stack);
    };
    if (inside_fused_call) return in_python();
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

  std::mutex mutex_;
  std::unordered_map<std::string, std::shared_ptr<const Recipe>> recipes_;
};

// A call's autograd kernel is in Python too. Most calls need nothing of it.
inline void skip_idle_autograd(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                               torch::jit::Stack* stack) {
  bool is_needed = keys.has(c10::DispatchKey::Python) ||
                   torch::autograd::ForwardADLevel::try_get_by_idx(0) != nullptr;
  for (const c10::IValue& argument : torch::jit::last(*stack, op.schema().arguments().size())) {
    if (is_needed || !c10::GradMode::is_enabled()) break;
    for_each_leaf(argument, [&](const c10::IValue& value) {
      is_needed |= is_defined_tensor(value) && value.toTensor().requires_grad();
    });
  }
  if (is_needed) return op.callBoxedForDispatchKey(c10::DispatchKey::Autograd, *stack);
  const at::AutoDispatchBelowAutograd below;
  op.redispatchBoxed(keys & c10::after_autograd_keyset, stack);
}

}  // namespace foothill::npu

// Refuses a result that does not fit the device when a CPU kernel allocates it, and so before the
// host has computed it. The kernel's scratch memory comes from the same allocator and is free, so
// when the allocations do not fit, the meta kernel is asked how large the results are.
#pragma once

#include "arguments.h"
#include "memory.h"

namespace foothill::npu {

// Watches this thread's allocations for as long as it lives, and serves them from the cache.
class ResultWatch {
 public:
  ResultWatch(const c10::OperatorHandle& op, Arguments arguments)
      : op_(op), arguments_(arguments.begin(), arguments.end()), outer_(active_) {
    active_ = this;
  }
  ResultWatch(const ResultWatch&) = delete;
  ~ResultWatch() { active_ = outer_; }

  static c10::DataPtr allocate(size_t bytes) {
    if (!active_) return host_allocator->allocate(bytes);
    if (!inside_fused_call) active_->check(bytes);
    return allocate_on_host(bytes);
  }

 private:
  void check(size_t bytes) {
    // Small results cost the host little, and are refused when they are charged.
    if ((allocated_ += bytes) < kMiB || allocated_ <= free_bytes()) return;
    if (!std::exchange(has_asked_, true)) result_bytes_ = ask_meta_kernel();
    if (result_bytes_ && *result_bytes_ > free_bytes()) refuse_allocation(*result_bytes_);
    if (!result_bytes_ && bytes > static_cast<size_t>(capacity)) refuse_allocation(bytes);
  }

  // Gives nothing if the sizes depend on values, or if there is no meta kernel.
  std::optional<size_t> ask_meta_kernel() const try {
    const auto& declared = op_.schema().returns();
    if (std::ranges::all_of(declared, is_written)) return 0;
    size_t total = 0;
    for (const c10::IValue& result : meta_results(op_, arguments_)) {
      for_each_leaf(result, [&](const c10::IValue& value) {
        if (is_defined_tensor(value)) total += value.toTensor().nbytes();
      });
    }
    return total;
  } catch (const std::exception&) {
    return std::nullopt;
  }

  static inline thread_local ResultWatch* active_ = nullptr;

  const c10::OperatorHandle& op_;
  const c10::SmallVector<c10::IValue, 8> arguments_;  // the kernel may move from the stack's
  ResultWatch* const outer_;
  size_t allocated_ = 0;
  bool has_asked_ = false;
  std::optional<size_t> result_bytes_;
};

// Stands in front of PyTorch's CPU allocator. It changes nothing outside a device's kernel.
struct WatchedHostAllocator final : HostBacked<c10::Allocator> {
  c10::DataPtr allocate(size_t bytes) override { return ResultWatch::allocate(bytes); }
  c10::DeleterFnPtr raw_deleter() const override { return &free_on_host; }
};

}  // namespace foothill::npu

// A torch_npu call is one kernel on a device, and many of PyTorch's operators here. Those inner
// steps take none of the device's memory and obey none of its limits. Only the results are charged.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/GradMode.h>

#include "memory.h"

namespace foothill::npu {

// The scope is in C++ because Ctrl-C can make Python skip any clean-up, even a `finally` block.
// For the same reason it restores the modes that the call changes from Python.
class FusedCall {
 public:
  FusedCall() { ++inside_fused_call; }
  FusedCall(const FusedCall&) = delete;
  ~FusedCall() { --inside_fused_call; }

 private:
  std::shared_lock<std::shared_mutex> lock_{*memory_stays_put};
  c10::AutoGradMode grad_mode_{c10::GradMode::is_enabled()};
  c10::impl::ForceDispatchKeyGuard dispatch_keys_{c10::impl::tls_local_dispatch_key_set()};
};

inline void check_room(c10::Device device, int64_t bytes) {
  const OnDevice scope(device);
  if (!inside_fused_call && static_cast<size_t>(bytes) > free_bytes()) refuse_allocation(bytes);
}

inline void charge_results(at::TensorList results) {
  for (const at::Tensor& result : results) {
    const OnDevice scope(result.device());
    Block* block = block_of(result.storage());
    if (block && !block->charge) block->charge.emplace(result.storage().nbytes());
  }
}

}  // namespace foothill::npu

// Notes what a torch_npu call does while Python computes it, so that repeats.h can do it again.
#pragma once

#include <array>

#include "block.h"
#include "kept_kernel.h"

namespace foothill::npu {

struct Recording {
  struct Step {
    std::shared_ptr<KeptKernel> kernel;  // or null, to zero so many bytes at the first address
    std::array<char*, kMostOperands> addresses;
    size_t zeroed_bytes = 0;
  };

  std::vector<Step> steps;
  std::vector<std::pair<BlockPtr, size_t>> new_blocks;   // held, so that no address is used twice
  std::vector<std::pair<const Block*, int64_t>> stamps;  // of the values that Python has relied on
  // The call as the checks saw it.
  const char* name = nullptr;
  std::vector<Operand> operands;
};

// Null unless this thread is in a call that can still be repeated.
inline thread_local Recording* recording = nullptr;

// The call has done something that a repeat would leave out, or that may have depended on values.
inline void abandon_recording() {
  if (recording) *std::exchange(recording, nullptr) = {};
}

inline void note_zeroing(const at::Tensor& tensor) {
  if (!tensor.is_non_overlapping_and_dense()) return abandon_recording();
  if (!recording || !tensor.numel()) return;
  recording->steps.push_back(
      {nullptr, {static_cast<char*>(tensor.mutable_data_ptr())}, tensor.nbytes()});
}

inline const KernelObserver kernel_observer{[] { return recording != nullptr; },
                                            [](KeptKernel* kernel, char* const* addresses) {
                                              Recording::Step step{{kernel, kernel->release}, {}};
                                              std::copy_n(addresses, kMostOperands,
                                                          step.addresses.begin());
                                              recording->steps.push_back(std::move(step));
                                            }};

// Python may skip a check of values that it has made before under the same stamp. 0 is no stamp.
inline int64_t stamp_of(const at::Tensor& tensor) {
  Block* const block = block_under(tensor);
  const int64_t stamp = block ? block->stamp.read() : 0;
  if (recording && stamp) recording->stamps.emplace_back(block, stamp);
  return stamp;
}

}  // namespace foothill::npu

// A recorded call, freed from the addresses that it had: its kernels, its scratch and its results.
#pragma once

#include <torch/csrc/autograd/variable.h>

#include "call_key.h"
#include "direct_kernels.h"
#include "fused_calls.h"
#include "launch.h"

namespace foothill::npu {

class Recipe {
 public:
  // Null if the call has touched anything but its arguments and its own new memory.
  static std::shared_ptr<const Recipe> from(const Recording& recorded, at::TensorList tensors,
                                            Arguments results) {
    auto recipe = std::make_shared<Recipe>();
    const bool can_repeat = recipe->read_steps(recorded, tensors) &&
                            recipe->read_checks(recorded, tensors) &&
                            recipe->read_results(recorded, tensors, results);
    return can_repeat ? recipe : nullptr;
  }

  // Returns nothing if Python must decide, as when a kernel refuses an index.
  std::optional<torch::jit::Stack> run(at::TensorList tensors, Stream& stream) const {
    for (const auto& [tensor, stamp, offset] : stamps_) {
      const at::Tensor& now = tensors[tensor];
      if (block_under(now)->stamp.read() != stamp || now.storage_offset() != offset) return {};
    }
    const c10::Device device = tensors[0].device();
    const OnDevice scope(device);
    if (result_bytes_ > free_bytes()) return std::nullopt;
    Launch launch(name_, stream);
    for (const auto& [name, tensor, use] : operands_) {
      launch.operands.push_back({name, tensors[tensor], use});
    }
    launch.check();

    c10::SmallVector<c10::Storage, 8> memory;
    if (!compute(tensors, memory)) return std::nullopt;
    torch::jit::Stack results;
    for (const Result& result : results_) {
      results.push_back(make(result, tensors, memory));
      if (!results.back().isTensor()) continue;
      charge_results(results.back().toTensor());
      launch.add_result(results.back().toTensor());
    }
    launch.finish();
    for (const auto& [name, tensor, use] : operands_) {
      if (!use.writes || tensors[tensor].is_inference()) continue;
      torch::autograd::impl::bump_version(tensors[tensor]);
    }
    return results;
  }

 private:
  // So many bytes from an argument's first element. Past the arguments, `base` counts new blocks.
  struct Place {
    int base = -1;  // for a null address
    int64_t offset = 0;
  };
  struct Step {
    std::shared_ptr<KeptKernel> kernel;
    std::array<Place, kMostOperands> places;
    size_t zeroed_bytes;
  };
  struct Checked {
    const char* name;
    int tensor;
    Use use;
  };
  // An argument whose values Python has checked. It must still be the same part of the same values.
  struct Stamped {
    int tensor;
    int64_t stamp, offset;
  };
  struct Result {
    c10::IValue value;  // a number, or a meta tensor that has a new tensor's type and strides
    int tensor = -1;    // or else one of the arguments
    int block = -1;
  };

  bool compute(at::TensorList tensors, c10::SmallVector<c10::Storage, 8>& memory) const {
    const FusedCall uncharged;
    c10::SmallVector<char*, 24> bases;
    for (const at::Tensor& tensor : tensors) bases.push_back(start_of(tensor));
    for (const size_t bytes : block_sizes_) {
      memory.emplace_back(c10::Storage::use_byte_size_t(), bytes, device_allocator, true);
      bases.push_back(static_cast<char*>(memory.back().mutable_data()));
    }
    return std::ranges::all_of(steps_, [&](const Step& step) {
      char* addresses[kMostOperands];
      std::ranges::transform(step.places, addresses, [&](Place place) {
        return place.base < 0 ? nullptr : bases[place.base] + place.offset;
      });
      if (!step.kernel) std::memset(addresses[0], 0, step.zeroed_bytes);
      return !step.kernel || step.kernel->launch(step.kernel.get(), addresses);
    });
  }

  static c10::IValue make(const Result& result, at::TensorList tensors,
                          c10::ArrayRef<c10::Storage> memory) {
    if (result.tensor >= 0) return tensors[result.tensor];
    if (!result.value.isTensor()) return result.value;
    return view_over(result.block >= 0
                         ? memory[result.block]
                         : c10::Storage(c10::Storage::use_byte_size_t(), 0, device_allocator, true),
                     result.value.toTensor());
  }

  static char* start_of(const at::Tensor& tensor) {
    return static_cast<char*>(const_cast<void*>(tensor.const_data_ptr()));
  }

  template <class Items, class Test>
  static int index_where(const Items& items, Test test) {
    const auto found = std::ranges::find_if(items, test);
    return found == items.end() ? -1 : found - items.begin();
  }

  static std::optional<Place> place_of(const char* address, const Recording& recorded,
                                       at::TensorList tensors) {
    const auto is_in = [&](const void* start, size_t bytes) {
      return reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(start) < bytes;
    };
    if (!address) return Place{};
    for (int i = 0; const at::Tensor& tensor : tensors) {
      if (tensor.numel() && is_in(tensor.storage().data(), tensor.storage().nbytes())) {
        return Place{i, address - start_of(tensor)};
      }
      ++i;
    }
    for (int i = tensors.size(); const auto& [block, bytes] : recorded.new_blocks) {
      const char* const start = static_cast<char*>(block->memory.get());
      if (is_in(start, bytes)) return Place{i, address - start};
      ++i;
    }
    return std::nullopt;
  }

  static int index_of(const at::Tensor& wanted, at::TensorList tensors) {
    return index_where(tensors, [&](const at::Tensor& tensor) { return tensor.is_same(wanted); });
  }

  // Each of these three returns whether the call can be repeated.
  bool read_steps(const Recording& recorded, at::TensorList tensors) {
    for (const auto& [block, bytes] : recorded.new_blocks) block_sizes_.push_back(bytes);
    for (const auto& [kernel, addresses, zeroed_bytes] : recorded.steps) {
      Step& step = steps_.emplace_back(Step{kernel, {}, zeroed_bytes});
      for (int i = 0; i < kMostOperands; ++i) {
        const std::optional<Place> place = place_of(addresses[i], recorded, tensors);
        if (!place) return false;
        step.places[i] = *place;
      }
    }
    // A call that launches no kernel has answered from something else, such as a format's tag.
    return std::ranges::any_of(steps_, [](const Step& step) { return step.kernel != nullptr; });
  }

  bool read_checks(const Recording& recorded, at::TensorList tensors) {
    for (const auto& [name, tensor, use] : recorded.operands) {
      const int index = index_of(tensor, tensors);
      if (index < 0) return false;
      operands_.push_back({name, index, use});
    }
    for (const auto& entry : recorded.stamps) {
      const auto holds_it = [&](const at::Tensor& x) { return block_under(x) == entry.first; };
      const int index = index_where(tensors, holds_it);
      if (index < 0) return false;
      stamps_.push_back({index, entry.second, tensors[index].storage_offset()});
    }
    name_ = recorded.name;
    return name_ != nullptr;
  }

  bool read_results(const Recording& recorded, at::TensorList tensors, Arguments results) {
    for (const c10::IValue& value : results) {
      if (value.isInt()) {
        results_.push_back({value});
        continue;
      }
      if (!is_npu_tensor(value)) return false;
      const at::Tensor& tensor = value.toTensor();
      if (const int index = index_of(tensor, tensors); index >= 0) {
        results_.push_back({{}, index});
        continue;
      }
      const int block = index_where(recorded.new_blocks, [&](const auto& entry) {
        return entry.first.get() == block_under(tensor);
      });
      if (tensor.storage_offset() || (block < 0 && tensor.numel())) return false;
      const at::Tensor like =
          at::detail::empty_strided_meta(tensor.sizes(), tensor.strides(), tensor.scalar_type());
      results_.push_back({like, -1, block});
      result_bytes_ += tensor.nbytes();
    }
    return true;
  }

  const char* name_ = nullptr;
  std::vector<Checked> operands_;
  std::vector<Stamped> stamps_;
  std::vector<size_t> block_sizes_;
  std::vector<Step> steps_;
  std::vector<Result> results_;
  size_t result_bytes_ = 0;
};

}  // namespace foothill::npu

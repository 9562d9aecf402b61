// The checks, for kernels that are written in Python: the torch_npu calls, and the collectives.
// Each function takes the launch as launches.py describes it.
#pragma once

#include "deferring.h"

namespace foothill::npu {

using Names = std::vector<std::string>;

// A `stream` of -1 is the device's current one.
inline Launch launch_of(const std::string& name, c10::Device device, int64_t stream,
                        const Names& names, at::TensorList tensors, c10::IntArrayRef uses) {
  TORCH_CHECK(names.size() == tensors.size() && uses.size() == tensors.size(),
              "each tensor needs a name and a use");
  const c10::DeviceIndex index = checked_index(device);
  Launch launch(interned(name), stream < 0 ? current_stream(index) : stream_of(index, stream));
  for (size_t position = 0; position < tensors.size(); ++position) {
    launch.operands.push_back(
        {interned(names[position]), tensors[position], Use::from_bits(uses[position])});
  }
  return launch;
}

// Returns false if the launch must be kept for later.
inline bool admit(std::string name, c10::Device device, int64_t stream, Names names,
                  at::TensorList tensors, c10::IntArrayRef uses) {
  const Launch launch = launch_of(name, device, stream, names, tensors, uses);
  if (defers(*launch.actor.stream)) return false;
  launch.check();
  return true;
}

inline void finish(std::string name, c10::Device device, int64_t stream, Names names,
                   at::TensorList tensors, c10::IntArrayRef uses, at::TensorList results) {
  charge_results(results);
  Launch launch = launch_of(name, device, stream, names, tensors, uses);
  if (recording) {
    recording->name = launch.actor.name;
    recording->operands.assign(launch.operands.begin(), launch.operands.end());
  }
  for (const at::Tensor& result : results) launch.add_result(result);
  launch.finish();
}

// Python's `run_later` will be given `token` and the tensors, and its results copied to `results`.
inline void defer_python(std::string name, c10::Device device, int64_t stream, Names names,
                         at::TensorList tensors, c10::IntArrayRef uses, at::TensorList results,
                         const at::Tensor& token) {
  const Launch launch = launch_of(name, device, stream, names, tensors, uses);
  const bool is_collective = stream >= 0;
  defer(std::make_shared<RecordedCall>(private_operator("run_later"),
                                       torch::jit::Stack{token, tensors}, launch, results,
                                       /*checks_itself=*/is_collective));
}

}  // namespace foothill::npu

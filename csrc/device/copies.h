// Tensor.copy_ between the host and a device, or between two devices.
#pragma once

#include "deferring.h"
#include "host_watch.h"

namespace foothill::npu {

// Only a plain copy of pinned memory is sure to return at once.
inline Wait wait_for_copy(const at::Tensor& host, const at::Tensor& other, bool is_non_blocking) {
  if (!host.numel()) return Wait::kPerhaps;
  if (!is_non_blocking || !is_pinned(host)) return Wait::kYes;
  return host.dtype() == other.dtype() && host.is_contiguous() ? Wait::kNo : Wait::kPerhaps;
}

// A replay uses pinned memory where it is, and so sees what the host has written there since.
inline void defer_copy(const CpuKernel& kernel, const c10::OperatorHandle& op,
                       torch::jit::Stack* stack, const Launch& launch) {
  const torch::jit::Stack arguments = torch::jit::pop(*stack, kernel.traits.roles.size());
  const Scoped scope(is_device_copying, true);
  const at::Tensor &to = arguments[0].toTensor(), &from = arguments[1].toTensor();
  from.expand(to.sizes());  // it refuses shapes that do not fit
  torch::jit::Stack kept = arguments;
  for (c10::IValue& value : kept) {
    // The program may rebind the tensor itself, as in `parameter.data = ...`.
    if (value.isTensor() && value.toTensor().is_cpu()) {
      value = view_over(value.toTensor().storage(), value.toTensor());
    }
  }
  if (from.is_cpu() && !is_pinned(from)) kept[1] = from.clone();
  defer(std::make_shared<RecordedCall>(op, kept, launch, at::TensorList(), /*checks_itself=*/true));
  stack->push_back(to);
}

inline void copy_with_host(const CpuKernel& kernel, const c10::OperatorHandle& op,
                           torch::jit::Stack* stack, const Launch& launch) {
  const Arguments arguments = torch::jit::last(*stack, kernel.traits.roles.size());
  const bool is_download = arguments[0].toTensor().is_cpu();
  const at::Tensor host = arguments[is_download ? 0 : 1].toTensor();
  const at::Tensor& on_device = launch.operands[0].tensor;
  const Wait wait = wait_for_copy(host, on_device, arguments[2].toBool());
  const char* const what = is_download ? "a copy to the host" : "a copy from the host";
  Stream& stream = *launch.actor.stream;

  if (wait == Wait::kYes && (!is_download || defers(stream))) host_waits_for(stream, what);
  // If a capture lets a blocking download through, the host gets the values now, and only now.
  if (defers(stream) && !(wait == Wait::kYes && is_download)) {
    return defer_copy(kernel, op, stack, launch);
  }
  if (defers(stream)) return kernel.run(op, stack, on_device.device());

  launch.check();
  if (is_pinned(host)) pinned_copies->check(host, launch.actor, is_download);
  {
    const Scoped scope(is_device_copying, true);
    kernel.run(op, stack, on_device.device());
  }
  launch.finish();
  if (wait == Wait::kNo) {
    HostWatch::install();
    pinned_copies->add(host, launch.actor, is_download);
  }
  host_waits_for(stream, what, wait);
  if (is_download) note_host_read(on_device, launch.actor.site);
}

inline void copy_between_devices(const CpuKernel& kernel, const c10::OperatorHandle& op,
                                 torch::jit::Stack* stack, const Launch& launch) {
  if (launch.operands.size() == 1) return copy_with_host(kernel, op, stack, launch);
  // The two devices' current streams wait for each other.
  Stream& stream = *launch.actor.stream;
  Stream& source = current_stream(launch.operands[1].tensor.device().index());
  stream_waits_for(stream, source);
  if (defers(stream)) {
    defer_operator(kernel, op, stack, launch);
  } else {
    launch.check();
    kernel.run(op, stack, stream.id.device());
    launch.finish();
  }
  stream_waits_for(source, stream);
}

}  // namespace foothill::npu

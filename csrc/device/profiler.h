// Lets PyTorch's own profiler time the device. Its work is done at once, so the host's clock
// serves.
#pragma once

#include <c10/util/ApproximateClock.h>
#include <torch/csrc/profiler/stubs/base.h>

#include "waits.h"

namespace foothill::npu {

class Profiler final : public torch::profiler::impl::ProfilerStubs {
  using Event = torch::profiler::impl::ProfilerVoidEventStub;

 public:
  bool enabled() const override { return true; }

  void record(c10::DeviceIndex* device, Event* event, int64_t* host_ns) const override {
    const int64_t now = c10::getTime();
    *event = std::make_shared<int64_t>(now);
    if (device) *device = current_device;
    if (host_ns) *host_ns = now;
  }
  // In microseconds.
  float elapsed(const Event* start, const Event* end) const override {
    return (nanoseconds(*end) - nanoseconds(*start)) / 1e3f;
  }
  void onEachDevice(std::function<void(int)> work) const override {
    for (int index = 0; index < device_count; ++index) work(index);
  }
  void synchronize() const override {
    host_waits_for_device(current_device, "the profiler", Wait::kPerhaps);
  }

  // These would mark the timeline of a vendor's own tool.
  void mark(const char*) const override {}
  void rangePush(const char*) const override {}
  void rangePop() const override {}

 private:
  static int64_t nanoseconds(const Event& event) { return *static_cast<int64_t*>(event.get()); }
};

}  // namespace foothill::npu

// PyTorch's interface to devices, streams and events. waits.h says what each wait means.
#pragma once

#include <c10/core/impl/DeviceGuardImplInterface.h>

#include "waits.h"

namespace foothill::npu {

inline void empty_cache() {
  block_cache->empty();
  host_waits_for_device(current_device, "empty_cache", Wait::kPerhaps);
}

class Guard final : public c10::impl::DeviceGuardImplInterface {
 public:
  c10::DeviceType type() const override { return kNpu; }
  c10::DeviceIndex deviceCount() const noexcept override { return device_count; }

  c10::Device getDevice() const override { return {kNpu, current_device}; }
  void setDevice(c10::Device device) const override { current_device = checked_index(device); }
  void uncheckedSetDevice(c10::Device device) const noexcept override {
    if (device.has_index() && device.index() < device_count) current_device = device.index();
  }
  c10::Device exchangeDevice(c10::Device device) const override {
    return {kNpu, std::exchange(current_device, checked_index(device))};
  }
  void synchronizeDevice(c10::DeviceIndex index) const override {
    start();
    host_waits_for_device(checked_index(index), "synchronize");
    unfinished->synchronize();
  }

  c10::Stream getStream(c10::Device device) const override {
    return stream(device, current_streams[checked_index(device)]);
  }
  c10::Stream getDefaultStream(c10::Device device) const override { return stream(device, 0); }
  c10::Stream getNewStream(c10::Device device, int /*priority*/) const override {
    return draw_stream(checked_index(device), Pool::kProgram).id;
  }
  // A future runs each of its callbacks on one of these.
  c10::Stream getStreamFromGlobalPool(c10::Device device, bool /*urgent*/) const override {
    return draw_stream(checked_index(device), Pool::kCallbacks).id;
  }
  c10::Stream exchangeStream(c10::Stream next) const override {
    auto& current = current_streams[checked_index(next.device())];
    return stream(next.device(), std::exchange(current, next.id()));
  }
  bool queryStream(const c10::Stream& id) const override {
    if (backlog->is_stalled(stream_of(id))) return false;
    host_waits_for(stream_of(id), "Stream.query");
    return true;
  }
  void synchronizeStream(const c10::Stream& id) const override {
    host_waits_for(stream_of(id), "Stream.synchronize");
  }
  // An override in recent versions of PyTorch.
  bool isStreamCapturing(const c10::Stream& id) const { return stream_of(id).capture; }
  void recordDataPtrOnStream(const c10::DataPtr& memory, const c10::Stream& id) const override {
    record_stream(memory, id);
  }

  // An event is its latest moment, or null if it has never been recorded.
  void record(void** event, const c10::Stream& id, c10::DeviceIndex,
              c10::EventFlag) const override {
    MomentPtr moment = npu::record(stream_of(id));
    const std::lock_guard lock(*order_mutex);
    if (!*event) *event = new MomentPtr;
    *static_cast<MomentPtr*>(*event) = std::move(moment);
  }
  void destroyEvent(void* event, c10::DeviceIndex) const noexcept override {
    delete static_cast<MomentPtr*>(event);
  }
  void block(void* event, const c10::Stream& id) const override {
    if (event) stream_waits_for(stream_of(id), moment_of(event));
  }
  bool queryEvent(void* event) const override {
    return !event || host_waits_for(moment_of(event), "Event.query", Wait::kPerhaps);
  }
  void synchronizeEvent(void* event) const override {
    if (event) host_waits_for(moment_of(event), "Event.synchronize");
  }
  double elapsedTime(void* start, void* end, c10::DeviceIndex) const override {
    TORCH_CHECK(start && end, "both events must be recorded before their time is read");
    for (void* event : {start, end}) host_waits_for(moment_of(event), "Event.elapsed_time");
    const auto time = moment_of(end)->time - moment_of(start)->time;
    return std::chrono::duration<double, std::milli>(time).count();
  }

 private:
  static c10::Stream stream(c10::Device device, c10::StreamId id) {
    return c10::Stream(c10::Stream::UNSAFE, {kNpu, checked_index(device)}, id);
  }
  static MomentPtr moment_of(void* event) {
    const std::lock_guard lock(*order_mutex);
    return *static_cast<MomentPtr*>(event);
  }
};

}  // namespace foothill::npu

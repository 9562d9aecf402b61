// The current device and stream, and events. Every kernel finishes before it returns, so a stream
// is only a number, and an event only holds the time at which it was recorded.
#pragma once

#include <c10/core/impl/DeviceGuardImplInterface.h>

#include <array>
#include <atomic>
#include <chrono>

#include "unfinished.h"

namespace foothill::npu {

constexpr auto kNpu = c10::DeviceType::PrivateUse1;
constexpr int kMaxDevices = 64;  // MOST_DEVICES in options.py

inline std::atomic<c10::DeviceIndex> device_count{0};
inline thread_local c10::DeviceIndex current_device = 0;
inline thread_local std::array<c10::StreamId, kMaxDevices> current_streams{};
// Non-zero while a torch_npu call runs the PyTorch operators that stand in for its one kernel.
inline thread_local int inside_fused_call = 0;

// An index of -1 means the current device.
inline c10::DeviceIndex checked_index(c10::DeviceIndex index) {
  if (index == -1) index = current_device;
  TORCH_CHECK(index >= 0 && index < device_count, "npu:", +index,
              " does not exist; the device count is ", +device_count.load(),
              " (see `foothill npu --devices` and ASCEND_RT_VISIBLE_DEVICES)");
  return index;
}

inline c10::DeviceIndex checked_index(c10::Device device) {
  TORCH_CHECK(device.type() == kNpu, "expected an npu device, but got ", device);
  return checked_index(device.index());
}

// Makes a device current until the end of the scope.
class OnDevice {
 public:
  explicit OnDevice(c10::Device device)
      : previous_(std::exchange(current_device, checked_index(device))) {}
  OnDevice(const OnDevice&) = delete;
  ~OnDevice() { current_device = previous_; }

 private:
  c10::DeviceIndex previous_;
};

class Guard final : public c10::impl::DeviceGuardImplInterface {
  using Clock = std::chrono::steady_clock;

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
    checked_index(index);
    unfinished->synchronize();
  }

  c10::Stream getStream(c10::Device device) const override {
    return stream(device, current_streams[checked_index(device)]);
  }
  c10::Stream getDefaultStream(c10::Device device) const override { return stream(device, 0); }
  c10::Stream getNewStream(c10::Device device, int /*priority*/) const override {
    static std::atomic<c10::StreamId> last{0};
    return stream(device, ++last);
  }
  c10::Stream getStreamFromGlobalPool(c10::Device device, bool /*urgent*/) const override {
    return getNewStream(device, 0);
  }
  c10::Stream exchangeStream(c10::Stream next) const override {
    auto& current = current_streams[checked_index(next.device())];
    return stream(next.device(), std::exchange(current, next.id()));
  }
  bool queryStream(const c10::Stream&) const override { return true; }
  void synchronizeStream(const c10::Stream&) const override {}

  void record(void** event, const c10::Stream&, c10::DeviceIndex, c10::EventFlag) const override {
    if (!*event) *event = new Clock::time_point;
    time_of(*event) = Clock::now();
  }
  void destroyEvent(void* event, c10::DeviceIndex) const noexcept override {
    delete static_cast<Clock::time_point*>(event);
  }
  void block(void*, const c10::Stream&) const override {}
  bool queryEvent(void*) const override { return true; }
  void synchronizeEvent(void*) const override {}
  double elapsedTime(void* start, void* end, c10::DeviceIndex) const override {
    TORCH_CHECK(start && end, "both events must be recorded before their time is read");
    return std::chrono::duration<double, std::milli>(time_of(end) - time_of(start)).count();
  }

 private:
  static c10::Stream stream(c10::Device device, c10::StreamId id) {
    return c10::Stream(c10::Stream::UNSAFE, {kNpu, checked_index(device)}, id);
  }
  static Clock::time_point& time_of(void* event) { return *static_cast<Clock::time_point*>(event); }
};

}  // namespace foothill::npu

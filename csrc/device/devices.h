// Which devices there are, and which one is current in this thread.
#pragma once

#include <c10/core/Device.h>

#include <atomic>
#include <utility>

namespace foothill::npu {

constexpr auto kNpu = c10::DeviceType::PrivateUse1;
constexpr int kMaxDevices = 64;  // MOST_DEVICES in options.py

inline std::atomic<c10::DeviceIndex> device_count{0};
inline thread_local c10::DeviceIndex current_device = 0;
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

// Gives a variable a value until the end of the scope.
template <class T>
class Scoped {
 public:
  Scoped(T& variable, std::type_identity_t<T> value)
      : variable_(variable), previous_(std::exchange(variable, value)) {}
  Scoped(const Scoped&) = delete;
  ~Scoped() { variable_ = previous_; }

 private:
  T& variable_;
  T previous_;
};

// Makes a device current until the end of the scope.
struct OnDevice : Scoped<c10::DeviceIndex> {
  explicit OnDevice(c10::Device device) : Scoped(current_device, checked_index(device)) {}
};

}  // namespace foothill::npu

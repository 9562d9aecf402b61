// The device's random numbers. As on an accelerator, a generator's whole state is a seed and an
// offset, which is what DTensor expects. Each call draws from a CPU generator made from the two.
#pragma once

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/EmptyTensor.h>
#include <ATen/core/Generator.h>

#include <cstring>

#include "waits.h"

namespace foothill::npu {

class Generator final : public c10::GeneratorImpl {
 public:
  explicit Generator(c10::DeviceIndex index)
      : GeneratorImpl({kNpu, index}, c10::DispatchKeySet(c10::DispatchKey::PrivateUse1)) {}

  static c10::DeviceType device_type() { return kNpu; }

  uint64_t current_seed() const override { return state_.seed; }
  void set_current_seed(uint64_t seed) override { state_ = {seed, 0}; }
  uint64_t get_offset() const override {
    refuse_in_capture("get_offset");
    return state_.offset;
  }
  void set_offset(uint64_t offset) override {
    refuse_in_capture("set_offset");
    state_.offset = offset;
  }
  uint64_t seed() override {
    refuse_in_capture("seed");
    set_current_seed(c10::detail::getNonDeterministicRandom());
    return state_.seed;
  }

  c10::intrusive_ptr<c10::TensorImpl> get_state() const override {
    at::TensorBase bytes = at::detail::empty_cpu({sizeof state_}, at::kByte);
    std::memcpy(bytes.mutable_data_ptr(), &state_, sizeof state_);
    return bytes.getIntrusivePtr();
  }
  void set_state(const c10::TensorImpl& bytes) override {
    at::detail::check_rng_state(bytes);
    TORCH_CHECK(bytes.numel() == sizeof state_ && bytes.data(), "an npu generator's state has ",
                sizeof state_, " bytes, but this one has ", bytes.numel());
    std::memcpy(&state_, bytes.data(), sizeof state_);
  }

  // The CPU generator for one call.
  at::Generator next() {
    uint64_t counter;
    {
      const std::lock_guard lock(mutex_);
      counter = mix(mix(state_.seed) + state_.offset);
      state_.offset += 4;  // DTensor keeps offsets at multiples of 4
    }
    // Seeding the engine would keep only 32 bits, and a long run would repeat a dropout mask.
    at::mt19937 engine;
    at::mt19937_data_pod data = engine.data();
    for (uint32_t& word : data.state_) word = mix(counter++);
    engine.set_data(data);
    auto host = at::make_generator<at::CPUGeneratorImpl>();
    host.get<at::CPUGeneratorImpl>()->set_engine(engine);
    return host;
  }

 private:
  static void refuse_in_capture(const char* method) {
    if (const Graph* graph = current_stream().capture; graph && !is_running_step) {
      Fault{"generator in a capture",
            {"First: the capture begins at " + graph->began_at.text(),
             c10::str("Then: a generator's ", method, " is called at ", here().text())}}
          .report();
    }
  }

  // SplitMix64's hash.
  static uint64_t mix(uint64_t x) {
    x += 0x9e3779b97f4a7c15;
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
    x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
    return x ^ (x >> 31);
  }

  Generator* clone_impl() const override {
    auto* copy = new Generator(device_.index());
    copy->state_ = state_;
    return copy;
  }

  struct {
    uint64_t seed = c10::default_rng_seed_val, offset = 0;
  } state_;
};

inline const at::Generator& default_generator(int64_t index) {
  static const auto* const generators = [] {
    auto* all = new std::array<at::Generator, kMaxDevices>;
    for (int index = 0; index < kMaxDevices; ++index)
      (*all)[index] = at::make_generator<Generator>(index);
    return all;
  }();
  return generators->at(index);
}

}  // namespace foothill::npu

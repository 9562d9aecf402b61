// A device starts at its first use. A child that is forked after that cannot use it.
#pragma once

#include "faults.h"

namespace foothill::npu {

// In the order of `State` in torch_npu/npu/devices.py.
enum class State { kNotStarted, kStarted, kForked };

inline std::atomic<State> state{State::kNotStarted};
inline Site started_at;

// Every use of the device calls this first.
inline void start() {
  if (state == State::kStarted) return;
  if (state == State::kForked) {
    Fault{"fork",
          {"First: the parent started the device at " + started_at.text(),
           "Then: its forked child uses the device at " + here().text()}}
        .report();
  } else {
    started_at = here();
  }
  state = State::kStarted;
}

inline void note_fork() {
  if (state == State::kStarted) state = State::kForked;
}

}  // namespace foothill::npu

// Streams, and the clocks that say which work is ordered before which.
//
// A kernel runs as soon as it is launched, so nothing here affects a value. Each launch takes the
// next tick of its stream. A clock has a tick for each stream, and covers all work up to those.
// acl/runtime/queues.py is the same model for C programs, and tests/helpers/ordering.py tests both.
#pragma once

#include <c10/core/Stream.h>

#include <array>
#include <chrono>
#include <memory>
#include <mutex>
#include <vector>

#include "sites.h"

namespace foothill::npu {

class Graph;
class GraphMemory;
struct Stream;
struct Task;

// Protects every clock, and every record of what has touched memory. Nothing that can free a
// tensor or take the GIL may be done while it is held.
inline auto* const order_mutex = new std::mutex;

// One launch.
struct Stamp {
  size_t stream = 0;  // its `index`
  uint64_t tick = 0;
};

class Clock {
 public:
  uint64_t tick_of(size_t stream) const { return stream < ticks_.size() ? ticks_[stream] : 0; }
  bool covers(Stamp stamp) const { return tick_of(stamp.stream) >= stamp.tick; }

  void add(Stamp stamp) {
    if (ticks_.size() <= stamp.stream) ticks_.resize(stamp.stream + 1);
    ticks_[stamp.stream] = std::max(ticks_[stamp.stream], stamp.tick);
  }
  void merge(const Clock& other) {
    for (size_t stream = other.ticks_.size(); stream--;) add({stream, other.ticks_[stream]});
  }
  // Adds one launch on a stream.
  Stamp advance(size_t stream) {
    const Stamp next{stream, tick_of(stream) + 1};
    add(next);
    return next;
  }

 private:
  std::vector<uint64_t> ticks_;
};

// What the host has waited for. That comes before all that it launches afterwards, on any stream.
inline auto* const host_clock = new Clock;

// Streams are drawn in turn from a pool, so that clocks stay short. A device's pool has 32. A
// larger one finds more races, and with a multiple of 32, two streams that are one here are there.
enum class Pool { kProgram, kCallbacks, kCommunication, kGraphs, kCount };
constexpr c10::StreamId kPoolSize = 256;
constexpr c10::StreamId kStreamIds = 1 + kPoolSize * static_cast<int>(Pool::kCount);

struct Stream {
  const size_t index;  // in a clock
  const c10::Stream id;

  Clock clock = {};  // covers what its next launch will follow
  // What the default stream had been given when this one was made. Servers fill their buffers and
  // then make a stream to serve on, so waiting for this stream counts as waiting for that work.
  Clock made_after = {};
  std::string group = {};  // the hccl group that it serves, if any

  // While any of these is set, its launches are kept for later. See backlog.h and graphs.h.
  std::atomic<int64_t> backlog{0};
  std::atomic<Graph*> capture{nullptr};
  std::atomic<Task*> task{nullptr};
  std::atomic<GraphMemory*> graph_memory{nullptr};

  Pool pool() const { return static_cast<Pool>(std::max<int64_t>(id.id() - 1, 0) / kPoolSize); }
  bool follows(Stamp stamp) const { return clock.covers(stamp) || host_clock->covers(stamp); }

  std::string name() const {
    if (id.id() == 0) return c10::str("the default stream of ", id.device());
    if (pool() == Pool::kCallbacks) return "the stream of a future's callback";
    if (pool() == Pool::kCommunication) return c10::str("the stream of hccl group '", group, "'");
    if (pool() == Pool::kGraphs) return "a branch of a graph";
    return c10::str("stream ", id.id(), " of ", id.device());
  }
};

// Streams are made at their first use, and never freed.
inline std::array<std::array<std::atomic<Stream*>, kStreamIds>, kMaxDevices> streams_by_id;
inline auto* const all_streams = new std::vector<Stream*>;
inline std::atomic<size_t> stream_count{0};  // its size, which needs no mutex
inline thread_local std::array<c10::StreamId, kMaxDevices> current_streams{};

inline Stream& stream_of(c10::DeviceIndex device, c10::StreamId id) {
  TORCH_CHECK(id >= 0 && id < kStreamIds, "npu:", +device, " has no stream ", id);
  std::atomic<Stream*>& slot = streams_by_id[device][id];
  if (!slot) {
    const std::lock_guard lock(*order_mutex);
    if (!slot) {
      const c10::Stream handle(c10::Stream::UNSAFE, {kNpu, device}, id);
      slot = all_streams->emplace_back(new Stream{stream_count++, handle});
    }
  }
  return *slot;
}

inline Stream& stream_of(c10::Stream id) { return stream_of(checked_index(id.device()), id.id()); }

inline Stream& current_stream(c10::DeviceIndex device = current_device) {
  return stream_of(device, current_streams[device]);
}

inline Stream& draw_stream(c10::DeviceIndex device, Pool pool) {
  static std::array<std::atomic<uint64_t>, static_cast<int>(Pool::kCount)> drawn[kMaxDevices];
  const int kind = static_cast<int>(pool);
  Stream& stream = stream_of(device, 1 + kind * kPoolSize + drawn[device][kind]++ % kPoolSize);
  if (pool == Pool::kProgram) {
    program_has_made_a_stream = true;
    const Stream& first = stream_of(device, 0);
    const std::lock_guard lock(*order_mutex);
    stream.made_after = first.clock;
  }
  return stream;
}

// Makes a stream and its device current until the end of the scope.
class OnStream {
 public:
  explicit OnStream(const Stream& stream)
      : device_(stream.id.device()), stream_(current_streams[current_device], stream.id.id()) {}

 private:
  OnDevice device_;
  Scoped<c10::StreamId> stream_;
};

// A point in a stream, which others can wait for. Each record of an event makes a new one. An
// ExternalEvent is one for good, and may be waited for before it is recorded.
struct Moment {
  c10::DeviceIndex device = 0;
  bool is_external = false;
  bool is_reached = false;
  Clock clock = {}, made_after = {};  // its stream's, once it is reached
  std::chrono::steady_clock::time_point time = {};

  // For one that was recorded in a capture:
  bool is_captured = false;
  Graph* capture = nullptr;               // until that ends
  std::shared_ptr<Moment> replayed = {};  // what stood for it in the latest replay
};
using MomentPtr = std::shared_ptr<Moment>;

inline MomentPtr new_moment(const Stream& stream) {
  return std::make_shared<Moment>(Moment{stream.id.device_index()});
}

}  // namespace foothill::npu

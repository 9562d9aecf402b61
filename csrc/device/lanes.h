// The streams on which hccl works. A group has one for its collectives, and one for its transfers
// of each direction, peer and tag.
#pragma once

#include "waits.h"

namespace foothill::npu {

class Lanes {
 public:
  // Makes a lane's stream wait for the current one, and returns it.
  Stream& enter(const std::string& group, const std::string& lane, c10::DeviceIndex device) {
    Stream& stream = find(group, lane, device);
    stream_waits_for(stream, current_stream(device));
    const std::lock_guard lock(*order_mutex);
    lanes_[&stream].last_work = unfinished->last_number() + 1;
    return stream;
  }

  // The streams on which a group has started work since the work numbered `after`.
  std::vector<Stream*> used_since(const std::string& group, int64_t after) {
    std::vector<Stream*> found;
    const std::lock_guard lock(*order_mutex);
    for (const auto& [stream, lane] : lanes_) {
      if (stream->group == group && lane.last_work > after) found.push_back(stream);
    }
    return found;
  }

 private:
  struct Lane {
    std::string name;
    int64_t last_work = 0;
  };

  Stream& find(const std::string& group, const std::string& name, c10::DeviceIndex device) {
    std::unique_lock lock(*order_mutex);
    for (const auto& [stream, lane] : lanes_) {
      if (stream->group == group && lane.name == name && stream->id.device_index() == device) {
        return *stream;
      }
    }
    lock.unlock();
    Stream& stream = draw_stream(device, Pool::kCommunication);
    lock.lock();
    stream.group = group;
    lanes_[&stream] = {name};
    return stream;
  }

  std::map<Stream*, Lane> lanes_;
};
inline auto* const lanes = new Lanes;

inline int64_t enter_lane(std::string group, std::string lane, c10::Device device) {
  return lanes->enter(group, lane, checked_index(device)).id.id();
}

}  // namespace foothill::npu

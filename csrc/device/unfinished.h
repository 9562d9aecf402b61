// Collectives are the only work that outlasts its call. On a device, a group's collectives run in
// order on one stream, and programs rely on that. gloo keeps no order, so callers wait here.
#pragma once

#include <ATen/core/ivalue.h>

#include <map>
#include <mutex>

namespace foothill::npu {

using Future = c10::ivalue::Future;

struct Collective {
  std::string group;
  std::vector<const void*> storages;  // the addresses of those that it reads or writes
  c10::intrusive_ptr<Future> future;
};

class Unfinished {
 public:
  // Keeps it until its future completes, and returns its number. Later ones get higher numbers.
  int64_t add(const Collective& collective) {
    std::unique_lock lock(mutex_);
    const int64_t number = ++last_;
    collectives_.emplace(number, collective);
    lock.unlock();
    collective.future->addCallback([this, number](Future&) {
      const std::lock_guard lock(mutex_);
      collectives_.erase(number);
    });
    return number;
  }

  // Waits for each one for which `matters(number, collective)` holds. Its errors are left to its
  // own caller.
  void wait(c10::function_ref<bool(int64_t, const Collective&)> matters) {
    std::vector<c10::intrusive_ptr<Future>> futures;
    std::unique_lock lock(mutex_);
    for (const auto& [number, collective] : collectives_) {
      if (matters(number, collective)) futures.push_back(collective.future);
    }
    lock.unlock();
    for (const auto& future : futures) future->wait();
  }

 private:
  std::mutex mutex_;
  int64_t last_ = 0;
  std::map<int64_t, Collective> collectives_;
};

// Never freed, since gloo's threads can outlive static destructors.
inline auto* const unfinished = new Unfinished;

}  // namespace foothill::npu

// Communication is the only work that outlasts its call. On a device it runs in order on a stream,
// and programs rely on that. gloo keeps no order, so callers wait here.
#pragma once

#include <ATen/core/ivalue.h>

#include <atomic>
#include <chrono>
#include <future>
#include <map>
#include <mutex>

#include "ordering.h"

namespace foothill::npu {

using Future = c10::ivalue::Future;

// In the order of `Kind` in hccl.py.
enum class Kind { kCollective, kBarrier, kSend, kReceive };

struct ByteRange {
  const char *begin, *end;

  bool overlaps(const ByteRange& other) const { return begin < other.end && other.begin < end; }
};

// One send, receive or collective.
struct Communication {
  Kind kind;
  std::string group;
  std::string lane;               // within its group, work in one lane finishes in order
  std::vector<ByteRange> memory;  // what it reads or writes
  c10::intrusive_ptr<Future> future;
  std::chrono::milliseconds timeout;  // for each wait
  Stamp stamp = {};                   // its place in its lane's stream
  int64_t number = 0;                 // later ones have higher numbers
  bool was_seen_to_end = false;       // whether is_completed() has said so

  bool ends_within(std::chrono::milliseconds time) const {
    if (future->completed()) return true;
    auto ended = std::make_shared<std::promise<void>>();
    const std::future<void> signal = ended->get_future();
    future->addCallback([ended](Future&) { ended->set_value(); });
    return signal.wait_for(time) == std::future_status::ready;
  }
};

using Filter = c10::function_ref<bool(const Communication&)>;

class Unfinished {
 public:
  // Numbers it, and keeps it until it has succeeded, or until its failure has been raised.
  void add(Communication& communication) {
    std::unique_lock lock(mutex_);
    const int64_t number = communication.number = ++last_;
    entries_.emplace(number, communication);
    lock.unlock();
    communication.future->addCallback([this, number](Future& done) {
      if (!done.hasError()) forget(number);
    });
  }

  void forget(int64_t number) {
    std::unique_lock lock(mutex_);
    // Freeing its tensors may need the GIL, so that must happen outside the lock.
    const auto entry = entries_.extract(number);
    lock.unlock();
  }

  std::vector<Communication> select(Filter is_wanted) {
    std::vector<Communication> found;
    const std::lock_guard lock(mutex_);
    for (const auto& [number, communication] : entries_) {
      if (is_wanted(communication)) found.push_back(communication);
    }
    return found;
  }

  void note_seen_to_end(int64_t number) {
    const std::lock_guard lock(mutex_);
    if (const auto entry = entries_.find(number); entry != entries_.end()) {
      entry->second.was_seen_to_end = true;
    }
  }

  // Waits for each that the filter selects, and then raises the first of their failures.
  void wait(Filter is_wanted, std::optional<std::chrono::milliseconds> timeout = std::nullopt) {
    std::exception_ptr failure;
    for (const Communication& communication : select(is_wanted)) {
      const auto time = timeout.value_or(communication.timeout);
      TORCH_CHECK_WITH(DistBackendError, communication.ends_within(time), "hccl timed out after ",
                       time.count(), " ms, waiting for a peer");
      if (!failure) failure = communication.future->exception_ptr();
      forget(communication.number);
    }
    if (failure) std::rethrow_exception(failure);
  }

  void forget_all(Filter is_wanted) {
    for (const Communication& communication : select(is_wanted)) forget(communication.number);
  }

  void synchronize() {
    wait([](const Communication&) { return true; });
  }

  int64_t last_number() const { return last_; }

 private:
  std::mutex mutex_;
  std::atomic<int64_t> last_{0};
  std::map<int64_t, Communication> entries_;
};

// Never freed, since gloo's threads can outlive static destructors. A forked child gets a new one.
inline auto* unfinished = new Unfinished;

}  // namespace foothill::npu

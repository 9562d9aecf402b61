// Communication is the only work that outlasts its call. On a device it runs in order on a stream,
// and programs rely on that. gloo keeps no order, so callers wait here.
#pragma once

#include <ATen/core/ivalue.h>

#include <atomic>
#include <map>
#include <mutex>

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
  int64_t peer;                   // of a send or a receive; otherwise -1
  std::vector<ByteRange> memory;  // what it reads or writes
  c10::intrusive_ptr<Future> future;
  int64_t number = 0;  // later ones have higher numbers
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

  // Waits for each that the filter selects, and then raises the first of their failures.
  void wait(Filter is_wanted) {
    std::exception_ptr failure;
    for (const Communication& communication : select(is_wanted)) {
      communication.future->wait();
      if (!failure) failure = communication.future->exception_ptr();
      forget(communication.number);
    }
    if (failure) std::rethrow_exception(failure);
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

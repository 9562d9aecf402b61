// A stream's work, in order. acl/runtime/queues.py explains tickets and clocks.
//
// A kernel runs on whichever thread finds it at the head of an idle queue. That is mostly the one
// that launched it, which saves waking another. Python's work runs on the stream's own thread.
#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <memory>
#include <optional>
#include <unordered_map>

#include "../cpu/threads.h"
#include "../python/kernel.h"
#include "shared_state.h"

namespace foothill::acl {

struct Work {
  std::optional<Kernel> kernel;
  Addresses addresses;
  Held in_python;  // the same work, as a name and a function that holds its memory

  // False if Python must do it, or say why it cannot be done. Nothing has been written then.
  bool run_kernel() const {
    try {
      if (kernel) kernel->execute(addresses);
      return kernel.has_value();
    } catch (const std::exception&) {
      return false;
    }
  }
};

struct Plan;

// Every method needs the lock.
class Queue {
 public:
  struct Launch {
    std::shared_ptr<Plan> plan;
    int64_t ticket;
  };

  explicit Queue(uint64_t handle) : handle(handle) {}

  const uint64_t handle;
  int64_t issued = 0, finished = 0;
  int64_t synchronised = 0;  // the last ticket that the host has waited for
  bool has_thread = false, is_capturing = false, has_failures = false;
  // By handle, the last ticket of each other stream that the next work here will follow.
  std::unordered_map<uint64_t, int64_t> followed;
  // Each plan's latest launch, until that is synchronised or Python's race detector has taken it.
  std::unordered_map<const Plan*, Launch> launches;

  bool is_inherited() const { return generation_ != generation; }
  bool takes_launches() const { return has_thread && !is_capturing && !is_inherited(); }

  // Whether the next work on `next`, or on the default stream, must come after this ticket.
  bool precedes(int64_t ticket, const Queue* next) const {
    if (next == this || ticket <= synchronised) return true;
    if (!next) return false;
    const auto found = next->followed.find(handle);
    return found != next->followed.end() && ticket <= found->second;
  }

  void synchronise(int64_t ticket) {
    synchronised = std::max(synchronised, ticket);
    for (auto launch = launches.begin(); launch != launches.end();) {
      launch = launch->second.ticket <= ticket ? launches.erase(launch) : std::next(launch);
    }
  }

  // Returns the work's ticket. `run_kernels` or `wake_thread` must follow.
  int64_t add(std::shared_ptr<const Work> work) {
    const bool needs_python = !work->kernel;
    waiting_.push_back({std::move(work), needs_python});
    return ++issued;
  }

  // The thread ends after the work that is queued.
  void end_thread() {
    waiting_.push_back({nullptr, true});
    has_thread = false;
    wake_thread();
  }

  void wake_thread() {
    if (!is_busy_ && !waiting_.empty()) has_work_.notify_all();
  }

  // Runs those at the head of the queue, up to a ticket. The stream's thread gets the rest.
  void run_kernels(Lock& lock, int64_t last) {
    while (!is_busy_ && finished < last && !waiting_.front().needs_python) {
      is_busy_ = true;
      runner_ = pthread_self();
      const Work& work = *waiting_.front().work;
      lock.unlock();
      const bool has_run = work.run_kernel();
      lock.lock();
      is_busy_ = false;
      waiting_.front().needs_python = !has_run;
      if (has_run) {
        waiting_.pop_front();
        count_finished();
      }
    }
    wake_thread();
  }

  // For the stream's thread, which calls `finish` after the work. Null means that it should end.
  std::shared_ptr<const Work> next_for_python(Lock& lock) {
    while (true) {
      wait_for_work(lock);
      if (waiting_.front().needs_python) break;
      run_kernels(lock, issued);
    }
    std::shared_ptr<const Work> work = std::move(waiting_.front().work);
    waiting_.pop_front();
    is_busy_ = work != nullptr;
    runner_ = pthread_self();
    wake_thread();
    return work;
  }

  void finish() {
    is_busy_ = false;
    count_finished();
  }

  // False if the time ran out first. With negative seconds, it never does.
  bool wait_for(Lock& lock, int64_t ticket, double seconds) {
    // A signal handler that has interrupted a kernel would wait for itself for ever.
    const auto is_over = [&] {
      return finished >= ticket || (is_busy_ && pthread_equal(runner_, pthread_self()));
    };
    if (seconds >= 0) {
      return progress_.wait_for(lock, std::chrono::duration<double>(seconds), is_over);
    }
    progress_.wait(lock, is_over);
    return true;
  }

 private:
  struct Item {
    std::shared_ptr<const Work> work;  // null ends the thread
    bool needs_python;
  };

  // Each thread has an OpenMP pool of its own, and once they outnumber the cores, all of them sleep
  // between kernels instead of spinning. So an idle stream ends its pool, to speed up the caller's.
  void wait_for_work(Lock& lock) {
    const auto has_work = [&] { return !is_busy_ && !waiting_.empty(); };
    if (has_work_.wait_for(lock, std::chrono::milliseconds(20), has_work)) return;
    lock.unlock();
    end_own_pool();
    lock.lock();
    has_work_.wait(lock, has_work);
  }

  void count_finished() {
    ++finished;
    progress_.notify_all();
  }

  const int generation_ = generation;
  std::deque<Item> waiting_;
  bool is_busy_ = false;
  pthread_t runner_{};  // while it is busy
  std::condition_variable_any has_work_, progress_;
};

}  // namespace foothill::acl

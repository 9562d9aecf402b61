// gloo's sends and receives have no future. Each must be waited for exactly once, and is cancelled
// if it is dropped. So a thread does that one wait, and completes a future, as a collective's does.
#pragma once

#include <condition_variable>
#include <set>
#include <thread>
#include <torch/csrc/distributed/c10d/Work.hpp>

#include "unfinished.h"

namespace foothill::npu {

using WorkPtr = c10::intrusive_ptr<c10d::Work>;

class Transfers {
 public:
  c10::intrusive_ptr<Future> future_of(WorkPtr gloo) {
    auto future = c10::make_intrusive<Future>(c10::NoneType::get());
    const std::lock_guard lock(mutex_);
    c10d::Work* const key = gloo.get();
    std::thread(&Transfers::watch, this, std::move(gloo), future).detach();
    waiting_.insert(key);
    ++threads_;
    return future;
  }

  // Ends every thread. One that freed a tensor while Python was finalizing would abort the process.
  void stop() {
    std::unique_lock lock(mutex_);
    for (c10d::Work* gloo : waiting_) gloo->abort();
    has_ended_.wait(lock, [&] { return threads_ == 0; });
  }

 private:
  void watch(WorkPtr gloo, c10::intrusive_ptr<Future> future) {
    std::exception_ptr failure;
    try {
      // A receive may be posted long before its send, so the group's timeout is left to the waits.
      TORCH_CHECK(gloo->wait(std::chrono::hours(24 * 365)), "the transfer was aborted");
    } catch (...) {
      failure = std::current_exception();
    }
    std::unique_lock lock(mutex_);
    waiting_.erase(gloo.get());
    lock.unlock();

    failure ? future->setError(failure) : future->markCompleted();
    gloo.reset();
    future.reset();
    lock.lock();
    --threads_;
    has_ended_.notify_all();
  }

  std::mutex mutex_;
  std::condition_variable has_ended_;
  std::set<c10d::Work*> waiting_;
  int threads_ = 0;
};

// Never freed, and replaced in a forked child, as `unfinished` is.
inline auto* transfers = new Transfers;

}  // namespace foothill::npu

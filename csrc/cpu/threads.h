// Divides a kernel's work among OpenMP's threads.
#pragma once

#include <algorithm>
#include <vector>

#include "layout.h"

namespace foothill {

int default_thread_limit();
int thread_limit();
void set_thread_limit(int);

// How many threads are worth waking for `items` independent items that move `bytes` in all.
int threads_for(int64_t items, double bytes);

// Calls task(context, share) for each share, in parallel and in the standard float mode.
void run_shares(int shares, void (*task)(const void* context, int share), const void* context);

// Ends the OpenMP threads that the calling thread has started, PyTorch's among them.
void end_own_pool();

// A worker for a kernel that needs no scratch memory.
struct Idle {};

// One worker for each thread. Workers own all scratch memory and are made before any of them
// runs, so an allocation that fails leaves the outputs untouched.
template <class Worker>
class Team {
 public:
  template <class... Arguments>
  explicit Team(int size, const Arguments&... arguments) {
    workers_.reserve(size);
    for (int i = 0; i < size; ++i) workers_.emplace_back(arguments...);
  }

  int64_t size() const { return static_cast<int64_t>(workers_.size()); }
  Worker& operator[](int64_t index) { return workers_[index]; }

  // Calls work(worker, range) on even, consecutive shares of `items`, in the workers' order.
  template <class F>
  void split(Range items, F work) {
    const int shares = static_cast<int>(std::min(size(), items.size()));
    const auto bound = [&](int64_t share) {
      return items.begin + items.size() / shares * share + std::min(share, items.size() % shares);
    };
    const auto task = [&](int share) {
      work(workers_[share], Range{bound(share), bound(share + 1)});
    };
    run_shares(
        shares,
        [](const void* context, int share) { (*static_cast<decltype(&task)>(context))(share); },
        &task);
  }

 private:
  std::vector<Worker> workers_;
};

}  // namespace foothill

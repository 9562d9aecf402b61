// Work that has passed Python's checks, kept so that it can be launched again.
#pragma once

#include <algorithm>
#include <string>
#include <unordered_set>

#include "queue.h"

namespace foothill::acl {

// What C++ knows of a block of memory. Everything here needs the lock.
class Block {
 public:
  std::unordered_set<Plan*> plans;  // those that use it
  int64_t losses = 0;               // how often it has been freed, or a piece of it unmapped

  void note(const std::shared_ptr<Queue>& queue, int64_t ticket, bool writes) {
    auto use = std::find_if(uses_.begin(), uses_.end(),
                            [&](const Use& earlier) { return earlier.queue == queue; });
    if (use == uses_.end()) {
      const auto is_over = [](const Use& old) { return old.last <= old.queue->synchronised; };
      uses_.erase(std::remove_if(uses_.begin(), uses_.end(), is_over), uses_.end());
      use = uses_.insert(uses_.end(), {queue, 0, 0});
    }
    use->last = ticket;
    if (writes) use->last_write = ticket;
  }

  // Visits each stream whose work on this block an access from `next` might race with. Whether it
  // does depends on the very bytes, which Python compares.
  template <class F>
  void for_each_rival(const Queue* next, bool writes, F visit) const {
    for (const Use& use : uses_) {
      if (!use.queue->precedes(writes ? use.last : use.last_write, next)) visit(*use.queue);
    }
  }

 private:
  struct Use {
    std::shared_ptr<Queue> queue;
    int64_t last, last_write;  // tickets
  };

  std::vector<Use> uses_;
};

struct Access {
  std::shared_ptr<Block> block;
  bool writes;
};

struct Plan {
  Plan(std::string function, std::shared_ptr<const Work> work, std::vector<Access> accesses,
       Held origin)
      : function(std::move(function)),
        work(std::move(work)),
        accesses(std::move(accesses)),
        origin(std::move(origin)) {
    const Lock lock(mutex);
    for (const Access& access : this->accesses) access.block->plans.insert(this);
  }

  ~Plan() {
    const Lock lock(mutex);
    for (const Access& access : accesses) access.block->plans.erase(this);
  }

  const std::string function;
  std::shared_ptr<const Work> work;  // null once any of its memory has gone
  const std::vector<Access> accesses;
  const Held origin;  // the Task of acl/runtime/tasks.py

  // Whether it may be launched with no closer look. A null queue is the default stream.
  bool is_clear(const Queue* queue) const {
    bool has_rival = false;
    for (const auto& [block, writes] : accesses) {
      block->for_each_rival(queue, writes, [&](const Queue&) { has_rival = true; });
    }
    return work && !has_rival;
  }
};

// Queues the plan's work, and returns its ticket. `Queue::run_kernels` must follow.
inline int64_t launch(const std::shared_ptr<Plan>& plan, const std::shared_ptr<Queue>& queue) {
  const int64_t ticket = queue->issued + 1;
  for (const auto& [block, writes] : plan->accesses) block->note(queue, ticket, writes);
  queue->launches[plan.get()] = {plan, ticket};
  return queue->add(plan->work);
}

}  // namespace foothill::acl

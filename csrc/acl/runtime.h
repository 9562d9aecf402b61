// Repeats the calls that Python has checked. capi/fast_path.h says what it promises.
#pragma once

#include <cstdlib>

#include "descriptors.h"
#include "plan.h"

namespace foothill::acl {

// A first phase that Python has accepted.
struct KeptCall {
  std::shared_ptr<Plan> plan;
  Held executor;  // Python copies it when it needs one for this call
  uint64_t workspace_bytes;
  uint64_t last_use = 0;

  // The last workspace that Python has accepted.
  struct Workspace {
    uint64_t address, size;
    std::shared_ptr<Block> block;
    int64_t losses;
  } workspace{};

  bool takes_workspace(uint64_t address, uint64_t size) const {
    return !workspace_bytes || (workspace.block && workspace.block->losses == workspace.losses &&
                                workspace.address == address && workspace.size == size);
  }
};

// Only the methods of FastPath take the lock themselves.
class Runtime final : public FastPath {
 public:
  // A large model's decoding step is a few thousand calls.
  static constexpr size_t kMostCalls = 1 << 14;
  // Handles are never reused and are not addresses, so a stale or made-up one matches nothing.
  static constexpr uint64_t kFirstHandle = 0x0F00'7000'0000'0000, kHandleStep = 16;

  struct Executor {
    std::shared_ptr<KeptCall> call;
    bool is_repeatable = false;
  };

  bool is_open = false;
  int pauses = 0;  // while Python is admitting work, every launch goes through Python
  uint64_t next_handle = kFirstHandle;
  PyObject* product_in_context = nullptr;
  Descriptors descriptors;
  std::unordered_map<uint64_t, Executor> executors;
  std::unordered_map<uint64_t, std::shared_ptr<Queue>> queues;
  std::unordered_map<Words, std::shared_ptr<KeptCall>> calls;

  uint64_t new_handle() { return std::exchange(next_handle, next_handle + kHandleStep); }

  uint64_t create(Kind kind, const uint64_t* words) override {
    const Lock lock(mutex);
    return is_open && descriptors.add(next_handle, kind, words, false) ? new_handle() : 0;
  }

  bool destroy(Kind kind, uint64_t handle) override {
    const Lock lock(mutex);
    return !handle || descriptors.destroy(kind, handle);
  }

  bool first_phase(const PackedCall& call, bool has_contexts) override {
    const std::string product = chosen_product(has_contexts);
    // The last two arguments point at room for the workspace's size and for the executor.
    const uint64_t* const results = call.words + std::strlen(call.letters) - 2;
    if (!is_accessible(results[0], 8, true) || !is_accessible(results[1], 8, true)) return false;
    const Lock lock(mutex);
    const auto found = make_key(call, product) ? calls.find(key_) : calls.end();
    if (found == calls.end()) return false;
    const uint64_t handle = new_executor(found->second);
    std::memcpy(reinterpret_cast<void*>(results[0]), &found->second->workspace_bytes, 8);
    std::memcpy(reinterpret_cast<void*>(results[1]), &handle, 8);
    return true;
  }

  bool second_phase(const PackedCall& call) override {
    enum { kWorkspace, kWorkspaceSize, kExecutor, kStream };
    Lock lock(mutex);
    const auto executor = executors.find(call.words[kExecutor]);
    const auto stream = queues.find(call.words[kStream]);
    if (pauses || executor == executors.end()) return false;
    const KeptCall& kept = *executor->second.call;
    if (kept.plan->function != call.function ||
        !kept.takes_workspace(call.words[kWorkspace], call.words[kWorkspaceSize])) {
      return false;
    }
    if (!call.words[kStream]) return run_at_once(lock, executor);
    if (stream == queues.end()) return false;
    const std::shared_ptr<Queue> queue = stream->second;
    if (!queue->takes_launches() || !kept.plan->is_clear(queue.get())) return false;
    const int64_t ticket = launch(kept.plan, queue);
    if (!executor->second.is_repeatable) executors.erase(executor);
    queue->run_kernels(lock, ticket);
    return true;
  }

  // Only where there is nothing to wait for, to report or to release.
  bool synchronize(uint64_t stream) override {
    const Lock lock(mutex);
    if (!stream) return is_open;
    const auto found = queues.find(stream);
    if (pauses || found == queues.end() || !unwanted_objects.empty()) return false;
    Queue& queue = *found->second;
    if (!queue.takes_launches() || queue.finished < queue.issued || queue.has_failures ||
        !queue.followed.empty()) {
      return false;
    }
    queue.synchronise(queue.issued);
    return true;
  }

  // Returns an executor for the call, or 0 if Python has made one of its descriptors.
  uint64_t keep(const PackedCall& call, const std::string& product, KeptCall kept) {
    if (!make_key(call, product)) return 0;
    if (calls.size() >= kMostCalls) forget_older_half();
    return new_executor(calls[key_] = std::make_shared<KeptCall>(std::move(kept)));
  }

  // Its memory is going. An executor or a graph that still has one of the plans goes to Python.
  void drop_plans(Block& block) {
    ++block.losses;
    if (block.plans.empty()) return;
    for (Plan* plan : block.plans) plan->work = nullptr;
    forget_calls_if([](const KeptCall& call) { return !call.plan->work; });
  }

  // As `chosen_name` in core/products.py. It may take the GIL, so it must not have the lock.
  std::string chosen_product(bool has_contexts) const {
    const char* const variable = std::getenv("FOOTHILL_PRODUCT");
    std::string name = variable ? variable : "";
    if (!has_contexts) return name;
    const PyGILState_STATE state = PyGILState_Ensure();
    PyObject* chosen = nullptr;
    if (PyContextVar_Get(product_in_context, nullptr, &chosen) == 0 && chosen) {
      name = PyUnicode_AsUTF8(chosen);
      Py_DECREF(chosen);
    }
    PyGILState_Release(state);
    return name;
  }

 private:
  uint64_t new_executor(const std::shared_ptr<KeptCall>& call) {
    call->last_use = next_handle;
    executors.emplace(next_handle, Executor{call});
    return new_handle();
  }

  bool run_at_once(Lock& lock, decltype(executors)::iterator executor) {
    const Plan& plan = *executor->second.call->plan;
    if (!plan.is_clear(nullptr) || !plan.work->kernel) return false;
    const std::shared_ptr<const Work> work = plan.work;
    // The executor is spent now, and is put back if Python must word the kernel's refusal.
    decltype(executors)::node_type spent;
    if (!executor->second.is_repeatable) spent = executors.extract(executor);
    lock.unlock();
    if (work->run_kernel()) return true;
    lock.lock();
    executors.insert(std::move(spent));
    return false;
  }

  // All that the first phase's answer depends on, apart from which memory is allocated.
  // capi/call.h explains the letters.
  bool make_key(const PackedCall& call, const std::string& product) {
    key_.assign(call.function).append(1, '\0').append(product).append(1, '\0');
    for (int i = 0; call.letters[i]; ++i) {
      const uint64_t word = call.words[i];
      switch (call.letters[i]) {
        case 'p':
        case 'S':
          if (!descriptors.append_to_key(key_, word)) return false;
          break;
        case 's':
          if (!append_text(word)) return false;
          break;
        case 'L':
        case 'H': break;
        default: append(key_, word);
      }
    }
    return true;
  }

  bool append_text(uintptr_t address) {
    constexpr uintptr_t kLongest = 64;
    append(key_, address != 0);
    for (uintptr_t byte = address; address && byte < address + kLongest; ++byte) {
      const bool is_new_page = byte == address || byte % kPageBytes == 0;
      if (is_new_page && !is_accessible(byte, 1, false)) return false;
      key_.push_back(*reinterpret_cast<const char*>(byte));
      if (!key_.back()) return true;
    }
    return !address;
  }

  template <class F>
  void forget_calls_if(F is_unwanted) {
    for (auto call = calls.begin(); call != calls.end();) {
      call = is_unwanted(*call->second) ? calls.erase(call) : std::next(call);
    }
  }

  void forget_older_half() {
    std::vector<uint64_t> uses;
    for (const auto& [key, call] : calls) uses.push_back(call->last_use);
    const auto middle = uses.begin() + uses.size() / 2;
    std::nth_element(uses.begin(), middle, uses.end());
    forget_calls_if([&](const KeptCall& call) { return call.last_use < *middle; });
  }

  Words key_;  // of the call at hand; its room is used again
};

}  // namespace foothill::acl

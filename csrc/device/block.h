// One allocation of device memory, with all that the checks know about it.
#pragma once

#include <c10/core/Storage.h>

#include <map>

#include "accounts.h"
#include "host_memory.h"
#include "races.h"
#include "value_stamp.h"

namespace foothill::npu {

// Says that a block may hold poison, and where that came from. See poison.h.
struct PoisonTag {
  std::atomic<const char*> cause{nullptr};  // null if it holds none
  std::atomic<const char*> line{nullptr};
  std::atomic<int64_t> bytes_left{0};  // how much must still be written before the tag is dropped
};

// An npu storage shares it with its CPU twins, so resizing the storage cannot free memory that a
// kernel or a collective is still using.
struct Block final : c10::intrusive_ptr_target {
  explicit Block(size_t bytes, int64_t pool = 0) : pool(pool), history(pool ? 0 : bytes) {
    if (!inside_fused_call) charge.emplace(bytes);
  }
  ~Block() override { release_resources(); }

  // A graph's weak reference keeps this object, but must not keep its memory.
  void release_resources() override {
    history.note_free();
    memory.clear();
    charge.reset();
  }

  const int64_t pool;  // of the graph that it was made for, or 0
  std::optional<Charge> charge;
  c10::DataPtr memory;
  // False for memory that came from elsewhere, which may be a file or another process's too.
  bool is_anonymous = false;
  History history;
  PoisonTag poison;
  ValueStamp stamp;
};
using BlockPtr = c10::intrusive_ptr<Block>;

template <class T>
void drop_reference(void* owner) {
  c10::intrusive_ptr<T>::reclaim(static_cast<T*>(owner));
}

// A pointer to `data` that keeps `owner` alive.
template <class T>
c10::DataPtr pointer_owned_by(c10::intrusive_ptr<T> owner, void* data, c10::Device device) {
  return {data, owner.release(), &drop_reference<T>, device};
}

inline c10::DataPtr pointer_to(BlockPtr block, c10::Device device) {
  void* const data = block->memory.get();
  return pointer_owned_by(std::move(block), data, device);
}

// Null for memory that came from elsewhere, through DLPack for example.
inline Block* block_of(const c10::DataPtr& memory) {
  return memory.cast_context<Block>(&drop_reference<Block>);
}
inline Block* block_of(const c10::Storage& storage) { return block_of(storage.data_ptr()); }

// Null too for a tensor with no elements.
inline Block* block_under(const at::Tensor& tensor) {
  return tensor.numel() ? block_of(tensor.unsafeGetTensorImpl()->unsafe_storage()) : nullptr;
}

inline BlockPtr new_block(size_t bytes, bool will_be_written, int64_t pool = 0) {
  auto block = c10::make_intrusive<Block>(bytes, pool);
  block->memory = will_be_written ? allocate_on_host(bytes) : reserve_on_host(bytes);
  block->is_anonymous = true;
  return block;
}

// What is allocated during a capture stays the graph's, so that every replay finds it there.
class GraphMemory {
 public:
  explicit GraphMemory(int64_t pool) : pool(pool) {}

  // With `may_reuse`, it may return a block that the program has dropped, as a device does.
  // Otherwise a graph would hold all of its intermediate results at once.
  BlockPtr allocate(size_t bytes, bool may_reuse) {
    const std::lock_guard lock(mutex_);
    for (auto [entry, end] = blocks_.equal_range(bytes); entry != end; ++entry) {
      if (may_reuse && !has_branches && entry->second.use_count() == 1) return entry->second;
    }
    return blocks_.emplace(bytes, new_block(bytes, /*will_be_written=*/false, pool))->second;
  }

  bool holds(const Block* block, size_t bytes) {
    const std::lock_guard lock(mutex_);
    const auto [first, end] = blocks_.equal_range(bytes);
    return std::any_of(first, end, [&](const auto& entry) { return entry.second.get() == block; });
  }

  const int64_t pool;
  // With two streams, a dropped block may still be in use.
  std::atomic<bool> has_branches{false};

 private:
  std::mutex mutex_;
  std::multimap<size_t, BlockPtr> blocks_;
};

}  // namespace foothill::npu

// A number that stands for a block's values: no other block has it, and it changes with each write.
// PyTorch's versions would not do, since `.data` and inference tensors are written without them.
#pragma once

#include <atomic>
#include <cstdint>

namespace foothill::npu {

class ValueStamp {
 public:
  // 0 if the memory may change unseen.
  int64_t read() {
    if (is_shared_) return 0;
    return number_ > last_expired_ ? number_.load() : number_ = ++last_number_;
  }

  void note_write() { number_.store(0, std::memory_order_relaxed); }
  void note_shared_with_other_processes() { is_shared_ = true; }

  // A tensor from DLPack has no block of its own, and may lie in any other's.
  static void note_write_to_any_block() { last_expired_ = last_number_.load(); }

 private:
  static inline std::atomic<int64_t> last_number_{0}, last_expired_{0};
  std::atomic<int64_t> number_{0};
  bool is_shared_ = false;
};

}  // namespace foothill::npu

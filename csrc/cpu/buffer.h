// Scratch memory that starts on a cache line and is not initialised.
#pragma once

#include <memory>

#include "layout.h"

namespace foothill {

template <class T>
class Buffer {
 public:
  // A whole vector may be read or written at any index below `count`.
  explicit Buffer(int64_t count)
      : memory_(count > 0 ? new char[count * sizeof(T) + kSlack] : nullptr) {}

  T* data() const {
    const auto address = reinterpret_cast<uintptr_t>(memory_.get());
    return reinterpret_cast<T*>(memory_.get() + -address % kCacheLine);
  }

 private:
  static constexpr int64_t kSlack = kCacheLine + 16 * sizeof(T);
  std::unique_ptr<char[]> memory_;
};

}  // namespace foothill

// Whether a pointer that the program has passed may be followed.
#pragma once

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>

namespace foothill::acl {

inline const uintptr_t kPageBytes = sysconf(_SC_PAGESIZE);

// Most arguments lie in a caller's frame, and this finds those without a system call.
inline bool is_in_a_callers_frame(uintptr_t address, size_t size) {
  struct Stack {
    uintptr_t low, high;
  };
  static thread_local const Stack stack = [] {
    pthread_attr_t attributes;
    void* low = nullptr;
    size_t bytes = 0;
    if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
      pthread_attr_getstack(&attributes, &low, &bytes);
      pthread_attr_destroy(&attributes);
    }
    return Stack{uintptr_t(low), uintptr_t(low) + bytes};
  }();
  const auto frame = uintptr_t(__builtin_frame_address(0));
  return stack.low <= frame && frame <= address && address + size <= stack.high;
}

// False if touching the bytes would end the process. Before Linux 5.14, the system cannot tell.
inline bool is_accessible(uintptr_t address, size_t size, bool writes) {
  constexpr int kPopulateRead = 22, kPopulateWrite = 23;
  constexpr uintptr_t kEnd = uintptr_t{1} << 63;
  const auto populates = [](uintptr_t first, size_t bytes, int advice) {
    const uintptr_t into_page = first % kPageBytes;
    return madvise(reinterpret_cast<void*>(first - into_page), into_page + bytes, advice) == 0;
  };
  if (address < kPageBytes || address > kEnd || size > kEnd - address) return false;
  if (is_in_a_callers_frame(address, size)) return true;
  static const bool can_probe = populates(uintptr_t(&kPageBytes), 1, kPopulateRead);
  return !can_probe || populates(address, size, writes ? kPopulateWrite : kPopulateRead);
}

}  // namespace foothill::acl

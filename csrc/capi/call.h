// Packs a C call as a 64-bit word and a letter for each argument. The fast path answers it if it
// can, and otherwise foothill/acl/doorway.py does.
#pragma once

#include <cstdio>
#include <cstring>
#include <new>
#include <type_traits>

#include "acl/acl.h"
#include "interpreter.h"

namespace foothill {

// q, Q and d are numbers, as Python's struct module has them, s is a string, S a scalar, and p
// any other address or handle. H, L, I and F point at room for a result.
template <class T>
constexpr char letter() {
  if (std::is_same_v<T, void**> || std::is_same_v<T, aclOpExecutor**>) return 'H';
  if (std::is_same_v<T, uint64_t*>) return 'L';
  if (std::is_same_v<T, int32_t*> || std::is_same_v<T, uint32_t*>) return 'I';
  if (std::is_same_v<T, float*>) return 'F';
  if (std::is_same_v<T, char*> || std::is_same_v<T, const char*>) return 's';
  if (std::is_same_v<T, const aclScalar*>) return 'S';
  if (std::is_pointer_v<T>) return 'p';
  if (std::is_floating_point_v<T>) return 'd';
  return std::is_unsigned_v<T> ? 'Q' : 'q';
}

template <class T>
uint64_t word(T value) {
  if constexpr (std::is_floating_point_v<T>) {
    const double wide = value;
    uint64_t bits;
    std::memcpy(&bits, &wide, sizeof bits);
    return bits;
  } else {
    return (uint64_t)value;
  }
}

// This thread's last message, or empty. It is a plain array, with no destructor, so that the
// program's own thread-exit destructors can still make calls.
inline thread_local char recent_message[kMessageBytes];

// The fast path may run out of memory, before it has changed anything that matters.
template <class F>
auto try_fast(F attempt) -> decltype(attempt(FastCall{})) {
  try {
    const FastCall fast;
    if (fast.path) return attempt(fast);
  } catch (const std::bad_alloc&) {
  }
  return {};
}

template <class Result, class... Arguments>
Result call(const char* function, Arguments... arguments) {
  static constexpr char kLetters[] = {letter<Arguments>()..., '\0'};
  const uint64_t words[] = {word(arguments)..., 0};
  const PackedCall packed{function, kLetters, words};
  constexpr bool kIsFirstPhase = (std::is_same_v<Arguments, aclOpExecutor**> || ...);
  constexpr bool kIsSecondPhase =
      std::is_same_v<void(Arguments...), void(void*, uint64_t, aclOpExecutor*, aclrtStream)>;
  if constexpr (kIsFirstPhase || kIsSecondPhase) {
    const auto repeat = [&](const FastCall& fast) {
      return kIsFirstPhase ? fast.path->first_phase(packed, !fast.has_own_python)
                           : fast.path->second_phase(packed);
    };
    if (try_fast(repeat)) return ACLNN_SUCCESS;
  }
  constexpr int64_t kFailure = std::is_same_v<Result, aclError> ? ACL_ERROR_INTERNAL_ERROR : 0;
  const Reply reply = enter_python(packed);
  if (reply.message[0]) {
    std::strcpy(recent_message, reply.message);
    // Printed too, since few programs ask for it.
    if (!reply.is_routine) std::fprintf(stderr, "foothill: %s\n", recent_message);
  }
  return (Result)(reply.has_ended ? reply.result : kFailure);
}

template <class Descriptor, class... Arguments>
Descriptor* create(Kind kind, const char* function, Arguments... arguments) {
  const uint64_t words[] = {word(arguments)...};
  const uint64_t handle =
      try_fast([&](const FastCall& fast) { return fast.path->create(kind, words); });
  return handle ? (Descriptor*)handle : call<Descriptor*>(function, arguments...);
}

template <class Descriptor>
aclnnStatus destroy(Kind kind, const char* function, const Descriptor* descriptor) {
  const bool is_done =
      try_fast([&](const FastCall& fast) { return fast.path->destroy(kind, word(descriptor)); });
  return is_done ? ACLNN_SUCCESS : call<aclnnStatus>(function, descriptor);
}

}  // namespace foothill

// Reaches Python from any thread: the one that is running, or else the one that the home records.
#pragma once

#include <cstddef>
#include <cstdint>

#include "fast_path.h"

namespace foothill {

constexpr size_t kMessageBytes = 1024;

// foothill/acl/doorway.py fills this in.
struct Reply {
  int64_t result;  // means nothing unless the call has ended
  FastPath* fast_path;
  bool has_begun, has_ended;
  bool has_pytorch;             // whether this call or an earlier one has imported it
  bool is_routine;              // programs expect this failure, so it is not printed
  char message[kMessageBytes];  // empty unless the call failed
};

Reply enter_python(const PackedCall&);

// The length of one call on the fast path.
class FastCall {
 public:
  FastCall();
  ~FastCall();
  FastCall(const FastCall&) = delete;

  FastPath* path;  // null before Python's first answer, and once Python cannot be reached
  bool has_own_python;

 private:
  bool was_in_call_;
};

}  // namespace foothill

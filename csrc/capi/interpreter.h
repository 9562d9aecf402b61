// Reaches Python from any thread: the one that is running, or else the one that the home records.
#pragma once

#include <cstddef>
#include <cstdint>

namespace foothill {

constexpr size_t kMessageBytes = 1024;

// foothill/acl/doorway.py fills this in.
struct Reply {
  int64_t result;  // means nothing unless the call has ended
  bool has_begun, has_ended;
  bool has_pytorch;             // whether this call or an earlier one has imported it
  char message[kMessageBytes];  // empty unless the call failed
};

Reply enter_python(const char* function, const char* letters, const uint64_t* words);

}  // namespace foothill

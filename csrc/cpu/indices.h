// Reads the integers that choose rows: slots, positions and block tables.
#pragma once

#include <cstring>

#include "isa.h"
#include "layout.h"

namespace foothill {

// `type` is int32 or int64. Python words the refusal, since it knows the argument's name.
inline int64_t checked_index(Type type, const char* address, int64_t lowest, int64_t end) {
  int32_t narrow = 0;
  int64_t index = 0;
  if (type == Type::int32) {
    std::memcpy(&narrow, address, sizeof narrow);
    index = narrow;
  } else {
    std::memcpy(&index, address, sizeof index);
  }
  if (index < lowest || index >= end) throw Refusal("an index is out of range");
  return index;
}

}  // namespace foothill

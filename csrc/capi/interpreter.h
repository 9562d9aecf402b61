// Reaches Python from any thread: the one that is running, or else the one that the home records.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

namespace foothill {

// Empty if Python cannot be reached. Any failure writes its message.
std::optional<int64_t> enter_python(const char* function, const char* letters,
                                    const uint64_t* words, char* message, size_t capacity);

}  // namespace foothill

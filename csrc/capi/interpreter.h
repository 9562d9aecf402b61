// Reaches Python from any thread: the one that is running, or else the one that the home records.
#pragma once

#include <cstdint>
#include <optional>

namespace foothill {

// Empty if Python cannot be reached. The obstacle is then this thread's message.
std::optional<int64_t> enter_python(const char* function, const char* letters,
                                    const uint64_t* words);

const char* take_obstacle();
bool is_connected();

}  // namespace foothill

// What `foothill config --home` recorded about the Python that foothill is installed in.
#pragma once

#include <string>
#include <vector>

namespace foothill {

struct Home {
  std::string library, executable;
  std::vector<std::string> search_path;
};

// Throws std::runtime_error with a message for the user.
Home read_home();

}  // namespace foothill

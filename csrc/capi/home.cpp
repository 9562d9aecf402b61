#include "home.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>

#include <fstream>
#include <stdexcept>

namespace foothill {
namespace {

// The folder that this library was loaded through, not the one that its link points into.
std::string find_folder() {
  Dl_info self;
  if (!dladdr(reinterpret_cast<void*>(read_home), &self)) return ".";
  const std::string path = self.dli_fname;
  char resolved[PATH_MAX];
  return realpath(path.substr(0, path.rfind('/')).c_str(), resolved) ? resolved : ".";
}

// Found on loading, before the program can change its directory. Plain, since the program's own
// static objects may call in after this library's have been destroyed.
const std::string* const folder = new std::string(find_folder());

}  // namespace

// toolkit.py writes the file.
Home read_home() {
  const std::string path = *folder + "/../python.txt";
  std::ifstream file(path);
  std::string version, line;
  Home home;
  if (!std::getline(file, version) || version != "foothill home 1" ||
      !std::getline(file, home.library) || !std::getline(file, home.executable)) {
    throw std::runtime_error("cannot read " + path +
                             "; link against the libraries in `foothill config --home`");
  }
  while (std::getline(file, line)) home.search_path.push_back(line);
  if (home.library.empty()) {
    throw std::runtime_error(home.executable +
                             " has no shared library; `foothill cc` says what to install");
  }
  return home;
}

}  // namespace foothill

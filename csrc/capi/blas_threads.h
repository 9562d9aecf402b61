// NumPy's OpenBLAS starts threads as it is loaded. The runtime never uses them, and they would keep
// the process alive after the program's own threads have ended.
#pragma once

#include <dlfcn.h>
#include <link.h>

#include <set>
#include <string>

namespace foothill {

using Libraries = std::set<std::string>;

inline Libraries loaded_libraries() {
  Libraries paths;
  dl_iterate_phdr(
      [](dl_phdr_info* library, size_t, void* found) {
        static_cast<Libraries*>(found)->insert(library->dlpi_name);
        return 0;
      },
      &paths);
  return paths;
}

// This is what OpenBLAS itself does before a fork; it starts them again if it needs them. A copy
// that is among the program's own libraries may be at work, and is left alone.
inline void end_blas_threads(const Libraries& programs_own) {
  for (const std::string& path : loaded_libraries()) {
    if (programs_own.count(path)) continue;
    void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (!library) continue;
    // dlsym also searches what the library depends on, so check whose function it found.
    void* shutdown = dlsym(library, "blas_thread_shutdown_");
    Dl_info owner;
    if (shutdown && dladdr(shutdown, &owner) && path == owner.dli_fname) {
      reinterpret_cast<int (*)()>(shutdown)();
    }
    dlclose(library);
  }
  dlerror();  // clears the failed look-ups, which the program would take for its own
}

}  // namespace foothill

// Reports a fault of order or of memory. foothill/npu/device/faults.py has each kind's title and
// cure, under the names used here, and decides what happens next.
#pragma once

#include <ATen/core/Tensor.h>

#include "sites.h"

namespace foothill::npu {

struct Fault {
  const char* kind;
  std::vector<std::string> facts;  // a line of the message each

  // Throws, unless the mode lets the program go on.
  void report() const { call_python("report_fault", {kind, facts}); }
};

// In the order of MODES in foothill/core/limits.py.
enum class Mode { kRefuse, kWarn, kOff };

// Python reads the variable, and is asked again only when it has changed.
inline Mode mode() {
  static thread_local std::optional<std::pair<std::string, Mode>> last;
  const char* const value = std::getenv("FOOTHILL_NPU_LIMITS");
  const std::string text = value ? value : "";
  if (!last || last->first != text) {
    last.emplace(text, static_cast<Mode>(call_python("mode").toInt()));
  }
  return last->second;
}

inline std::string type_name(const at::Tensor& tensor) {
  return std::string(c10::getDtypeNames(tensor.scalar_type()).first);
}

inline std::string described(const at::Tensor& tensor) {
  return c10::str(type_name(tensor), " of shape ", tensor.sizes(), " on ", tensor.device());
}

// For a message's first line. `argument` is the tensor's name in the operator's schema.
inline std::string tensor_fact(const at::Tensor& tensor, const char* argument, const char* name) {
  return c10::str("Tensor: ", described(tensor), " (", name, "'s ", argument, ")");
}

}  // namespace foothill::npu

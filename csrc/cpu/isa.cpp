#include "isa.h"

#include <algorithm>
#include <atomic>
#include <stdexcept>

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace foothill {
namespace {

std::atomic<Isa> active{Isa::baseline};

}  // namespace

// The features asked for here are the ones that CMakeLists.txt turns on.
std::vector<Isa> supported_isas() {
  std::vector<Isa> isas{Isa::baseline};
#ifdef __x86_64__
  unsigned eax, ebx, ecx, edx;
  const bool f16c = __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
  if (!(f16c && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))) return isas;
  isas.push_back(Isa::avx2);
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
    isas.push_back(Isa::avx512);
  }
#elif defined(__aarch64__)
  isas.push_back(Isa::neon);
#endif
  return isas;
}

Isa active_isa() { return active.load(std::memory_order_relaxed); }

void set_active_isa(Isa isa) {
  const std::vector<Isa> isas = supported_isas();
  if (std::find(isas.begin(), isas.end(), isa) == isas.end()) {
    throw std::invalid_argument("this processor lacks the instruction set");
  }
  active = isa;
}

}  // namespace foothill

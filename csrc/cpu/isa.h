// The instruction sets that the kernels are compiled for, and the choice among them.
#pragma once

#include <array>
#include <stdexcept>
#include <vector>

namespace foothill {

// One for each operand, in the order that the plan lists. An absent operand's is null.
using Addresses = std::array<char*, 16>;

// Thrown before anything is written.
struct Refusal : std::runtime_error {
  using std::runtime_error::runtime_error;
};

enum class Isa { baseline, avx2, avx512, neon };

// Those that this processor runs, slowest first.
std::vector<Isa> supported_isas();

Isa active_isa();
void set_active_isa(Isa);

// Each file in kernels/ specialises this for its plans, once for each instruction set.
template <Isa, class Plan>
void run_kernel(const Plan&, const Addresses&);

template <class Plan>
void run(const Plan& plan, const Addresses& addresses) {
#ifdef __x86_64__
  if (active_isa() == Isa::avx512) return run_kernel<Isa::avx512>(plan, addresses);
  if (active_isa() == Isa::avx2) return run_kernel<Isa::avx2>(plan, addresses);
#elif defined(__aarch64__)
  if (active_isa() == Isa::neon) return run_kernel<Isa::neon>(plan, addresses);
#endif
  run_kernel<Isa::baseline>(plan, addresses);
}

}  // namespace foothill

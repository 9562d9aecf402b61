// Round to nearest, subnormals on, no traps: for one scope, whatever the caller has set.
#pragma once

#ifdef __x86_64__
#include <xmmintrin.h>
#else
#include <cfenv>
#endif

namespace foothill {

class StandardFloatMode {
 public:
  StandardFloatMode(const StandardFloatMode&) = delete;

#ifdef __x86_64__
  StandardFloatMode() : saved_(_mm_getcsr()) { _mm_setcsr(_MM_MASK_MASK); }
  ~StandardFloatMode() { _mm_setcsr(saved_); }

 private:
  unsigned saved_;
#elif defined(__aarch64__)
  // fesetenv would leave the bit that chooses another float16 format.
  StandardFloatMode() { asm volatile("mrs %0, fpcr\n msr fpcr, xzr" : "=r"(saved_)::"memory"); }
  ~StandardFloatMode() { asm volatile("msr fpcr, %0" ::"r"(saved_) : "memory"); }

 private:
  unsigned long saved_;
#else
  StandardFloatMode() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~StandardFloatMode() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_;
#endif
};

}  // namespace foothill

/* normf, and enough of the mixed SIMD and SIMT dialect to run a kernel that calls it on a CPU.
 * Nothing here needs a library. */
#ifndef FOOTHILL_SIMT_API_MATH_FUNCTIONS_H
#define FOOTHILL_SIMT_API_MATH_FUNCTIONS_H

#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#pragma GCC diagnostic push
#ifdef __cplusplus
#pragma GCC diagnostic ignored "-Wold-style-cast"
#endif

/* A CPU has one address space and one kind of function. */
#define __simt_vf__
#define __launch_bounds__(...)
#define __gm__
#define __ubuf__

typedef struct {
  uint32_t x, y, z;
} foothill_dim3;

/* Weak, so that all of a program's files share them. */
__attribute__((weak)) __thread foothill_dim3 threadIdx = {0, 0, 0}, blockIdx = {0, 0, 0};
__attribute__((weak)) __thread foothill_dim3 blockDim = {1, 1, 1}, gridDim = {1, 1, 1};

/* Decided on the bits, which -ffast-math cannot assume away. */
static inline float foothill_normf_not_finite(int n, const float* a) {
  const uint32_t infinity = 0x7F800000u;
  uint32_t result = 0x7FC00000u;
  float value;
  for (int i = 0; i < n; ++i) {
    uint32_t bits;
    memcpy(&bits, a + i, sizeof bits);
    if ((bits & 0x7FFFFFFFu) == infinity) result = infinity;
  }
  memcpy(&value, &result, sizeof value);
  return value;
}

/* sqrt(a[0]^2 + ... + a[n-1]^2) within 1 ulp, or |a[0]| if n < 1. An infinity wins over a NaN. */
static inline float normf(int n, const float* a) {
  enum { block_length = 4096, lanes = 8 };
  const int count = n < 1 ? 1 : n;
  double total = 0;
  uint64_t bits;
  /* Adding block by block keeps the error of a long sum far below float's last place. */
  for (int done = 0; done < count;) {
    const int end = count - done < block_length ? count : done + block_length;
    double sums[lanes] = {0};
    for (; end - done >= lanes; done += lanes) {
      for (int i = 0; i < lanes; ++i) sums[i] += (double)a[done + i] * (double)a[done + i];
    }
    for (; done < end; ++done) sums[0] += (double)a[done] * (double)a[done];
    for (int i = 0; i < lanes; ++i) total += sums[i];
  }
  memcpy(&bits, &total, sizeof bits);
  return (bits >> 52 & 0x7FF) == 0x7FF ? foothill_normf_not_finite(count, a) : (float)sqrt(total);
}

#pragma GCC diagnostic pop

#ifdef __cplusplus
namespace foothill {

/* Runs each thread of each block in turn, on the calling thread. Returns 0, or 100000 with a
 * message on standard error if the counts are out of range. */
template <class Kernel, class... Arguments>
int launch(Kernel&& kernel, long long blocks, long long threads, Arguments&&... arguments) {
  if (blocks < 1 || blocks > INT32_MAX || threads < 1 || threads > 1024) {
    fprintf(stderr,
            "foothill: launch: %lld blocks of %lld threads; it needs at least one block, of 1 to "
            "1024 threads\n",
            blocks, threads);
    return 100000;
  }
  for (uint32_t block = 0; block < blocks; ++block) {
    for (uint32_t thread = 0; thread < threads; ++thread) {
      gridDim.x = static_cast<uint32_t>(blocks);
      blockDim.x = static_cast<uint32_t>(threads);
      blockIdx.x = block;
      threadIdx.x = thread;
      kernel(arguments...);
    }
  }
  return 0;
}

}  // namespace foothill
#endif

#endif

// Chooses the file of simd/isa/ for this compilation. portable.h says what each primitive does.
#pragma once

#if defined(__AVX512F__)
#include "simd/isa/avx512.h"
#elif defined(__AVX2__)
#include "simd/isa/avx2.h"
#elif defined(__x86_64__)
#include "simd/isa/sse2.h"
#elif defined(FOOTHILL_NEON)
#include "simd/isa/neon.h"
#else
#include "simd/isa/portable.h"
namespace foothill {
using namespace portable;
}
#endif

namespace foothill {
inline namespace FOOTHILL_ISA {

// Sixteen bytes of a cache line that will not be read again soon. The address must be aligned.
#ifdef __x86_64__
constexpr bool kHasStreamingStores = true;
INLINE void stream_bytes(void* address, const Bytes& bytes) {
  _mm_stream_si128(static_cast<__m128i*>(address), (__m128i)bytes.parts[0]);
}
#else
constexpr bool kHasStreamingStores = false;
INLINE void stream_bytes(void* address, const Bytes& bytes) { bytes.store(address); }
#endif

INLINE F64 widen(const F32& values) {
  float lanes[kLanes];
  values.store(lanes);
  return load_doubles(lanes);
}

// The top 16 bits of each lane.
template <class T>
INLINE I16 high_halves(const Vec<T>& values) {
  return narrow(values.template as<int32_t>() >> 16);
}

}  // namespace FOOTHILL_ISA
}  // namespace foothill

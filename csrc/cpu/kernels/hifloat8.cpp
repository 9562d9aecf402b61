// Converts whole arrays to and from HiFloat8.
#include "kernels/hifloat8.h"

#include <cmath>

#include "simd/formats8.h"
#include "threads.h"
#include "tile.h"

namespace foothill {
namespace {

constexpr int64_t kChunk = 4096;

INLINE F32 to_float32(const F32& values) { return values; }

// Truncates: rounding could lift a value that lies just under a tie onto it.
INLINE F32 to_float32(const F64& values) {
  constexpr uint64_t kFloat32Bits = ~uint64_t{0} << (52 - kFloatMantissaBits);
  return narrow((with_quiet_nans(values).as<uint64_t>() & kFloat32Bits).as<double>());
}

template <class Format>
LOOP void encode(const char* values, char* codes, int64_t count) {
  for_each_vector({0, count}, [&](int64_t i, auto lanes) {
    const F32 value = with_quiet_nans(to_float32(load<Format>(values, i, lanes)));
    store<HiFloat8<false>>(codes, i, value, lanes);
  });
}

float decode_magnitude(int code) {
  if (code == 0x6F) return INFINITY;
  if (code < 8) return code ? std::ldexp(1.0f, code - 23) : 0;
  const int exponent_bits = code >= 0x20 ? code / 0x20 + 1 : code / 0x10;
  const int mantissa_bits = std::min(3, 5 - exponent_bits), one = 1 << mantissa_bits;
  int exponent = 0;
  if (exponent_bits > 0) {
    const int field = code >> mantissa_bits, sign = 1 << (exponent_bits - 1);
    exponent = (sign | (field & (sign - 1))) * (field & sign ? -1 : 1);
  }
  return std::ldexp(static_cast<float>(one + code % one), exponent - mantissa_bits);
}

void decode(const char* codes, char* values, int64_t count) {
  static const auto table = [] {
    std::array<float, 256> all{};
    for (int code = 0; code < 0x80; ++code)
      all[code + 0x80] = -(all[code] = decode_magnitude(code));
    all[0x80] = std::numeric_limits<float>::quiet_NaN();
    return all;
  }();
  for (int64_t i = 0; i < count; ++i) {
    std::memcpy(values + i * sizeof(float), &table[static_cast<uint8_t>(codes[i])], sizeof(float));
  }
}

struct Worker {
  Tile from, to;

  Worker(const HiFloat8Plan& plan, const Addresses& addresses)
      : from(plan.from, addresses[0], 1, kChunk), to(plan.to, addresses[1], 1, kChunk) {}
};

}  // namespace

template <>
void run_kernel<kIsa>(const HiFloat8Plan& plan, const Addresses& addresses) {
  auto convert = decode;
  with_format<Float16, BFloat16, Float32, Float64>(
      plan.from.type, [&](auto format) { convert = encode<decltype(format)>; });
  const int64_t count = plan.from.columns.count();
  Team<Worker> team(threads_for(count, 5.0 * count), plan, addresses);
  team.split({0, count}, [&](Worker& worker, Range share) {
    for (int64_t first = share.begin; first < share.end; first += kChunk) {
      const Range chunk = share.piece(first, kChunk);
      worker.from.read({0, 1}, chunk);
      worker.to.place({0, 1}, chunk);
      convert(worker.from.row(0), worker.to.row(0), chunk.size());
      worker.to.write();
    }
  });
}

}  // namespace foothill

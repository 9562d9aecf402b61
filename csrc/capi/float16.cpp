// Programs convert whole arrays an element at a time, so these two stay out of Python. They use the
// kernels' own format.
#include "acl/acl.h"
#include "float_mode.h"
#include "simd/formats.h"

using namespace foothill;

aclFloat16 aclFloatToFloat16(float value) {
  volatile float input = value;  // keeps the arithmetic inside the mode
  const StandardFloatMode mode;
  aclFloat16 bits;
  store<Float16>(reinterpret_cast<char*>(&bits), 0, F32(input), 1);
  const volatile aclFloat16 result = bits;
  return result;
}

float aclFloat16ToFloat(aclFloat16 value) {
  const StandardFloatMode mode;
  const volatile aclFloat16 input = value;
  const aclFloat16 bits = input;
  const volatile float result =
      load<Float16>(reinterpret_cast<const char*>(&bits), 0, 1).parts[0][0];
  return result;
}

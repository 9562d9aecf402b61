// Reads floats from standard input, and writes normf of every prefix, from n = -1 on.
#include <vector>

#include "simt_api/math_functions.h"

__simt_vf__ __launch_bounds__(1024) inline void prefixes(__gm__ float* norms, int count,
                                                         __ubuf__ float* a) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
    norms[i] = normf(i - 1, a);
  }
}

int main() {
  std::vector<float> a;
  for (float value; fread(&value, sizeof value, 1, stdin) == 1;) a.push_back(value);
  std::vector<float> norms(a.size() + 2);
  const int count = static_cast<int>(norms.size());
  if (foothill::launch(prefixes, 1, 1025, nullptr, count, a.data()) == 0) return 1;
  if (foothill::launch(prefixes, 3, 1024, norms.data(), count, a.data()) != 0) return 1;
  return fwrite(norms.data(), sizeof(float), count, stdout) != norms.size();
}

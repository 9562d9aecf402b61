// How the device keeps one of foothill's CPU kernels, to launch it again. This is plain C, since
// the kernels come compiled in the wheel, and the device is compiled on the user's machine.
#pragma once

namespace foothill {

constexpr int kMostOperands = 16;

struct KeptKernel {
  // Returns false if the kernel has refused its operands' values, and so has written nothing.
  bool (*launch)(const KeptKernel*, char* const addresses[kMostOperands]);
  void (*release)(KeptKernel*);
};

struct KernelObserver {
  bool (*is_recording)();
  // Takes ownership of the kernel, which is about to run.
  void (*note)(KeptKernel*, char* const addresses[kMostOperands]);
};

}  // namespace foothill

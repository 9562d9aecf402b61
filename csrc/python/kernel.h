// A plan of any operator, as Python holds it.
#pragma once

#include <nanobind/nanobind.h>

#include <algorithm>
#include <memory>

#include "../device/kept_kernel.h"
#include "float_mode.h"
#include "isa.h"

namespace foothill {

static_assert(Addresses().size() == kMostOperands);

// The virtual device's, once that has started.
inline const KernelObserver* kernel_observer = nullptr;

class Kernel {
 public:
  void launch(const Addresses&) const;

  // The same, for a thread that does not hold the GIL.
  void execute(const Addresses& addresses) const {
    const StandardFloatMode mode;
    run_(plan_.get(), addresses);
  }

 protected:
  template <class Plan>
  explicit Kernel(std::shared_ptr<const Plan> plan)
      : plan_(std::move(plan)), run_([](const void* plan, const Addresses& addresses) {
          run(*static_cast<const Plan*>(plan), addresses);
        }) {}

 private:
  struct Kept;

  std::shared_ptr<const void> plan_;
  void (*run_)(const void* plan, const Addresses&);
};

struct Kernel::Kept : KeptKernel {
  explicit Kept(const Kernel& kernel) : KeptKernel{launch_again, destroy}, kernel(kernel) {}

  static bool launch_again(const KeptKernel* kept, char* const* given) {
    Addresses addresses;
    std::copy_n(given, addresses.size(), addresses.begin());
    try {
      static_cast<const Kept*>(kept)->kernel.execute(addresses);
      return true;
    } catch (const std::exception&) {
      return false;  // Python will run it again, and report this
    }
  }

  static void destroy(KeptKernel* kept) { delete static_cast<Kept*>(kept); }

  Kernel kernel;
};

inline void Kernel::launch(const Addresses& addresses) const {
  if (kernel_observer && kernel_observer->is_recording()) {
    kernel_observer->note(new Kept(*this), addresses.data());
  }
  const nanobind::gil_scoped_release unlocked;
  execute(addresses);
}

template <class Plan>
class KernelFor : public Kernel {
 public:
  template <class... Fields>
  explicit KernelFor(Fields... fields)
      : Kernel(std::make_shared<const Plan>(Plan{std::move(fields)...})) {}
};

}  // namespace foothill

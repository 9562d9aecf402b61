// A plan of any operator, as Python holds it.
#pragma once

#include <nanobind/nanobind.h>

#include "float_mode.h"
#include "isa.h"

namespace foothill {

class Kernel {
 public:
  virtual ~Kernel() = default;

  void launch(const Addresses& addresses) const {
    const nanobind::gil_scoped_release unlocked;
    const StandardFloatMode mode;
    execute(addresses);
  }

 private:
  virtual void execute(const Addresses&) const = 0;
};

template <class Plan>
class KernelFor : public Kernel {
 public:
  template <class... Fields>
  explicit KernelFor(Fields... fields) : plan_{std::move(fields)...} {}

 private:
  void execute(const Addresses& addresses) const override { run(plan_, addresses); }

  Plan plan_;
};

}  // namespace foothill

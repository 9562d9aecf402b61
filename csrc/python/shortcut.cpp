// Repeats a call that Python has accepted once, when its signature comes again. No rule lives here:
// whatever is new or doubtful goes back to Python. core/shortcut.py writes the recipes.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <memory>
#include <unordered_map>
#include <utility>

#include "kernel.h"
#include "pages.h"
#include "signature.h"

namespace foothill {
namespace {

constexpr size_t kMostRecipes = 512;

// Where an operand's address comes from: one of the call's arrays, a new array, or a constant.
struct Operand {
  int array;
  nb::object allocate;
  size_t bytes;
  uintptr_t address;
  int result;  // its place among the results, or -1 for an input
};

struct Recipe {
  nb::object kernel;  // a Kernel, or any function of the addresses
  std::vector<Operand> operands;
  size_t result_count;
  nb::object kept_alive;
};

class Shortcut {
 public:
  Shortcut(nb::object chosen_product, nb::object long_way)
      : chosen_product_(std::move(chosen_product)), long_way_(std::move(long_way)) {}

  nb::object call(nb::tuple arguments) {
    Signature signature;
    bool known = signature.add_product(chosen_product_);
    for (const nb::handle argument : arguments) known = known && signature.add(argument);
    if (!known) return long_way_(arguments, nb::none(), 0)[0];

    if (const auto found = entries_.find(signature.key); found != entries_.end()) {
      // Another thread may drop the entry while the kernel runs.
      const std::shared_ptr<Entry> entry = found->second;
      if (nb::object results = repeat(*entry, signature.arrays)) return results;
      return long_way_(arguments, nb::none(), 0)[0];
    }

    nb::list arrays;
    for (const Memory& memory : signature.arrays) arrays.append(memory.array);
    const nb::object answer = long_way_(arguments, arrays, signature.array_mentions);
    if (const auto recipe = nb::cast<std::optional<Recipe>>(answer[1])) {
      if (entries_.size() == kMostRecipes) std::exchange(entries_, {});
      const Kernel* kernel = nullptr;
      nb::try_cast(recipe->kernel, kernel);
      entries_[signature.key] = std::make_shared<Entry>(
          Entry{*recipe, kernel, {signature.constants.begin(), signature.constants.end()}});
    }
    return answer[0];
  }

 private:
  struct Entry {
    Recipe recipe;
    const Kernel* kernel;  // null if the recipe's is a Python function
    std::vector<nb::object> constants;
  };

  static bool stands_apart(const Memory& output, const Arrays& arrays) {
    return std::all_of(arrays.begin(), arrays.end(), [&](const Memory& other) {
      return &other == &output || other.high <= output.low || output.high <= other.low;
    });
  }

  static void launch(const Entry& entry, const Addresses& addresses) {
    if (entry.kernel) return entry.kernel->launch(addresses);
    nb::list integers;
    for (size_t i = 0; i < entry.recipe.operands.size(); ++i) {
      integers.append(reinterpret_cast<uintptr_t>(addresses[i]));
    }
    entry.recipe.kernel(*integers);
  }

  // Null if Python must decide.
  static nb::object repeat(const Entry& entry, const Arrays& arrays) {
    const std::vector<Operand>& operands = entry.recipe.operands;
    Addresses addresses{};
    nb::list results, given_tensors;
    for (size_t i = 0; i < entry.recipe.result_count; ++i) results.append(nb::none());
    for (size_t i = 0; i < operands.size(); ++i) {
      const Operand& operand = operands[i];
      const bool is_output = operand.result >= 0;
      nb::object array = nb::none();
      if (operand.array >= 0) {
        const Memory& memory = arrays[operand.array];
        // NumPy exports some writable arrays as read-only, so one key serves both kinds.
        if (is_output && (memory.is_read_only || !stands_apart(memory, arrays))) return {};
        array = nb::borrow(memory.array);
        addresses[i] = memory.address;
        if (is_output && memory.is_tensor) given_tensors.append(array);
      } else if (!operand.allocate.is_none()) {
        array = nb::steal(PyObject_CallNoArgs(operand.allocate.ptr()));
        if (!array && !PyErr_ExceptionMatches(PyExc_Exception)) throw nb::python_error();
        if (!array) return PyErr_Clear(), nb::object();
        if (!(addresses[i] = address_of(array))) return {};
        advise_huge_pages(reinterpret_cast<uintptr_t>(addresses[i]), operand.bytes);
      } else {
        addresses[i] = reinterpret_cast<char*>(operand.address);
      }
      if (is_output) results[operand.result] = array;
    }
    launch(entry, addresses);
    mark_written(given_tensors);
    return std::move(results);
  }

  nb::object chosen_product_, long_way_;
  std::unordered_map<Key, std::shared_ptr<Entry>, KeyHash> entries_;
};

}  // namespace

void bind_shortcut(nb::module_& module) {
  nb::class_<Operand>(module, "Operand")
      .def(nb::init<int, nb::object, size_t, uintptr_t, int>(), nb::arg("array") = -1,
           nb::arg("allocate") = nb::none(), nb::arg("size") = 0, nb::arg("address") = 0,
           nb::arg("result") = -1);
  nb::class_<Recipe>(module, "Recipe")
      .def(nb::init<nb::object, std::vector<Operand>, size_t, nb::object>());
  nb::class_<Shortcut>(module, "Shortcut")
      .def(nb::init<nb::object, nb::object>())
      .def("run", &Shortcut::call);
}

}  // namespace foothill

// Everything about a call's arguments that a check may depend on, apart from addresses.
#pragma once

#include <nanobind/nanobind.h>

#include <cstring>
#include <memory_resource>
#include <vector>

namespace foothill {

namespace nb = nanobind;

struct Memory {
  nb::handle array;
  char *address, *low, *high;
  bool is_tensor, is_read_only;
};

// One 64-bit word for each tag, number, size, stride or character.
using Key = std::pmr::vector<uint64_t>;
using Arrays = std::pmr::vector<Memory>;

struct KeyHash {
  size_t operator()(const Key& key) const {
    size_t hash = 0;
    for (const uint64_t word : key) hash = hash * 33 + word;
    return hash;
  }
};

class Signature {
  // A usual call's signature lies on the stack, since allocating would be a tenth of its time.
  char buffer_[2048];
  std::pmr::monotonic_buffer_resource memory_{buffer_, sizeof buffer_};

 public:
  Signature();

  // False for a value of a kind that is not known here. Such a call takes the long way.
  bool add(nb::handle value, bool nested = false);

  // The name in that ContextVar, or else in FOOTHILL_PRODUCT.
  bool add_product(nb::handle chosen_in_context);

  Key key{&memory_};
  // Each array once, in the order of first mention.
  Arrays arrays{&memory_};
  size_t array_mentions = 0;
  // The key holds these objects' addresses, so it is good only while they live.
  std::pmr::vector<nb::object> constants{&memory_};

 private:
  template <class T>
  void append(T value) {
    uint64_t word = 0;
    std::memcpy(&word, &value, sizeof value);
    key.push_back(word);
  }
  bool add_constant(nb::handle value);
  bool add_modes();
  bool add_numpy(nb::handle array);
  bool add_tensor(nb::handle tensor);
  template <class Size>
  Memory& add_memory(nb::handle array, bool is_tensor, void* address, int64_t element_size,
                     int rank, const Size* shape, const Size* strides, int64_t stride_unit);

  bool has_tensor_ = false;
};

// Of an array that foothill has just made.
char* address_of(nb::handle array);

void mark_written(const nb::list& tensors);

void bind_libraries(nb::module_&);

}  // namespace foothill

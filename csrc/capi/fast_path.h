// What the C library can do without Python. csrc/acl implements it, inside foothill._native.
//
// It only repeats what Python has accepted before, and never refuses a call. When it cannot be sure
// of one, it changes nothing and returns 0 or false. Python then gets the call, and has the words.
#pragma once

#include <cstdint>

namespace foothill {

// A C call, as call.h packs it.
struct PackedCall {
  const char* function;
  const char* letters;
  const uint64_t* words;
};

enum class Kind : int64_t { tensor, int_array, scalar, tensor_list, executor };

class FastPath {
 public:
  // Each takes the arguments of the aclCreate function of its kind, and returns a handle.
  virtual uint64_t create(Kind, const uint64_t* words) = 0;
  virtual bool destroy(Kind, uint64_t handle) = 0;
  // Only a Python that was running before the library can have chosen a product in a context.
  virtual bool first_phase(const PackedCall&, bool has_contexts) = 0;
  virtual bool second_phase(const PackedCall&) = 0;
  virtual bool synchronize(uint64_t stream) = 0;

 protected:
  ~FastPath() = default;
};

}  // namespace foothill

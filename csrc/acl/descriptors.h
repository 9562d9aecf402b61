// The descriptors that a C program has made. Each is kept as the words that were passed for it, so
// two calls with equal descriptors have equal keys. acl/descriptors.py reads the same words.
#pragma once

#include <algorithm>
#include <cstring>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "../capi/fast_path.h"
#include "pointers.h"
#include "shared_state.h"

namespace foothill::acl {

// 64-bit words, in a string for the sake of its hash.
using Words = std::string;

inline void append(Words& words, uint64_t word) {
  words.append(reinterpret_cast<const char*>(&word), sizeof word);
}

// False if the program's memory cannot be read.
inline bool append_bytes(Words& words, uintptr_t address, size_t size) {
  if (size && !is_accessible(address, size, false)) return false;
  if (size) words.append(reinterpret_cast<const char*>(address), size);
  return true;
}

// Every method needs the lock.
class Descriptors {
 public:
  struct Descriptor {
    Kind kind;
    Words words;
    Held in_python;  // made when Python first looks it up
  };

  struct Limits {
    size_t most_entries, most_tensors;
    std::unordered_map<int64_t, size_t> scalar_bytes;  // by aclDataType
  };

  Limits limits{};
  std::unordered_map<uint64_t, Descriptor> live;

  // Reads the arguments of an aclCreate function. A tensor's layout must be one that Python has
  // accepted, now or before.
  bool add(uint64_t handle, Kind kind, const uint64_t* arguments, bool is_accepted) {
    Words words;
    if (!read(kind, arguments, is_accepted, words)) return false;
    live.emplace(handle, Descriptor{kind, std::move(words), {}});
    return true;
  }

  // A list takes its tensors with it.
  bool destroy(Kind kind, uint64_t handle) {
    const auto found = live.find(handle);
    if (found == live.end() || found->second.kind != kind) return false;
    if (kind == Kind::tensor_list) {
      std::vector<uint64_t> tensors = members(found->second.words);
      std::sort(tensors.begin(), tensors.end());
      const bool has_twins = std::adjacent_find(tensors.begin(), tensors.end()) != tensors.end();
      if (has_twins || !are_live_tensors(tensors)) return false;
      for (const uint64_t tensor : tensors) live.erase(tensor);
    }
    live.erase(found);
    return true;
  }

  // False if the handle is not live here. Null is a valid one.
  bool append_to_key(Words& key, uint64_t handle) const {
    if (!handle) return append(key, ~uint64_t{0}), true;
    const auto found = live.find(handle);
    if (found == live.end()) return false;
    const Descriptor& descriptor = found->second;
    append(key, uint64_t(descriptor.kind) << 32 | descriptor.words.size());
    if (descriptor.kind != Kind::tensor_list) return key.append(descriptor.words), true;
    for (const uint64_t tensor : members(descriptor.words)) {
      if (!append_to_key(key, tensor)) return false;
    }
    return true;
  }

 private:
  static constexpr size_t kMostLayouts = 1 << 16;

  static std::vector<uint64_t> members(const Words& list) {
    std::vector<uint64_t> handles(list.size() / sizeof(uint64_t));
    std::copy(list.begin(), list.end(), reinterpret_cast<char*>(handles.data()));
    return handles;
  }

  bool are_live_tensors(const std::vector<uint64_t>& handles) const {
    return std::all_of(handles.begin(), handles.end(), [&](uint64_t handle) {
      const auto found = live.find(handle);
      return found != live.end() && found->second.kind == Kind::tensor;
    });
  }

  bool read(Kind kind, const uint64_t* arguments, bool is_accepted, Words& words) {
    const uint64_t values = arguments[0], count = arguments[1];
    switch (kind) {
      case Kind::tensor: return read_tensor(arguments, is_accepted, words);
      case Kind::int_array:
        return count <= limits.most_entries && append_bytes(words, values, 8 * count);
      case Kind::tensor_list:
        return count <= limits.most_tensors && append_bytes(words, values, 8 * count) &&
               are_live_tensors(members(words));
      default: {
        const auto type = limits.scalar_bytes.find(int64_t(arguments[1]));
        append(words, arguments[1]);
        return type != limits.scalar_bytes.end() && append_bytes(words, values, type->second);
      }
    }
  }

  // The words are the rank, type, offset, format, sizes, strides if there are any, and address.
  bool read_tensor(const uint64_t* arguments, bool is_accepted, Words& words) {
    enum { kSizes, kRank, kType, kStrides, kOffset, kFormat, kData = 8 };
    const uint64_t rank = arguments[kRank], strides = arguments[kStrides];
    if (rank > limits.most_entries) return false;
    words.reserve(8 * (5 + 2 * rank));
    for (const int field : {kRank, kType, kOffset, kFormat}) append(words, arguments[field]);
    if (!append_bytes(words, arguments[kSizes], 8 * rank)) return false;
    if (strides && !append_bytes(words, strides, 8 * rank)) return false;
    if (is_accepted) {
      if (layouts_.size() == kMostLayouts) layouts_.clear();
      layouts_.insert(words);
    } else if (!layouts_.count(words)) {
      return false;
    }
    append(words, arguments[kData]);
    return true;
  }

  std::unordered_set<Words> layouts_;
};

}  // namespace foothill::acl

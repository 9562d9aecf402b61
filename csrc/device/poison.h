// Memory that was never written holds poison, so that a result which depends on it is wrong on
// every run. Each block that may hold some has a tag, which follows the poison into results.
#pragma once

#include "twins.h"

namespace foothill::npu {

// Only so much at each end of a block is poisoned, so that a large cache costs the host little.
constexpr size_t kMostPoison = 16 * kMiB;

// NaN in every floating-point type. Integers get a large number, since -1 is a valid index.
inline int poison_byte(at::ScalarType type) {
  if (type == at::kBool) return 1;
  return c10::isFloatingType(type) || c10::isComplexType(type) ? 0xFF : 0x7F;
}

inline void tag(Block& block, const char* cause, const char* line, int64_t bytes) {
  block.poison.line = line;
  block.poison.bytes_left = bytes;
  block.poison.cause = cause;
}

// Poisons a storage from the byte `first` on. `cause` is what left it unwritten, for a message.
inline void poison(const c10::Storage& storage, size_t first, at::ScalarType type,
                   const char* cause) {
  Block* const block = block_of(storage);
  if (!block || first >= storage.nbytes() || inside_fused_call || mode() == Mode::kOff) return;
  char* const data = static_cast<char*>(storage.mutable_data()) + first;
  const size_t bytes = storage.nbytes() - first;
  const size_t head = std::min(bytes, kMostPoison), tail = std::min(bytes - head, kMostPoison);
  std::memset(data, poison_byte(type), head);
  std::memset(data + bytes - tail, poison_byte(type), tail);
  tag(*block, cause, here().line, bytes);
}

inline bool may_hold_poison(const at::Tensor& tensor) {
  const Block* const block = block_under(tensor);
  return block && block->poison.cause;
}

// Narrow integers never count, since their poison is an ordinary value.
inline bool holds_poison(const at::Tensor& tensor) {
  const c10::InferenceMode below_autograd;
  const at::Tensor twin = host_twin(tensor);
  switch (tensor.scalar_type()) {
    case at::kInt: return twin.eq(0x7F7F7F7F).any().item<bool>();
    case at::kLong: return twin.eq(int64_t{0x7F7F7F7F7F7F7F7F}).any().item<bool>();
    case at::kHalf:
    case at::kBFloat16:
    case at::kFloat:
    case at::kDouble: return twin.max().isnan().item<bool>();
    default: return false;
  }
}

inline void pass_tag(const at::Tensor& from, const at::Tensor& to) {
  const PoisonTag& source = block_under(from)->poison;
  tag(*block_under(to), source.cause, source.line, to.nbytes());
}

// The count is rough, as the same bytes may be written twice. That can only lose a tag.
inline void note_clean_write(const at::Tensor& tensor) {
  PoisonTag& tag = block_under(tensor)->poison;
  if (tag.cause && (tag.bytes_left -= tensor.nbytes()) <= 0) tag.cause = nullptr;
}

// It says where the poison came from, and never throws: a right program may read a buffer's
// padding, or a warm-up's result, and ignore it.
inline void note_host_read(const at::Tensor& tensor, const Site& site) {
  if (!may_hold_poison(tensor) || !holds_poison(tensor)) return;
  const PoisonTag& tag = block_under(tensor)->poison;
  if (const char* cause = tag.cause) {
    Fault{"poison",
          {"Tensor: " + described(tensor),
           c10::str("First: ", cause, " leaves memory unwritten, at ", Site{tag.line}.text()),
           "Then: the host reads what came of it, at " + site.text()}}
        .report();
  }
}

}  // namespace foothill::npu

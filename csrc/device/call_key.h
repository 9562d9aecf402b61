// All that a torch_npu call's checks and plans can depend on, apart from values on the device.
#pragma once

#include "arguments.h"
#include "pinned_memory.h"
#include "twins.h"

namespace foothill::npu {

// The ContextVar in which `foothill.product` keeps its choice.
inline PyObject* chosen_product = nullptr;

class CallKey {
 public:
  explicit CallKey(Arguments arguments) {
    bytes.reserve(512);
    is_complete = add_product() && std::ranges::all_of(arguments, [&](const c10::IValue& value) {
                    return value.isTensor() ? add(value.toTensor()) : add_attribute(value);
                  });
    is_complete &= !tensors.empty();
  }

  std::string bytes;
  bool is_complete;                          // if not, the call cannot be repeated
  c10::SmallVector<at::Tensor, 12> tensors;  // those on the device

 private:
  static constexpr int64_t kLongestList = 4096;

  void append(int64_t word) { bytes.append(reinterpret_cast<const char*>(&word), sizeof word); }
  void append(std::string_view text) { append(text.size()), bytes += text; }

  bool add_product() {
    if (!PyGILState_GetThisThreadState()) return false;
    const WithGil gil;
    PyObject* found = nullptr;
    if (PyContextVar_Get(chosen_product, nullptr, &found)) return PyErr_Clear(), false;
    const PythonObject chosen(found);
    const char* const name = chosen ? PyUnicode_AsUTF8(found) : std::getenv("FOOTHILL_PRODUCT");
    append(name ? name : "");
    return true;
  }

  bool add_attribute(const c10::IValue& value) {
    if (value.isNone()) {
      bytes += 'n';
    } else if (value.isBool()) {
      bytes += value.toBool() ? 't' : 'f';
    } else if (value.isInt()) {
      bytes += 'i', append(value.toInt());
    } else if (value.isDouble()) {
      bytes += 'd', append(c10::bit_cast<int64_t>(value.toDouble()));
    } else if (value.isString()) {
      bytes += 's', append(value.toStringRef());
    } else if (value.isList() && value.toListRef().size() <= kLongestList) {
      bytes += 'l', append(value.toListRef().size());
      return std::ranges::all_of(value.toListRef(),
                                 [&](auto& item) { return add_attribute(item); });
    } else {
      return false;
    }
    return true;
  }

  bool add(const at::Tensor& tensor) {
    if (!tensor.defined()) return add_attribute({});
    if (!tensor.has_storage() || tensor.is_nested() || tensor._is_zerotensor()) return false;
    bytes += 'T', append(tensor.key_set().raw_repr()), append(tensor.get_device());
    append(static_cast<int64_t>(tensor.scalar_type())), append(tensor.dim());
    for (const int64_t size : tensor.sizes()) append(size);
    for (const int64_t stride : tensor.strides()) append(stride);
    if (tensor.numel() && bytes_needed(tensor) > tensor.storage().nbytes()) return false;
    return tensor.is_privateuseone() ? add_memory(tensor) : add_lengths(tensor);
  }

  // Which earlier argument it shares a block with, and how far apart the two begin.
  bool add_memory(const at::Tensor& tensor) {
    const Block* const block = block_under(tensor);
    if (!block && tensor.numel()) return false;
    const auto first = std::ranges::find(tensors, block, block_under);
    append(first - tensors.begin());
    if (block && first != tensors.end()) {
      append(static_cast<const char*>(tensor.const_data_ptr()) -
             static_cast<const char*>(first->const_data_ptr()));
    }
    append(
        std::ranges::find(tensors, tensor.unsafeGetTensorImpl(), &at::Tensor::unsafeGetTensorImpl) -
        tensors.begin());
    tensors.push_back(tensor);
    return true;
  }

  // A tensor on the host is a list of lengths. If it is pinned, a copy may still be writing it.
  bool add_lengths(const at::Tensor& tensor) {
    if (!tensor.is_cpu() || !tensor.is_contiguous() || tensor.numel() > kLongestList) return false;
    if (is_pinned(tensor)) return false;
    append({static_cast<const char*>(tensor.const_data_ptr()), tensor.nbytes()});
    return true;
  }
};

}  // namespace foothill::npu

// A twin is a CPU tensor over an npu tensor's memory. CPU kernels run on twins, so nothing is
// copied, and the npu tensor itself, which other threads may be reading, is never relabelled.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/util/SmallVector.h>

#include "limits.h"
#include "memory.h"

namespace foothill::npu {

// The same view as `like`, over another storage and on that storage's device.
inline at::Tensor view_over(c10::Storage storage, const at::Tensor& like) {
  using Key = c10::DispatchKey;
  constexpr c10::DispatchKeySet kLazyBits({Key::Conjugate, Key::Negative, Key::ZeroTensor});
  const auto backend = storage.device_type() == kNpu ? Key::PrivateUse1 : Key::CPU;
  const auto keys = c10::DispatchKeySet(backend) | (like.key_set() & kLazyBits);
  at::Tensor view =
      at::detail::make_tensor<c10::TensorImpl>(std::move(storage), keys, like.dtype());
  c10::TensorImpl* impl = view.unsafeGetTensorImpl();
  impl->set_sizes_and_strides(like.sizes(), like.strides(), like.storage_offset());
  if (like.unsafeGetTensorImpl()->is_wrapped_number()) impl->set_wrapped_number(true);
  return view;
}

inline c10::Storage twin_storage(const c10::Storage& storage, c10::Allocator* allocator) {
  void* data = storage.mutable_data();
  Block* block = block_of(storage);
  c10::DataPtr pointer = block ? pointer_owned_by(BlockPtr::reclaim_copy(block), data, c10::kCPU)
                               : pointer_owned_by(reference_to(storage), data, c10::kCPU);
  return {c10::Storage::use_byte_size_t(), storage.nbytes(), std::move(pointer), allocator,
          storage.resizable()};
}

// How far into its storage a tensor with elements reaches.
inline size_t bytes_needed(const at::Tensor& tensor) {
  int64_t last = tensor.storage_offset();
  const auto sizes = tensor.sizes(), strides = tensor.strides();
  for (size_t axis = 0; axis < sizes.size(); ++axis) last += (sizes[axis] - 1) * strides[axis];
  return (last + 1) * tensor.itemsize();
}

// FSDP and offloading libraries free a tensor's storage and keep the tensor. A CPU kernel would
// crash on it.
inline void check_has_memory(const at::Tensor& tensor) {
  if (tensor.numel() == 0 || tensor._is_zerotensor()) return;
  const size_t needed = bytes_needed(tensor), held = tensor.storage().nbytes();
  TORCH_CHECK(needed <= held, "an npu tensor of shape ", tensor.sizes(), " needs ", needed,
              " bytes, but its storage has been resized to ", held);
}

inline at::Tensor host_twin(const at::Tensor& tensor) {
  TORCH_CHECK(tensor.is_privateuseone(), "expected an npu tensor, but got one on ",
              tensor.device());
  check_has_memory(tensor);
  return view_over(twin_storage(tensor.storage(), allocator_for_out), tensor);
}

// Moves a CPU storage that nobody else holds to the current device, without copying.
inline void adopt(const c10::Storage& storage) {
  const c10::Device device(kNpu, current_device);
  if (storage.data()) {
    auto block = c10::make_intrusive<Block>(storage.nbytes());
    block->memory = storage.set_data_ptr({});
    storage.set_data_ptr_noswap(pointer_to(std::move(block), device));
  } else {
    storage.set_data_ptr_noswap({nullptr, device});
  }
  storage.unsafeGetStorageImpl()->set_allocator(device_allocator);
}

// The twins of one call. Each storage and each tensor has only one, so that PyTorch's checks for
// overlapping arguments still work.
class Twins {
 public:
  explicit Twins(c10::Allocator* allocator) : allocator_(allocator) {}

  const c10::Storage& of(const c10::Storage& real) {
    for (const auto& pair : storages_) {
      if (pair.real.is_alias_of(real)) return pair.twin;
    }
    storages_.push_back({real, twin_storage(real, allocator_), real.data()});
    return storages_.back().twin;
  }

  const at::Tensor& of(at::Tensor real, bool is_written) {
    for (auto& pair : tensors_) {
      if (pair.real.is_same(real)) {
        pair.is_written |= is_written;
        return pair.twin;
      }
    }
    at::Tensor twin = view_over(of(real.storage()), real);
    tensors_.push_back({std::move(real), std::move(twin), is_written});
    return tensors_.back().twin;
  }

  // Repeats on the npu tensors what `out=`, `resize_` or `set_` did to their twins.
  void write_back() {
    for (auto& [real, twin, original_data] : storages_) {
      if (twin.data() == original_data) continue;
      // The real storage takes the new memory, so that its older views follow.
      c10::DataPtr grown = twin.set_data_ptr({});
      grown.unsafe_set_device(real.device());
      real.set_data_ptr_noswap(std::move(grown));
      real.set_nbytes(twin.nbytes());
      twin.set_nbytes(0);
    }
    for (const auto& [real, twin, is_written] : tensors_) {
      if (is_written) copy_geometry(twin, real);
    }
  }

  // What the caller gets for one of the kernel's results.
  at::Tensor result_for(at::Tensor result) {
    for (const auto& pair : tensors_) {
      if (pair.twin.is_same(result)) return pair.real;
    }
    TORCH_CHECK_NOT_IMPLEMENTED(
        result.layout() == at::kStrided && !result.is_nested() && !result.is_quantized(),
        "the virtual npu device has no sparse, quantized or nested tensors");
    if (const c10::Storage* real = real_storage(result.storage())) return view_over(*real, result);

    check_new_tensor(result.scalar_type());
    // A custom operator may return a tensor that it also keeps, and that one must stay on the CPU.
    if (result.use_count() > 1 || result.storage().use_count() > 1) result = result.clone();
    adopt(result.storage());
    c10::TensorImpl* impl = result.unsafeGetTensorImpl();
    impl->set_storage_keep_dtype(result.storage());  // this sets the tensor's device
    impl->_change_backend_component_keys(result.device());
    return result;
  }

 private:
  const c10::Storage* real_storage(const c10::Storage& twin) const {
    for (const auto& pair : storages_) {
      if (pair.twin.is_alias_of(twin)) return &pair.real;
    }
    return nullptr;
  }

  // It writes only what has changed, since in-place kernels may run on one tensor in two threads.
  void copy_geometry(const at::Tensor& twin, const at::Tensor& real) const {
    c10::TensorImpl* impl = real.unsafeGetTensorImpl();
    const c10::Storage* storage = real_storage(twin.storage());
    if (!storage) {
      storage = &twin.storage();
      if (storage->device_type() != kNpu) adopt(*storage);
    }
    if (!storage->is_alias_of(real.storage())) impl->set_storage_keep_dtype(*storage);
    if (twin.sizes() != real.sizes() || twin.strides() != real.strides() ||
        twin.storage_offset() != real.storage_offset()) {
      impl->set_sizes_and_strides(twin.sizes(), twin.strides(), twin.storage_offset());
    }
    if (twin.is_conj() != real.is_conj()) impl->_set_conj(twin.is_conj());
    if (twin.is_neg() != real.is_neg()) impl->_set_neg(twin.is_neg());
  }

  struct StoragePair {
    c10::Storage real, twin;
    const void* original_data;
  };
  struct TensorPair {
    at::Tensor real, twin;
    bool is_written;
  };
  c10::Allocator* allocator_;  // for a storage that the kernel grows
  c10::SmallVector<StoragePair, 6> storages_;
  c10::SmallVector<TensorPair, 6> tensors_;
};

}  // namespace foothill::npu

#include "signature.h"

#include <nanobind/ndarray.h>

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <utility>

namespace foothill {
namespace {

// The table behind `__dlpack_c_exchange_api__`, in major version 1 of DLPack.
struct ExchangeApi {
  uint32_t major, minor;
  void *older, *allocate, *export_owning, *import_owning;
  int (*describe)(void* object, nb::dlpack::dltensor*);
};

// Functions of PyTorch's C interface. Each takes the address of a word that holds `tensor._cdata`.
struct Getters {
  int32_t (*type)(void**, int32_t*);
  int32_t (*storage_bytes)(void**, int64_t*);
  int32_t (*storage_offset)(void**, int64_t*);
};

// Python registers each library. These references are never released.
struct {
  nb::handle array, dtype;
} numpy;

struct {
  nb::handle tensor, parameter, dtype, increment_versions, forward_ad;
  // Functions of no arguments. While any of the first is true, no call is repeated.
  std::vector<nb::handle> tracers, modes;
  const ExchangeApi* api;
  Getters getters;
} pytorch;

nb::handle interned(const char* name) { return PyUnicode_InternFromString(name); }

nb::object call_method(nb::handle object, nb::handle name) {
  PyObject* result = PyObject_CallMethodNoArgs(object.ptr(), name.ptr());
  if (!result) throw nb::python_error();
  return nb::steal(result);
}

// Asks for no format, since NumPy has none for bfloat16.
struct Buffer : Py_buffer {
  explicit Buffer(nb::handle array) {
    if (PyObject_GetBuffer(array.ptr(), this, PyBUF_STRIDES) != 0) throw nb::python_error();
  }
  Buffer(const Buffer&) = delete;
  ~Buffer() { PyBuffer_Release(this); }
};

bool is_tensor(nb::handle value) {
  return value.type().is(pytorch.tensor) || value.type().is(pytorch.parameter);
}

// Strides count elements.
struct Description {
  static constexpr int kMostAxes = 16;
  char* address;
  int device_type, device_index, rank;
  int64_t element_size, shape[kMostAxes], strides[kMostAxes];
};

bool describe_through_dlpack(nb::handle tensor, Description& result) {
  nb::dlpack::dltensor t;
  if (pytorch.api->describe(tensor.ptr(), &t) != 0) return PyErr_Clear(), false;
  if (t.ndim > Description::kMostAxes) return false;
  result.address = static_cast<char*>(t.data) + t.byte_offset;
  result.device_type = t.device.device_type, result.device_index = t.device.device_id;
  result.rank = t.ndim, result.element_size = t.dtype.bits / 8;
  std::copy_n(t.shape, t.ndim, result.shape);
  std::copy_n(t.strides, t.ndim, result.strides);
  return true;
}

// Slower, for a PyTorch from before the exchange table. Sparse and nested tensors raise here.
bool describe_through_methods(nb::handle tensor, Description& result) {
  static const nb::handle kAddress = interned("data_ptr"), kShape = interned("shape"),
                          kStrides = interned("stride"), kSize = interned("element_size"),
                          kIsCuda = interned("is_cuda"), kIndex = interned("get_device");
  try {
    const nb::object shape = nb::getattr(tensor, kShape), strides = call_method(tensor, kStrides);
    if ((result.rank = PyTuple_GET_SIZE(shape.ptr())) > Description::kMostAxes) return false;
    for (int axis = 0; axis < result.rank; ++axis) {
      result.shape[axis] = nb::cast<int64_t>(nb::handle(PyTuple_GET_ITEM(shape.ptr(), axis)));
      result.strides[axis] = nb::cast<int64_t>(nb::handle(PyTuple_GET_ITEM(strides.ptr(), axis)));
    }
    result.address = reinterpret_cast<char*>(nb::cast<uintptr_t>(call_method(tensor, kAddress)));
    result.element_size = nb::cast<int64_t>(call_method(tensor, kSize));
    result.device_index = nb::cast<int>(call_method(tensor, kIndex));
    result.device_type = result.device_index >= 0 && nb::getattr(tensor, kIsCuda).is(Py_True);
    return true;
  } catch (const nb::python_error& failure) {
    if (!failure.matches(PyExc_Exception)) throw;
    return false;
  }
}

// False for a tensor that has no memory.
bool describe(nb::handle tensor, Description& result) {
  const auto how = pytorch.api ? describe_through_dlpack : describe_through_methods;
  return how(tensor, result) && result.address;
}

// DLPack has no storage, and gives several of PyTorch's types one code.
struct Storage {
  int64_t type, bytes, offset;
};

std::optional<Storage> storage_of(nb::handle tensor) {
  static const nb::handle kImplementation = interned("_cdata"), kDtype = interned("dtype"),
                          kStorage = interned("untyped_storage"), kBytes = interned("nbytes"),
                          kOffset = interned("storage_offset");
  const auto& [type_of, bytes_of, offset_of] = pytorch.getters;
  if (!type_of) {  // a dtype lives as long as PyTorch does, so its address will do
    return Storage{reinterpret_cast<int64_t>(nb::getattr(tensor, kDtype).ptr()),
                   nb::cast<int64_t>(call_method(call_method(tensor, kStorage), kBytes)),
                   nb::cast<int64_t>(call_method(tensor, kOffset))};
  }
  void* word = PyLong_AsVoidPtr(nb::getattr(tensor, kImplementation).ptr());
  int32_t type;
  int64_t bytes, offset;
  if (type_of(&word, &type) || bytes_of(&word, &bytes) || offset_of(&word, &offset)) return {};
  return Storage{type, bytes, offset};
}

}  // namespace

Signature::Signature() {
  key.reserve(120);
  arrays.reserve(12);
  constants.reserve(12);
}

bool Signature::add(nb::handle value, bool nested) {
  constexpr Py_ssize_t kLongestSequence = 8, kLongestText = 32;
  PyObject* object = value.ptr();
  const nb::handle type = value.type();
  if (value.is_none() || PyBool_Check(object)) return append('s'), append(object), true;
  if (type.is(numpy.array) || is_tensor(value)) {
    ++array_mentions;
    for (size_t i = 0; i < arrays.size(); ++i) {
      if (arrays[i].array.is(value)) return append('='), append(i), true;
    }
    return type.is(numpy.array) ? add_numpy(value) : add_tensor(value);
  }
  if (PyFloat_CheckExact(object)) return append('f'), append(PyFloat_AS_DOUBLE(object)), true;
  if (PyLong_CheckExact(object)) {
    int overflow;
    return append('i'), append(PyLong_AsLongLongAndOverflow(object, &overflow)), !overflow;
  }
  if (PyUnicode_CheckExact(object)) {
    const Py_ssize_t length = PyUnicode_GET_LENGTH(object);
    if (!PyUnicode_IS_ASCII(object) || length > kLongestText) return false;
    append('t'), append(length);
    const auto* text = static_cast<const uint8_t*>(PyUnicode_DATA(object));
    key.insert(key.end(), text, text + length);
    return true;
  }
  if (PyTuple_Check(object) || PyList_CheckExact(object)) {
    const Py_ssize_t length = PySequence_Fast_GET_SIZE(object);
    if (nested || length > kLongestSequence) return false;
    append('('), append(length);
    for (Py_ssize_t i = 0; i < PySequence_Fast_GET_SIZE(object); ++i) {
      if (!add(PySequence_Fast_GET_ITEM(object, i), true)) return false;
    }
    return true;
  }
  const bool names_a_type =
      PyType_Check(object) || type.is(pytorch.dtype) || nb::isinstance(value, numpy.dtype);
  return names_a_type && add_constant(value);
}

bool Signature::add_product(nb::handle chosen_in_context) {
  PyObject* chosen = nullptr;
  if (PyContextVar_Get(chosen_in_context.ptr(), nullptr, &chosen) != 0) throw nb::python_error();
  if (chosen) return add(nb::steal(chosen));
  const char* name = std::getenv("FOOTHILL_PRODUCT");
  for (; name && *name; ++name) append(*name);
  return append('\0'), true;
}

bool Signature::add_modes() {
  static const nb::handle kLevel = interned("_current_level");
  const auto is_on = [](nb::handle function) {
    const nb::object answer = nb::steal(PyObject_CallNoArgs(function.ptr()));
    if (!answer) throw nb::python_error();
    return PyObject_IsTrue(answer.ptr()) != 0;
  };
  if (std::any_of(pytorch.tracers.begin(), pytorch.tracers.end(), is_on)) return false;
  for (const nb::handle mode : pytorch.modes) append(is_on(mode));
  return nb::cast<int64_t>(nb::getattr(pytorch.forward_ad, kLevel)) < 0;
}

bool Signature::add_constant(nb::handle value) {
  append('c'), append(value.ptr());
  constants.push_back(nb::borrow(value));
  return true;
}

template <class Size>
Memory& Signature::add_memory(nb::handle array, bool is_tensor, void* address, int64_t element_size,
                              int rank, const Size* shape, const Size* strides,
                              int64_t stride_unit) {
  append(rank);
  int64_t low = 0, high = element_size;
  for (int axis = 0; axis < rank; ++axis) {
    append(shape[axis]), append(strides[axis]);
    const int64_t reach = shape[axis] ? (shape[axis] - 1) * strides[axis] * stride_unit : 0;
    (reach < 0 ? low : high) += reach;
  }
  char* start = static_cast<char*>(address);
  return arrays.emplace_back(Memory{array, start, start + low, start + high, is_tensor, false});
}

bool Signature::add_numpy(nb::handle array) {
  static const nb::handle kDtype = interned("dtype");
  const Buffer buffer(array);
  append('N');
  Memory& memory = add_memory(array, false, buffer.buf, buffer.itemsize, buffer.ndim, buffer.shape,
                              buffer.strides, 1);
  memory.is_read_only = buffer.readonly;
  return add_constant(nb::getattr(array, kDtype));
}

// These two members are found by name, as the checks in Python find them, so both see any override.
bool Signature::add_tensor(nb::handle tensor) {
  static const nb::handle kRequiresGrad = interned("requires_grad"), kIsNeg = interned("is_neg");
  if (!std::exchange(has_tensor_, true) && !add_modes()) return false;
  Description t;
  if (!describe(tensor, t)) return false;
  const std::optional<Storage> storage = storage_of(tensor);
  if (!storage) return false;
  append('T'), append(t.device_type), append(t.device_index), append(storage->type);
  const int64_t size = t.element_size;
  const Memory& memory =
      add_memory(tensor, true, t.address, size, t.rank, t.shape, t.strides, size);
  append(nb::getattr(tensor, kRequiresGrad).is(Py_True));
  append(call_method(tensor, kIsNeg).is(Py_True));
  return storage->offset * size + (memory.high - memory.address) <= storage->bytes;
}

char* address_of(nb::handle array) {
  if (!is_tensor(array)) return static_cast<char*>(Buffer(array).buf);
  Description description;
  return describe(array, description) ? description.address : nullptr;
}

void mark_written(const nb::list& tensors) {
  if (tensors.size()) pytorch.increment_versions(tensors);
}

void bind_libraries(nb::module_& module) {
  nb::module_ np = nb::module_::import_("numpy");
  numpy = {nb::getattr(np, "ndarray").release(), nb::getattr(np, "dtype").release()};
  module.def("register_pytorch", [](nb::object tensor, nb::object parameter, nb::object dtype,
                                    nb::object increment_versions, nb::object forward_ad,
                                    nb::list tracers, nb::list modes) {
    const nb::object table = nb::getattr(tensor, "__dlpack_c_exchange_api__", nb::none());
    const ExchangeApi* api = nullptr;
    if (nb::isinstance<nb::capsule>(table)) {
      api = static_cast<const ExchangeApi*>(nb::cast<nb::capsule>(table).data());
      if (api->major != 1 || !api->describe) api = nullptr;
    }
    const auto kept = [](const nb::list& functions) {
      std::vector<nb::handle> handles;
      for (const nb::handle function : functions) handles.push_back(function.inc_ref());
      return handles;
    };
    pytorch = {tensor.release(),
               parameter.release(),
               dtype.release(),
               increment_versions.release(),
               forward_ad.release(),
               kept(tracers),
               kept(modes),
               api,
               {}};
  });
  module.def("register_pytorch_getters", [](uintptr_t type, uintptr_t bytes, uintptr_t offset) {
    pytorch.getters = {reinterpret_cast<decltype(Getters::type)>(type),
                       reinterpret_cast<decltype(Getters::storage_bytes)>(bytes),
                       reinterpret_cast<decltype(Getters::storage_offset)>(offset)};
  });
  module.def("buffer_address",
             [](nb::handle array) { return reinterpret_cast<uintptr_t>(Buffer(array).buf); });
}

}  // namespace foothill

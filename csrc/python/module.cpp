// foothill._native: the kernels' plans, the two settings, and access to arrays' memory.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <cstdlib>

#include "kernel.h"
#include "pages.h"
#include "plans.h"
#include "signature.h"
#include "threads.h"

namespace foothill {

void bind_numpy_pool(nb::module_&);
void bind_shortcut(nb::module_&);
namespace acl {
void bind(nb::module_);
}

namespace {

template <class Plan, class... Fields>
void bind_plan(nb::module_& module, const char* name) {
  nb::class_<KernelFor<Plan>, Kernel>(module, name).def(nb::init<Fields...>());
}

void launch(const Kernel& kernel, nb::args arguments) {
  Addresses addresses{};
  for (size_t i = 0; i < arguments.size(); ++i) {
    addresses.at(i) = reinterpret_cast<char*>(nb::cast<uintptr_t>(arguments[i]));
  }
  kernel.launch(addresses);
}

void translate_refusal(const std::exception_ptr& exception, void*) {
  try {
    std::rethrow_exception(exception);
  } catch (const Refusal& refusal) {
    const nb::object error = nb::module_::import_("foothill.core.errors").attr("AclError");
    PyErr_SetString(error.ptr(), refusal.what());
  }
}

using Table = nb::ndarray<const int32_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

void construct_spans(Spans* spans, const Table& begin, const Table& end) {
  new (spans)
      Spans({begin.data(), begin.data() + begin.size()}, {end.data(), end.data() + end.size()});
}

nb::tuple read_dlpack(nb::ndarray<nb::ro, nb::device::cpu> array) {
  const std::vector<int64_t> shape(array.shape_ptr(), array.shape_ptr() + array.ndim());
  const std::vector<int64_t> strides(array.stride_ptr(), array.stride_ptr() + array.ndim());
  const nb::dlpack::dtype type = array.dtype();
  const nb::capsule owner(new auto(array),
                          [](void* held) noexcept { delete static_cast<decltype(array)*>(held); });
  return nb::make_tuple(reinterpret_cast<uintptr_t>(array.data()), shape, strides,
                        nb::make_tuple(type.code, type.bits, type.lanes), owner);
}

}  // namespace

NB_MODULE(_native, module) {
  nb::set_leak_warnings(false);  // cached plans may outlive the interpreter
  nb::enum_<Type>(module, "Type")
      .value("float16", Type::float16)
      .value("bfloat16", Type::bfloat16)
      .value("float32", Type::float32)
      .value("float64", Type::float64)
      .value("int32", Type::int32)
      .value("int8", Type::int8)
      .value("hifloat8", Type::hifloat8)
      .value("float8_e5m2", Type::float8_e5m2)
      .value("float8_e4m3fn", Type::float8_e4m3fn)
      .value("uint8", Type::uint8)
      .value("int64", Type::int64);
  nb::class_<Axes>(module, "Axes").def(nb::init<std::vector<std::pair<int64_t, int64_t>>>());
  nb::class_<Matrix>(module, "Matrix").def(nb::init<Type, Axes, Axes>());
  nb::class_<Volume>(module, "Volume").def(nb::init<Type, Axes, int64_t, int64_t, Axes>());
  nb::class_<Heads>(module, "Heads").def(nb::init<Type, int64_t, int64_t, int64_t, Axes>());
  nb::class_<Sequence>(module, "AttentionSequence")
      .def(nb::init<int64_t, int64_t, int64_t, int64_t, int64_t, int64_t, int64_t>());
  nb::class_<Paging>(module, "Paging").def(nb::init<Matrix, int64_t, int64_t>());
  nb::class_<Spans>(module, "Spans").def("__init__", construct_spans);

  nb::class_<Kernel>(module, "Kernel").def("__call__", launch);
  bind_plan<AddRmsNormQuantPlan, std::vector<std::optional<Matrix>>, double, bool, bool,
            std::vector<std::string>>(module, "AddRmsNormQuant");
  bind_plan<DynamicQuantPlan, std::vector<std::optional<Matrix>>, double, double>(module,
                                                                                  "DynamicQuant");
  bind_plan<RmsNormBackwardPlan, Matrix, Matrix, Matrix, Matrix, Matrix, Matrix>(module,
                                                                                 "RmsNormBackward");
  bind_plan<SwigluPlan, Matrix, Matrix>(module, "Swiglu");
  bind_plan<SwigluBackwardPlan, Matrix, Matrix, Matrix>(module, "SwigluBackward");
  bind_plan<RotaryPlan, Matrix, Matrix, Matrix, Matrix, bool, bool>(module, "Rotary");
  bind_plan<UpsamplePlan, Volume, Volume, Spans, Spans, Spans, int64_t, bool>(module, "Upsample");
  bind_plan<ExpSegsumPlan, Matrix, Matrix>(module, "ExpSegsum");
  bind_plan<ExpSegsumBackwardPlan, Matrix, Matrix, Matrix>(module, "ExpSegsumBackward");
  bind_plan<NormPlan, Matrix, Matrix>(module, "Norm");
  bind_plan<PrefixNormsPlan, Matrix, int64_t>(module, "PrefixNorms");
  bind_plan<HiFloat8Plan, Matrix, Matrix>(module, "HiFloat8");
  bind_plan<Int8ProductPlan, int64_t, int64_t, int64_t, int64_t, bool>(module, "Int8Product");
  bind_plan<FloatProductPlan, std::vector<std::optional<Matrix>>, int64_t, int64_t, bool>(
      module, "FloatProduct");
  bind_plan<DequantizePlan, std::vector<std::optional<Matrix>>>(module, "Dequantize");
  bind_plan<IndexedCopyPlan, Matrix, Matrix, Matrix, bool, int64_t, bool>(module, "IndexedCopy");
  using Function = ElementwisePlan::Function;
  nb::enum_<Function>(module, "Function")
      .value("copy", Function::copy)
      .value("add", Function::add)
      .value("multiply", Function::multiply)
      .value("divide", Function::divide)
      .value("scale", Function::scale)
      .value("silu", Function::silu)
      .value("sine", Function::sine)
      .value("cosine", Function::cosine);
  bind_plan<ElementwisePlan, std::vector<std::optional<Matrix>>, Function, double>(module,
                                                                                   "Elementwise");
  bind_plan<AttentionPlan, std::vector<std::optional<Heads>>, std::vector<Sequence>, int64_t,
            int64_t, double, std::optional<Paging>, bool>(module, "Attention");
  bind_plan<TrafficPlan, std::vector<int64_t>, std::vector<int64_t>, bool>(module, "Traffic");
  bind_plan<MemcpyPlan, int64_t>(module, "Memcpy");
  nb::register_exception_translator(translate_refusal);

  nb::enum_<Isa>(module, "Isa")
      .value("baseline", Isa::baseline)
      .value("avx2", Isa::avx2)
      .value("avx512", Isa::avx512)
      .value("neon", Isa::neon);
  module.def("supported_isas", supported_isas);
  module.def("active_isa", active_isa);
  module.def("set_active_isa", set_active_isa);
  module.def("default_thread_limit", default_thread_limit);
  module.def("thread_limit", thread_limit);
  module.def("set_thread_limit", set_thread_limit);

  module.def("in_standard_float_mode", [](nb::callable function) {
    const StandardFloatMode mode;
    return function();
  });
  module.def("set_kernel_observer", [](uintptr_t address) {
    kernel_observer = reinterpret_cast<const KernelObserver*>(address);
  });
  bind_libraries(module);
  bind_numpy_pool(module);
  bind_shortcut(module);
  acl::bind(module.def_submodule("acl"));
  // Unlike os.environ, this is quick, and sees what a C program has set.
  module.def("getenv", [](const char* name) {
    const char* value = std::getenv(name);
    return nb::steal<nb::str>(PyUnicode_DecodeFSDefault(value ? value : ""));
  });
  module.def("read_dlpack", read_dlpack, nb::arg().noconvert());
  module.def("advise_huge_pages", advise_huge_pages);
}

}  // namespace foothill

cmake_minimum_required(VERSION 3.18...4.1)
project(foothill LANGUAGES CXX)

option(FOOTHILL_WERROR "Treat compiler warnings as errors" OFF)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)
find_package(OpenMP COMPONENTS CXX)

add_library(cpu_options INTERFACE)
target_include_directories(cpu_options INTERFACE csrc/cpu)
# A fused multiply-add would make results depend on the instruction set.
target_compile_options(cpu_options INTERFACE
  -ffp-contract=off -fno-math-errno -Wall -Wextra $<$<BOOL:${FOOTHILL_WERROR}>:-Werror>)

nanobind_add_module(_native NOMINSIZE NB_SUPPRESS_WARNINGS
  csrc/cpu/isa.cpp csrc/cpu/layout.cpp csrc/cpu/threads.cpp csrc/cpu/tile.cpp
  csrc/python/module.cpp csrc/python/shortcut.cpp csrc/python/signature.cpp)
target_link_libraries(_native PRIVATE cpu_options)
if(OpenMP_CXX_FOUND)
  target_link_libraries(_native PRIVATE OpenMP::OpenMP_CXX)
else()
  message(WARNING "OpenMP was not found, so foothill will run on one thread.")
endif()

file(GLOB kernel_sources CONFIGURE_DEPENDS csrc/cpu/kernels/*.cpp)

function(add_kernels isa)
  add_library(kernels_${isa} OBJECT ${kernel_sources})
  target_compile_definitions(kernels_${isa} PRIVATE FOOTHILL_ISA=${isa})
  target_compile_options(kernels_${isa} PRIVATE ${ARGN})
  target_link_libraries(kernels_${isa} PRIVATE cpu_options)
  target_link_libraries(_native PRIVATE kernels_${isa})
endfunction()

# Slowest first: the linker keeps the first copy of an inline function that they share.
add_kernels(baseline)
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" TARGETS_X86_64)
if(TARGETS_X86_64)
  add_kernels(avx2 -mavx2 -mfma -mf16c)
  add_kernels(avx512 -mavx2 -mfma -mf16c -mavx512f -mavx512bw -mavx512dq -mavx512vl)
endif()

install(TARGETS _native LIBRARY DESTINATION foothill)

# The C interface. It finds Python's functions at run time, so it takes only Python's headers.
find_package(Threads REQUIRED)
set(capi_exports ${CMAKE_CURRENT_SOURCE_DIR}/csrc/capi/exports.map)
add_library(foothill_acl SHARED
  csrc/capi/exports.cpp csrc/capi/float16.cpp csrc/capi/home.cpp csrc/capi/interpreter.cpp)
target_compile_definitions(foothill_acl PRIVATE FOOTHILL_ISA=baseline)
target_include_directories(foothill_acl PRIVATE include)
target_include_directories(foothill_acl SYSTEM PRIVATE ${Python_INCLUDE_DIRS})
target_link_libraries(foothill_acl PRIVATE cpu_options Threads::Threads ${CMAKE_DL_LIBS})
# It stays loaded, since the Python that it starts stays too.
target_link_options(foothill_acl PRIVATE LINKER:--version-script=${capi_exports} LINKER:-z,nodelete)

install(TARGETS foothill_acl LIBRARY DESTINATION foothill/lib)
install(DIRECTORY include DESTINATION foothill)

# The CPU kernels, as the target `cpu`. They need nothing of Python.
find_package(OpenMP COMPONENTS CXX)

option(FOOTHILL_WERROR "Treat compiler warnings as errors" OFF)

add_library(cpu_options INTERFACE)
target_compile_features(cpu_options INTERFACE cxx_std_17)
target_include_directories(cpu_options INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
# A fused multiply-add would make results depend on the instruction set.
target_compile_options(cpu_options INTERFACE
  -ffp-contract=off -fno-math-errno -Wall -Wextra $<$<BOOL:${FOOTHILL_WERROR}>:-Werror>)

# Objects and not an archive, so that they are linked in this order, slowest first: the linker
# keeps the first copy of an inline function that they share.
add_library(cpu INTERFACE)
target_link_libraries(cpu INTERFACE cpu_options)

function(add_objects name)
  add_library(${name} OBJECT ${ARGN})
  target_link_libraries(${name} PRIVATE cpu_options)
  target_sources(cpu INTERFACE $<TARGET_OBJECTS:${name}>)
endfunction()

add_objects(cpu_common isa.cpp layout.cpp threads.cpp tile.cpp)
if(OpenMP_CXX_FOUND)
  target_link_libraries(cpu_common PRIVATE OpenMP::OpenMP_CXX)
  target_link_libraries(cpu INTERFACE OpenMP::OpenMP_CXX)
else()
  message(WARNING "OpenMP was not found, so foothill will run on one thread.")
endif()

file(GLOB kernel_sources CONFIGURE_DEPENDS kernels/*.cpp)

function(add_kernels isa)
  add_objects(kernels_${isa} ${kernel_sources})
  target_compile_definitions(kernels_${isa} PRIVATE FOOTHILL_ISA=${isa})
  target_compile_options(kernels_${isa} PRIVATE ${ARGN})
endfunction()

add_kernels(baseline)
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" TARGETS_X86_64)
check_cxx_symbol_exists(__aarch64__ "" TARGETS_AARCH64)
if(TARGETS_X86_64)
  add_kernels(avx2 -mavx2 -mfma -mf16c)
  add_kernels(avx512 -mavx2 -mfma -mf16c -mavx512f -mavx512bw -mavx512dq -mavx512vl)
elseif(TARGETS_AARCH64)
  add_kernels(neon -DFOOTHILL_NEON)
endif()

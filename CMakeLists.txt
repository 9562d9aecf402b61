cmake_minimum_required(VERSION 3.18...4.1)
project(foothill LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

# Each kernel is built for the instruction sets that it names, even if CXXFLAGS has -march=native.
# This flag turns off SSE3 and all that came after it.
include(CheckCXXCompilerFlag)
check_cxx_compiler_flag(-mno-sse3 CAN_TURN_OFF_SSE3)
if(CAN_TURN_OFF_SSE3)
  add_compile_options(-mno-sse3)
endif()

add_subdirectory(csrc/cpu)

nanobind_add_module(_native NOMINSIZE NB_SUPPRESS_WARNINGS
  csrc/python/module.cpp csrc/python/numpy_pool.cpp csrc/python/shortcut.cpp
  csrc/python/signature.cpp csrc/acl/bindings.cpp)
target_link_libraries(_native PRIVATE cpu)
install(TARGETS _native LIBRARY DESTINATION foothill)

# The C interface. It finds Python's functions at run time, so it takes only Python's headers.
find_package(Threads REQUIRED)
set(capi_exports ${CMAKE_CURRENT_SOURCE_DIR}/csrc/capi/exports.map)
add_library(foothill_acl SHARED
  csrc/capi/exports.cpp csrc/capi/generated.cpp csrc/capi/float16.cpp csrc/capi/home.cpp
  csrc/capi/interpreter.cpp)
target_compile_definitions(foothill_acl PRIVATE FOOTHILL_ISA=baseline)
target_include_directories(foothill_acl PRIVATE include)
target_include_directories(foothill_acl SYSTEM PRIVATE ${Python_INCLUDE_DIRS})
target_link_libraries(foothill_acl PRIVATE cpu_options Threads::Threads ${CMAKE_DL_LIBS})
# It stays loaded, since the Python that it starts stays too.
target_link_options(foothill_acl PRIVATE LINKER:--version-script=${capi_exports} LINKER:-z,nodelete)

install(TARGETS foothill_acl LIBRARY DESTINATION foothill/lib)
install(DIRECTORY include DESTINATION foothill)

# The npu device ships as source, and is compiled against the user's PyTorch on first use.
install(DIRECTORY csrc/device DESTINATION foothill/csrc)
# Python reads this as it starts. It does nothing outside `foothill npu`.
install(FILES src/foothill_startup.pth DESTINATION .)

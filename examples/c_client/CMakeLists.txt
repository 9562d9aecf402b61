# An ordinary client of the toolkit. Only ASCEND_PATH tells it about foothill:
#   cmake -S . -B build -DASCEND_PATH="$(foothill config --home)" && cmake --build build
cmake_minimum_required(VERSION 3.14)
project(quantize LANGUAGES CXX)

set(ASCEND_PATH "" CACHE PATH "The toolkit folder, with include/ and lib64/")

add_executable(quantize quantize.cpp)
target_compile_features(quantize PRIVATE cxx_std_11)
target_include_directories(quantize PRIVATE ${ASCEND_PATH}/include)
target_link_libraries(quantize PRIVATE
  ${ASCEND_PATH}/lib64/libascendcl.so
  ${ASCEND_PATH}/lib64/libnnopbase.so
  ${ASCEND_PATH}/lib64/libopapi.so)

# Cross-compiles the kernels and the driver that replays launches. See `make test-arm`.
cmake_minimum_required(VERSION 3.18...4.1)
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
set(CMAKE_BUILD_TYPE Release)
project(replay LANGUAGES CXX)

add_subdirectory(../../csrc/cpu cpu)
add_executable(replay replay.cpp)
target_link_libraries(replay PRIVATE cpu)

cmake_minimum_required(VERSION 3.16)
project(consumer C CXX)
set(CMAKE_CXX_STANDARD 17)

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(hugeslab REQUIRED IMPORTED_TARGET hugeslab)

add_executable(use_c use.c)
add_executable(use_cpp use.cpp)
target_link_libraries(use_c PkgConfig::hugeslab)
target_link_libraries(use_cpp PkgConfig::hugeslab Threads::Threads)

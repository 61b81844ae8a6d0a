# A project of its own, built against an installed polygemm:
#   cmake -S examples -B build-examples -DCMAKE_PREFIX_PATH=<prefix> [-DKokkos_ROOT=<your Kokkos>]
cmake_minimum_required(VERSION 3.22)
project(polygemm_example LANGUAGES CXX)

find_package(polygemm REQUIRED)

add_executable(block_update block_update.cpp)
target_link_libraries(block_update PRIVATE polygemm::polygemm)

# A project of its own, built against an installed polygemm:
#   cmake -S examples -B build-examples -DCMAKE_PREFIX_PATH=<prefix> [-DKokkos_ROOT=<your Kokkos>]
# or against a repository that it fetches, with -DPOLYGEMM_URL=<git URL>.
cmake_minimum_required(VERSION 3.22)
project(polygemm_examples LANGUAGES C CXX)

include(CheckLanguage)
check_language(Fortran)
if(CMAKE_Fortran_COMPILER)
  enable_language(Fortran)
endif()

if(POLYGEMM_URL)
  include(FetchContent)
  FetchContent_Declare(polygemm GIT_REPOSITORY ${POLYGEMM_URL} GIT_TAG origin/HEAD)
  FetchContent_MakeAvailable(polygemm)
else()
  find_package(polygemm REQUIRED)
endif()

add_executable(gram gram.c)
target_link_libraries(gram PRIVATE polygemm::raw m)

if(TARGET polygemm::fortran)
  add_executable(schur schur.f90)
  target_link_libraries(schur PRIVATE polygemm::fortran)
endif()

if(TARGET polygemm::polygemm)
  add_executable(first_product first_product.cpp)
  target_link_libraries(first_product PRIVATE polygemm::polygemm)
  add_executable(block_update block_update.cpp)
  target_link_libraries(block_update PRIVATE polygemm::polygemm)
  add_executable(purification purification.cpp)
  target_link_libraries(purification PRIVATE polygemm::polygemm)
  add_executable(solver solver/main.cpp)
  target_link_libraries(solver PRIVATE polygemm::polygemm)
endif()

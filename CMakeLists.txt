cmake_minimum_required(VERSION 3.22)
project(polygemm VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "One GEMM call for matrix cores, in any number format")

option(POLYGEMM_CUDA "Build the CUDA backend if a toolkit is found" ON)
option(POLYGEMM_CLI "Build the polygemm command" ${PROJECT_IS_TOP_LEVEL})
option(POLYGEMM_TESTS "Build the tests and examples" ${PROJECT_IS_TOP_LEVEL})
option(POLYGEMM_WERROR "Treat warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

include(GNUInstallDirs)
list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_INSTALL_RPATH "$ORIGIN/../${CMAKE_INSTALL_LIBDIR}")

find_package(Threads REQUIRED)
include(PolygemmFindCuda)
include(PolygemmFindKokkos)

# What every target of the project itself compiles with. Contraction is off so that host results
# have the same bits whether or not the processor fuses multiplies with adds.
add_library(polygemm_internal INTERFACE)
target_include_directories(polygemm_internal INTERFACE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_compile_options(polygemm_internal INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wshadow;-ffp-contract=off>"
  "$<$<AND:$<COMPILE_LANGUAGE:CXX>,$<BOOL:${POLYGEMM_WERROR}>>:-Werror>"
  "$<$<AND:$<COMPILE_LANGUAGE:CUDA>,$<BOOL:${POLYGEMM_WERROR}>>:-Werror=all-warnings>")

add_subdirectory(core)
polygemm_add_kokkos_target()
if(POLYGEMM_HAS_CUDA)
  add_subdirectory(backends/cuda)
endif()
if(POLYGEMM_CLI OR POLYGEMM_TESTS)
  add_subdirectory(verify)
endif()
if(POLYGEMM_CLI)
  add_subdirectory(perf)
  add_subdirectory(cli)
endif()
if(POLYGEMM_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
include(PolygemmInstall)

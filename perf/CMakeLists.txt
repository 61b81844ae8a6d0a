add_library(polygemm_perf STATIC benchmark.cpp peer.cpp workload.cpp)
target_link_libraries(polygemm_perf PUBLIC polygemm_verify)
# The peer is loaded when asked for, so the command starts on machines without it.
find_path(POLYGEMM_CUBLASLT_INCLUDE_DIR cublasLt.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
if(POLYGEMM_HAS_CUDA AND POLYGEMM_CUBLASLT_INCLUDE_DIR)
  target_sources(polygemm_perf PRIVATE cublaslt_peer.cpp)
  target_include_directories(polygemm_perf SYSTEM PRIVATE ${POLYGEMM_CUBLASLT_INCLUDE_DIR})
  target_compile_definitions(polygemm_perf PRIVATE
    POLYGEMM_HAS_CUBLASLT POLYGEMM_CUDA_LIBRARY_DIR="${CUDAToolkit_LIBRARY_DIR}")
  target_link_libraries(polygemm_perf PRIVATE ${CMAKE_DL_LIBS})
endif()

add_library(polygemm_perf STATIC
  arrays.cpp batch_caller.cpp benchmark.cpp blas_peer.cpp ladder.cpp quantize_benchmark.cpp turns.cpp vendor_race.cpp peer.cpp
  sensors.cpp tuner.cpp workload.cpp)
target_sources(polygemm_perf PRIVATE families.cpp finalists.cpp patterns.cpp spot_check.cpp)
target_link_libraries(polygemm_perf PUBLIC polygemm_verify polygemm_table_files
                      PRIVATE polygemm_blas_loader ${CMAKE_DL_LIBS})

# A peer is loaded when asked for, so the command starts on machines without it.
function(polygemm_add_peer peer include_dir library_dir)
  add_library(polygemm_${peer} OBJECT lt_peer.cpp plain_peer.cpp)
  target_link_libraries(polygemm_${peer} PRIVATE polygemm_verify)
  target_include_directories(polygemm_${peer} SYSTEM PRIVATE ${include_dir})
  target_compile_definitions(polygemm_${peer} PRIVATE
    POLYGEMM_PEER_HEADER="perf/${peer}.hpp" POLYGEMM_PEER_LIBRARY_DIR="${library_dir}")
  string(TOUPPER ${peer} upper)
  target_compile_definitions(polygemm_perf PRIVATE POLYGEMM_HAS_${upper})
  target_link_libraries(polygemm_perf PRIVATE polygemm_${peer} ${CMAKE_DL_LIBS})
endfunction()

find_path(POLYGEMM_CUBLASLT_INCLUDE_DIR cublasLt.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
if(POLYGEMM_HAS_CUDA AND POLYGEMM_CUBLASLT_INCLUDE_DIR)
  polygemm_add_peer(cublaslt ${POLYGEMM_CUBLASLT_INCLUDE_DIR} ${CUDAToolkit_LIBRARY_DIR})
endif()
find_path(POLYGEMM_HIPBLASLT_INCLUDE_DIR hipblaslt/hipblaslt.h HINTS ${POLYGEMM_ROCM}/include)
if(POLYGEMM_HAS_HIP AND POLYGEMM_HIPBLASLT_INCLUDE_DIR)
  polygemm_add_peer(hipblaslt ${POLYGEMM_HIPBLASLT_INCLUDE_DIR} ${POLYGEMM_HIPBLASLT_INCLUDE_DIR}/../lib)
endif()

polygemm_compile_together(polygemm_perf)

add_executable(time_dgemm time_dgemm.cpp)
target_link_libraries(time_dgemm PRIVATE polygemm_internal ${CMAKE_DL_LIBS})

find_path(POLYGEMM_CUSOLVER_INCLUDE_DIR cusolverDn.h HINTS ${CUDAToolkit_INCLUDE_DIRS} NO_DEFAULT_PATH)
if(POLYGEMM_HAS_CUDA AND POLYGEMM_CUSOLVER_INCLUDE_DIR)
  add_executable(time_routines time_routines.cpp routine_peer.cpp routine_workload.cpp)
  target_include_directories(time_routines SYSTEM PRIVATE ${POLYGEMM_CUSOLVER_INCLUDE_DIR})
  target_compile_definitions(time_routines PRIVATE POLYGEMM_PEER_LIBRARY_DIR="${CUDAToolkit_LIBRARY_DIR}")
  target_link_libraries(time_routines PRIVATE polygemm_verify polygemm_threads ${CMAKE_DL_LIBS})
endif()

if(TARGET polygemm::polygemm)
  add_executable(time_team_gemm time_team_gemm.cpp)
  target_link_libraries(time_team_gemm PRIVATE polygemm::polygemm polygemm_internal)
endif()

# How polygemm finds, and is found by, other people's software.
add_test(NAME spack_recipe COMMAND ${POLYGEMM_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/spack_test.py)

if(POLYGEMM_HAS_HIP)
  add_test(NAME finding_hip COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/find_hip_test.sh
           ${POLYGEMM_ROCM} ${CMAKE_HIP_COMPILER} "${CMAKE_HIP_FLAGS}")
endif()

# A sanitizer's runtime must be the first library of a process, and this test preloads another.
if(NOT CMAKE_BUILD_TYPE STREQUAL Sanitize)
  add_executable(call_blas call_blas.cpp)
  target_link_libraries(call_blas PRIVATE polygemm_internal polygemm_blas_loader)
  add_test(NAME finding_openblas
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/openblas_test.sh $<TARGET_FILE:call_blas>)
endif()

include(GoogleTest)

add_library(fail_in_turn OBJECT in_turn.cpp)
target_link_libraries(fail_in_turn PUBLIC polygemm_verify tests_main)

# A sanitizer has its own heap.
if(NOT CMAKE_BUILD_TYPE STREQUAL Sanitize)
  add_library(failing_heap OBJECT failing_heap.cpp)
  target_link_libraries(failing_heap PUBLIC polygemm_verify)
  polygemm_add_tests(host_fault_tests host_test.cpp)
  target_link_libraries(host_fault_tests PRIVATE fail_in_turn failing_heap)
  gtest_add_tests(TARGET host_fault_tests SOURCES host_test.cpp)
  if(TARGET mock_hip)
    polygemm_add_tests(hip_fault_tests hip_test.cpp)
    target_link_libraries(hip_fault_tests PRIVATE fail_in_turn failing_heap mock_hip)
    gtest_add_tests(TARGET hip_fault_tests SOURCES hip_test.cpp)
  endif()
endif()

if(NOT POLYGEMM_HAS_CUDA)
  return()
endif()

# The library loads the module that lies beside it, so a copy of each goes in this folder.
get_target_property(parts polygemm_cuda SOURCES)
list(FILTER parts INCLUDE REGEX TARGET_OBJECTS)
add_library(failing_cuda SHARED failing_cuda.cpp $<TARGET_OBJECTS:polygemm_cuda> ${parts})
target_link_libraries(failing_cuda PRIVATE polygemm_internal polygemm_gpu_common CUDA::cudart_static)
set_target_properties(failing_cuda PROPERTIES
  OUTPUT_NAME polygemm-cuda-${PROJECT_VERSION} LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
file(READ failing_cuda.cpp source)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS failing_cuda.cpp)
string(REGEX MATCHALL "WRAP.cuda[A-Za-z]+" wrapped "${source}")
list(TRANSFORM wrapped REPLACE "WRAP." "LINKER:--wrap=")
target_link_options(failing_cuda PRIVATE ${wrapped} LINKER:--wrap=dlsym LINKER:--exclude-libs,ALL)

polygemm_add_tests(cuda_fault_tests cuda_test.cpp)
target_link_libraries(cuda_fault_tests PRIVATE fail_in_turn failing_cuda)
# The originals have the same names, so a computed search path would be ambiguous.
set_target_properties(cuda_fault_tests PROPERTIES SKIP_BUILD_RPATH ON)
target_link_options(cuda_fault_tests PRIVATE LINKER:-rpath,${CMAKE_CURRENT_BINARY_DIR})
add_custom_command(TARGET cuda_fault_tests POST_BUILD
  COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_SONAME_FILE:polygemm> ${CMAKE_CURRENT_BINARY_DIR})
polygemm_register(cuda_faults cuda_fault_tests)

if(TARGET polygemm_emulator)
  add_executable(emulator_tests emulator_test.cpp layout_test.cpp)
  target_link_libraries(emulator_tests PRIVATE polygemm_emulator polygemm_verify tests_main)
  target_compile_definitions(emulator_tests PRIVATE POLYGEMM_TEST_DATA="${POLYGEMM_TEST_DATA}")
  target_compile_options(emulator_tests PRIVATE -O1)
  polygemm_register(emulator emulator_tests --gtest_filter=-MfmaTables.*)
  polygemm_register(mfma_tables emulator_tests --gtest_filter=MfmaTables.*)

  add_executable(wmma_tests wmma_test.cpp)
  target_link_libraries(wmma_tests PRIVATE polygemm_emulator32 polygemm_verify tests_main)
  polygemm_register(wmma wmma_tests)
endif()

if(NOT POLYGEMM_HAS_HIP)
  return()
endif()

get_filename_component(compiler_dir ${CMAKE_HIP_COMPILER} REALPATH)
get_filename_component(compiler_dir ${compiler_dir} DIRECTORY)
find_program(POLYGEMM_LLVM_objdump llvm-objdump HINTS ${compiler_dir})
if(POLYGEMM_LLVM_objdump)
  add_executable(declared_kernels declared_kernels.cpp)
  target_link_libraries(declared_kernels PRIVATE polygemm polygemm_internal)
  get_filename_component(llvm_tools ${POLYGEMM_LLVM_objdump} DIRECTORY)
  set(inspect ${POLYGEMM_PYTHON} ${PROJECT_SOURCE_DIR}/tools/amd_code/inspect_code.py
      $<TARGET_FILE:declared_kernels> ${llvm_tools} ${POLYGEMM_HIP_CODE_OBJECTS})
  add_test(NAME amd_code COMMAND ${inspect})
  add_custom_target(amd_paces COMMAND ${inspect} --write DEPENDS polygemm_hip VERBATIM)
endif()

foreach(architecture IN LISTS POLYGEMM_HIP_BUILT_ARCHITECTURES)
  add_test(NAME amd_team_code_${architecture}
           COMMAND ${POLYGEMM_HIP_COMPILE_${architecture}} -O2 -S -o - -Wall -Werror
                   -Wno-unused-command-line-argument -I${PROJECT_SOURCE_DIR}/include
                   ${CMAKE_CURRENT_SOURCE_DIR}/team_kernels.hip)
  if(NOT architecture MATCHES "^gfx9")
    continue() # There the call takes plain FMA, and must only compile.
  endif()
  set(of_16_bits "v_mfma_f32_16x16x16_f16.*v_mfma_f32_16x16x16_bf16")
  if(architecture STREQUAL gfx90a)
    # Its 16-bit instructions would flush subnormals.
    set(of_16_bits "v_cvt_f32_f16.*v_mfma_f32_16x16x4f32")
    set_tests_properties(amd_team_code_gfx90a PROPERTIES FAIL_REGULAR_EXPRESSION "16x16x16")
  endif()
  set_tests_properties(amd_team_code_${architecture} PROPERTIES PASS_REGULAR_EXPRESSION
    "v_mfma_f64_16x16x4_?f64.*v_mfma_f32_16x16x4_?f32.*${of_16_bits}")
endforeach()

set(missing_of_cdna gfx90a gfx942 gfx950)
list(REMOVE_ITEM missing_of_cdna ${POLYGEMM_HIP_BUILT_ARCHITECTURES})
if(TARGET polygemm_emulator AND NOT missing_of_cdna)
  # The backend knows a runtime by how its file name starts. The folder keeps this one out of the
  # search path of everything else.
  add_library(mock_hip SHARED mock_runtime.cpp)
  set_target_properties(mock_hip PROPERTIES
    OUTPUT_NAME amdhip64-mock LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  target_link_libraries(mock_hip PRIVATE polygemm_emulator polygemm_hip_runtime)
  polygemm_add_tests(hip_host_tests host_test.cpp)
  # The library does not export its check of kernels, which needs only the public interface.
  target_sources(hip_host_tests PRIVATE ${PROJECT_SOURCE_DIR}/core/api/first_use.cpp)
  target_link_libraries(hip_host_tests PRIVATE drawn_calls mock_hip polygemm_gpu_descriptors)
  include(GoogleTest)
  gtest_add_tests(TARGET hip_host_tests SOURCES host_test.cpp)

  # The stand-in runs a stream only when something waits for it, so a missing order shows.
  foreach(venue IN ITEMS hip staged_hip)
    polygemm_register(routines_mock_${venue} routine_tests --gtest_filter=On/*/${venue})
    set_tests_properties(routines_mock_${venue} PROPERTIES ENVIRONMENT
      "LD_PRELOAD=$<TARGET_FILE:mock_hip>;POLYGEMM_MOCK_HIP=mi250x;ASAN_OPTIONS=verify_asan_link_order=0")
  endforeach()

  if(EXISTS ${POLYGEMM_ROCM}/include/rocblas/rocblas.h)
    add_library(mock_rocblas SHARED mock_rocblas.cpp)
    set_target_properties(mock_rocblas PROPERTIES
      OUTPUT_NAME rocblas-mock LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
    target_link_libraries(mock_rocblas PRIVATE mock_hip polygemm_hip_runtime)
    polygemm_add_tests(rocblas_tests vendor_test.cpp)
    # Nothing in the tests names a symbol of it, but the backend looks among the loaded libraries.
    target_link_options(rocblas_tests PRIVATE LINKER:--no-as-needed)
    target_link_libraries(rocblas_tests PRIVATE drawn_calls mock_hip mock_rocblas polygemm_hip_runtime)
    gtest_add_tests(TARGET rocblas_tests SOURCES vendor_test.cpp)
  endif()
endif()

# What POLYGEMM_CUDA_ARCHITECTURES makes the build compile. The toolkit is taken for CUDA 12.8.
cmake_minimum_required(VERSION 3.22)
include(${MODULE})
set(CMAKE_CUDA_COMPILER_VERSION 12.8)

if(DEFINED REFUSED)
  set(POLYGEMM_CUDA_ARCHITECTURES "${REFUSED}")
  polygemm_choose_cuda_architectures()
  return()
endif()

function(expect named least most wanted)
  set(POLYGEMM_CUDA_ARCHITECTURES ${named})
  polygemm_choose_cuda_architectures()
  polygemm_gencodes(flags ${least} ${most})
  list(TRANSFORM flags REPLACE ".*code=" "")
  if(NOT "${flags}" STREQUAL "${wanted}")
    message(SEND_ERROR "${named} gave '${flags}' for ${least} to ${most}, not '${wanted}'")
  endif()
endfunction()

expect(80 80 999 sm_80)
expect(80 90 999 "")
expect(sm_90a,75 70 999 "sm_75;sm_90;compute_90")
expect("89;80;80" 80 999 sm_80)
expect("89;80" 89 999 sm_89)
expect(100 80 999 compute_90)
expect(all 75 999 "sm_75;sm_80;sm_90;compute_90")

foreach(refused IN ITEMS hopper 61)
  execute_process(COMMAND ${CMAKE_COMMAND} -DMODULE=${MODULE} -DREFUSED=${refused}
                          -DCMAKE_CUDA_COMPILER=${CMAKE_CUDA_COMPILER} -P ${CMAKE_CURRENT_LIST_FILE}
                  ERROR_VARIABLE said)
  if(NOT said MATCHES "architecture is '${refused}'")
    message(SEND_ERROR "${refused} was not refused: ${said}")
  endif()
endforeach()

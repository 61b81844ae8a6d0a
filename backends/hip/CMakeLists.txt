add_library(polygemm_hip_runtime STATIC runtime.cpp)
target_link_libraries(polygemm_hip_runtime PUBLIC polygemm_internal ${CMAKE_DL_LIBS})
target_include_directories(polygemm_hip_runtime SYSTEM PUBLIC ${POLYGEMM_ROCM}/include)
target_compile_definitions(polygemm_hip_runtime PUBLIC
  __HIP_PLATFORM_AMD__ POLYGEMM_HIP_LIBRARY_DIR="${POLYGEMM_ROCM}/lib")
set_target_properties(polygemm_hip_runtime PROPERTIES CXX_VISIBILITY_PRESET hidden)

set(kernel_flags -O3 -fno-strict-aliasing -Wall -Wextra
  # Pairing scalars into vectors moves buffer descriptors out of the scalar registers.
  -fno-slp-vectorize
  # An iteration of the tile loop must be unrolled whole.
  -mllvm -pragma-unroll-threshold=1000000
  # In a long kernel lambdas would stay calls, and what they capture would go to scratch memory.
  -mllvm -amdgpu-early-inline-all -mllvm -amdgpu-function-calls=false
  # The constants of an epilogue would be hoisted out of the loop over tiles, and then spilled.
  -mllvm -disable-machine-licm
  # Without this, the largest tiles shuffle their sums between registers in the loop.
  -mllvm -greedy-regclass-priority-trumps-globalness)
if(POLYGEMM_WERROR)
  list(APPEND kernel_flags -Werror)
endif()

function(polygemm_add_code_object architecture part source)
  set(code_object ${CMAKE_CURRENT_BINARY_DIR}/${architecture}.${part}.hsaco)
  add_custom_command(OUTPUT ${code_object}
    COMMAND ${POLYGEMM_HIP_COMPILE_${architecture}} ${kernel_flags}
            -I${PROJECT_SOURCE_DIR} -I${PROJECT_SOURCE_DIR}/include
            -DPOLYGEMM_ARCHITECTURE=${architecture}
            "-DPOLYGEMM_SIMT_HEADER=\"backends/hip/simt.hip.hpp\""
            -Xclang -dependency-file -Xclang ${code_object}.d -Xclang -MT -Xclang ${code_object}
            ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${code_object}
    DEPENDS ${source}
    DEPFILE ${code_object}.d
    COMMENT "Building HIP code object ${architecture}.${part}.hsaco"
    VERBATIM)
  set(code_objects ${code_objects} ${code_object} PARENT_SCOPE)
endfunction()

# They are apart so that a change to a step recompiles only the passes.
set(code_objects)
set(embedded)
foreach(architecture IN LISTS POLYGEMM_HIP_BUILT_ARCHITECTURES)
  polygemm_add_code_object(${architecture} wave wave/kernels.hip)
  polygemm_add_code_object(${architecture} passes passes.hip)
  polygemm_add_code_object(${architecture} strided strided/kernels.hip)
  polygemm_add_code_object(${architecture} routines routines.hip)
  polygemm_add_code_object(${architecture} skinny skinny/kernels.hip)
  string(APPEND embedded "POLYGEMM_ARCHITECTURE(${architecture})")
endforeach()
set(POLYGEMM_HIP_CODE_OBJECTS ${code_objects} PARENT_SCOPE)

add_library(polygemm_hip MODULE backend.cpp code_objects.cpp)
if(EXISTS ${POLYGEMM_ROCM}/include/rocblas/rocblas.h)
  target_sources(polygemm_hip PRIVATE vendor.cpp)
else()
  message(STATUS "polygemm: no headers of rocBLAS, so it cannot serve as a kernel")
  target_sources(polygemm_hip PRIVATE no_vendor.cpp)
endif()
target_link_libraries(polygemm_hip PRIVATE polygemm_hip_runtime polygemm_gpu_common)
set_source_files_properties(code_objects.cpp PROPERTIES
  OBJECT_DEPENDS "${code_objects}"
  COMPILE_DEFINITIONS
    "POLYGEMM_CODE_OBJECT_DIR=\"${CMAKE_CURRENT_BINARY_DIR}\";POLYGEMM_ARCHITECTURES=${embedded}")
# A compiler cache does not see the embedded files change.
set_target_properties(polygemm_hip PROPERTIES CXX_COMPILER_LAUNCHER "")
polygemm_install_module(polygemm_hip hip)

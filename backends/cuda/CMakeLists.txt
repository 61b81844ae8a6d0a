function(polygemm_cuda_target target)
  target_link_libraries(${target} PRIVATE polygemm_internal CUDA::cudart_static)
  target_compile_definitions(${target} PRIVATE POLYGEMM_SIMT_HEADER="backends/cuda/simt.cuh")
  target_compile_options(${target} PRIVATE
    "$<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr;-Xptxas=--warn-on-spills;${ARGN}>")
  set_target_properties(${target} PROPERTIES
    CUDA_ARCHITECTURES OFF CXX_VISIBILITY_PRESET hidden CUDA_VISIBILITY_PRESET hidden
    CUDA_COMPILER_LAUNCHER
      "${PROJECT_SOURCE_DIR}/cmake/fail-on-slow-ptx.sh;${CMAKE_CUDA_COMPILER_LAUNCHER}")
endfunction()

add_library(polygemm_cuda MODULE
  backend.cpp runtime.cpp tensor_map.cpp passes.cu mma/multiply.cpp wgmma/multiply.cpp)
target_link_libraries(polygemm_cuda PRIVATE polygemm_gpu_common)
# The one-pass kernels also run, from PTX, on other generations, where they serve `quantize`.
polygemm_cuda_target(polygemm_cuda
  -gencode=arch=compute_90,code=sm_90
  -gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_75,code=compute_75)

foreach(family IN ITEMS f16 bf16 tf32 fp8 fp8_fast int8
                       fp8_blocks fp8_rows bf16_blocks bf16_rows f16_rows f32_parts)
  add_library(polygemm_wgmma_${family} OBJECT wgmma/family.cu)
  target_compile_definitions(polygemm_wgmma_${family} PRIVATE POLYGEMM_FAMILY=${family})
  polygemm_cuda_target(polygemm_wgmma_${family} -gencode=arch=compute_90a,code=sm_90a)
  target_sources(polygemm_cuda PRIVATE $<TARGET_OBJECTS:polygemm_wgmma_${family}>)
endforeach()

# Code for sm_80 also runs on sm_86 and sm_89, and later generations compile Hopper's PTX.
foreach(sm IN ITEMS 80 89 90)
  add_library(polygemm_mma_${sm} OBJECT mma/kernels.cu $<$<NOT:$<EQUAL:${sm},90>>:mma/direct_kernels.cu>)
  target_compile_definitions(polygemm_mma_${sm} PRIVATE POLYGEMM_LEAST_SM=${sm})
  polygemm_cuda_target(polygemm_mma_${sm} -Xptxas=--warn-on-local-memory-usage
    -gencode=arch=compute_${sm},code=sm_${sm}
    -gencode=arch=compute_90,code=sm_90 -gencode=arch=compute_90,code=compute_90)
  target_sources(polygemm_cuda PRIVATE $<TARGET_OBJECTS:polygemm_mma_${sm}>)
endforeach()

add_library(polygemm_skinny OBJECT skinny/kernels.cu)
polygemm_cuda_target(polygemm_skinny -gencode=arch=compute_80,code=sm_80
  -gencode=arch=compute_90,code=sm_90 -gencode=arch=compute_90,code=compute_90)
target_sources(polygemm_cuda PRIVATE $<TARGET_OBJECTS:polygemm_skinny>)

polygemm_install_module(polygemm_cuda cuda)

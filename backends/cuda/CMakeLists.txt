function(polygemm_cuda_target target)
  target_link_libraries(${target} PRIVATE polygemm_internal CUDA::cudart_static)
  target_compile_options(${target} PRIVATE
    "$<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr;-Xptxas=--warn-on-spills;${ARGN}>")
  set_target_properties(${target} PROPERTIES
    CUDA_ARCHITECTURES OFF CXX_VISIBILITY_PRESET hidden CUDA_VISIBILITY_PRESET hidden
    CUDA_COMPILER_LAUNCHER
      "${PROJECT_SOURCE_DIR}/cmake/fail-on-slow-ptx.sh;${CMAKE_CUDA_COMPILER_LAUNCHER}")
endfunction()

# CMake before 3.25.2 knows no flag for C++20 in CUDA sources.
if(NOT CMAKE_CUDA20_STANDARD_COMPILE_OPTION)
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
endif()
set(CMAKE_CUDA_STANDARD 20)

add_library(polygemm_cuda MODULE
  backend.cpp runtime.cpp combine.cu pack.cu scales.cu wgmma/multiply.cpp)
set_target_properties(polygemm_cuda PROPERTIES OUTPUT_NAME polygemm-cuda-${PROJECT_VERSION})
# The one-pass kernels also run, from PTX, on other generations, where they serve `quantize`.
polygemm_cuda_target(polygemm_cuda
  -gencode=arch=compute_90,code=sm_90 -gencode=arch=compute_75,code=compute_75)
# Keeps this module's copy of the runtime apart from the application's.
target_link_options(polygemm_cuda PRIVATE LINKER:--exclude-libs,ALL LINKER:--no-undefined)

foreach(family IN ITEMS f16 bf16 tf32 fp8 fp8_fast int8)
  add_library(polygemm_wgmma_${family} OBJECT wgmma/family.cu)
  target_compile_definitions(polygemm_wgmma_${family} PRIVATE POLYGEMM_FAMILY=${family})
  polygemm_cuda_target(polygemm_wgmma_${family} -gencode=arch=compute_90a,code=sm_90a)
  target_sources(polygemm_cuda PRIVATE $<TARGET_OBJECTS:polygemm_wgmma_${family}>)
endforeach()

add_dependencies(polygemm polygemm_cuda)
install(TARGETS polygemm_cuda LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})

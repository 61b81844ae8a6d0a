# The host's half of the kernels that the GPU backends share.
add_library(polygemm_gpu_common STATIC passes/launches.cpp passes/run_launches.cpp
  routines/launches.cpp strided/launch.cpp warp/arguments.cpp)
target_link_libraries(polygemm_gpu_common PRIVATE polygemm_internal)
set_target_properties(polygemm_gpu_common PROPERTIES CXX_VISIBILITY_PRESET hidden)

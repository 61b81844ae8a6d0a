# The wave size is a constant of every kernel, so each size has an emulator of its own. Its library
# part also serves the tests, which run faulty kernels of their own on it.
function(polygemm_add_emulator suffix lanes)
  add_library(polygemm_emulator${suffix} STATIC
    banks.cpp block.cpp bounds.cpp instruction.cpp instruction_specs.cpp launch.cpp pass_kernels.cpp
    recent_results.cpp routine_kernels.cpp skinny_kernels.cpp strided_kernels.cpp wave_kernels.cpp)
  target_link_libraries(polygemm_emulator${suffix} PUBLIC
    polygemm_internal polygemm_arithmetic polygemm_gpu_common polygemm_threads Boost::context)
  target_compile_definitions(polygemm_emulator${suffix} PUBLIC POLYGEMM_WAVE_LANES=${lanes}
    POLYGEMM_SIMT_HEADER="backends/hip/emulator/simt.hpp" POLYGEMM_WATCH_MEMORY)
  # Kernels view memory as whatever they load. Their wide vectors never cross a library's interface.
  target_compile_options(polygemm_emulator${suffix} PUBLIC -fno-strict-aliasing -Wno-psabi)
  set_target_properties(polygemm_emulator${suffix} PROPERTIES CXX_VISIBILITY_PRESET hidden)

  add_library(polygemm_hip_emulated${suffix} MODULE backend.cpp)
  target_link_libraries(polygemm_hip_emulated${suffix} PRIVATE polygemm_emulator${suffix})
  polygemm_install_module(polygemm_hip_emulated${suffix} hip-emulated${suffix})
endfunction()

set_source_files_properties(wave_kernels.cpp pass_kernels.cpp routine_kernels.cpp skinny_kernels.cpp
  strided_kernels.cpp PROPERTIES COMPILE_OPTIONS -O2)
# GCC 14 loses track of a wide vector that is filled a word at a time.
set_property(SOURCE wave_kernels.cpp APPEND PROPERTY COMPILE_OPTIONS -Wno-uninitialized)

polygemm_add_emulator("" 64)
polygemm_add_emulator(32 32)

# The C interface is part of the library itself.
if(POLYGEMM_DROP_IN)
  add_library(polygemm_drop_in OBJECT
    blas/checks.cpp blas/dispatch.cpp blas/gpu.cpp blas/matrices.cpp blas/next.cpp blas/owner.cpp
    blas/plain_loop.cpp blas/report.cpp blas/report_writer.cpp blas/settings.cpp blas/silence.cpp
    blas/take.cpp)
  target_link_libraries(polygemm_drop_in PRIVATE polygemm_internal)
  set_target_properties(polygemm_drop_in PROPERTIES CXX_VISIBILITY_PRESET hidden)

  # The two differ in the integers that the plain names take.
  function(polygemm_add_blas name integer)
    add_library(polygemm_${name} SHARED blas/symbols.cpp $<TARGET_OBJECTS:polygemm_drop_in>)
    add_library(polygemm::${name} ALIAS polygemm_${name})
    target_compile_definitions(polygemm_${name} PRIVATE POLYGEMM_BLAS_INTEGER=${integer})
    target_link_libraries(polygemm_${name} PRIVATE
      polygemm $<BUILD_INTERFACE:polygemm_internal> $<BUILD_INTERFACE:polygemm_tested_parts>
      Threads::Threads ${CMAKE_DL_LIBS})
    # Its handler of forks must outlive any dlclose.
    target_link_options(polygemm_${name} PRIVATE LINKER:-z,nodelete)
    set_target_properties(polygemm_${name} PROPERTIES EXPORT_NAME ${name} CXX_VISIBILITY_PRESET hidden)
    polygemm_set_up_library(polygemm_${name} ${CMAKE_CURRENT_SOURCE_DIR}/blas/exports.map)
  endfunction()
  polygemm_add_blas(blas std::int32_t)
  polygemm_add_blas(blas64 std::int64_t)
endif()

include(PolygemmFortran)
polygemm_add_fortran_target(${CMAKE_CURRENT_SOURCE_DIR}/fortran)

if(POLYGEMM_PYTHON_MODULE OR SKBUILD)
  add_subdirectory(python)
endif()

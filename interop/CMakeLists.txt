# The C interface is part of the library itself.
if(POLYGEMM_DROP_IN)
  # blas/engine.hpp says why there are two parts. Exceptions would tie the first to the C++ library.
  set(without_cxx_library -fno-exceptions -funwind-tables)
  add_library(polygemm_next_blas STATIC blas/checks.cpp blas/next.cpp blas/plain_loop.cpp)
  target_link_libraries(polygemm_next_blas PRIVATE polygemm_internal Threads::Threads ${CMAKE_DL_LIBS})
  target_compile_options(polygemm_next_blas PRIVATE ${without_cxx_library})
  set_target_properties(polygemm_next_blas PROPERTIES CXX_VISIBILITY_PRESET hidden)

  add_library(polygemm_blas_engine MODULE
    blas/cost.cpp blas/decision.cpp blas/dispatch.cpp blas/engine.cpp blas/gpu.cpp blas/host.cpp
    blas/matrices.cpp blas/owner.cpp blas/report.cpp blas/report_writer.cpp
    blas/settings.cpp blas/silence.cpp blas/take.cpp blas/transposition.cpp
    blas/vendor/call.cpp blas/vendor/cost.cpp blas/vendor/dispatch.cpp blas/vendor/handle.cpp
    blas/vendor/request.cpp blas/vendor/verdict.cpp)
  target_link_libraries(polygemm_blas_engine PRIVATE
    polygemm polygemm_internal polygemm_next_blas polygemm_tested_parts polygemm_threads)
  # With an RPATH and no RUNPATH, the C++ library is also sought where the program keeps its own.
  set(engine_exports ${CMAKE_CURRENT_SOURCE_DIR}/blas/engine.map)
  target_link_options(polygemm_blas_engine PRIVATE
    LINKER:--disable-new-dtags LINKER:--version-script=${engine_exports})
  set_target_properties(polygemm_blas_engine PROPERTIES
    OUTPUT_NAME polygemm-blas-${PROJECT_VERSION} CXX_VISIBILITY_PRESET hidden LINK_DEPENDS ${engine_exports})
  install(TARGETS polygemm_blas_engine LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})

  # The two differ in the integers that the plain names take.
  function(polygemm_add_blas name integer)
    add_library(polygemm_${name} SHARED
      blas/copy_symbols.cpp blas/engine_loader.cpp blas/entry.cpp blas/symbols.cpp blas/vendor/symbols.cpp)
    add_library(polygemm::${name} ALIAS polygemm_${name})
    add_dependencies(polygemm_${name} polygemm_blas_engine)
    target_compile_definitions(polygemm_${name} PRIVATE POLYGEMM_BLAS_INTEGER=${integer}
      POLYGEMM_BLAS_ENGINE="$<TARGET_FILE_NAME:polygemm_blas_engine>")
    target_compile_options(polygemm_${name} PRIVATE ${without_cxx_library})
    target_link_libraries(polygemm_${name} PRIVATE
      $<BUILD_INTERFACE:polygemm_internal> $<BUILD_INTERFACE:polygemm_next_blas>)
    # It ends the report as it is unloaded, so it must outlive any dlclose.
    target_link_options(polygemm_${name} PRIVATE -static-libgcc LINKER:--as-needed LINKER:-z,nodelete)
    set_target_properties(polygemm_${name} PROPERTIES EXPORT_NAME ${name} CXX_VISIBILITY_PRESET hidden)
    polygemm_set_up_library(polygemm_${name} ${CMAKE_CURRENT_SOURCE_DIR}/blas/exports.map)
  endfunction()
  polygemm_add_blas(blas std::int32_t)
  polygemm_add_blas(blas64 std::int64_t)
endif()

include(PolygemmFortran)
polygemm_add_fortran_target(${CMAKE_CURRENT_SOURCE_DIR}/fortran)

if(POLYGEMM_CLI OR POLYGEMM_PYTHON_MODULE OR SKBUILD)
  add_subdirectory(files)
endif()
if(POLYGEMM_PYTHON_MODULE OR SKBUILD)
  add_subdirectory(python)
endif()

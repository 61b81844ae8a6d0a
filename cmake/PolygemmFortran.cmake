# Adds polygemm::fortran to a project that has enabled Fortran. A module file suits only the
# compiler that wrote it, so the source in `folder` is compiled in that project.
function(polygemm_add_fortran_target folder)
  if(NOT CMAKE_Fortran_COMPILER_LOADED OR TARGET polygemm::fortran)
    return()
  endif()
  add_library(polygemm_fortran STATIC EXCLUDE_FROM_ALL ${folder}/polygemm.F90)
  add_library(polygemm::fortran ALIAS polygemm_fortran)
  set(modules ${CMAKE_CURRENT_BINARY_DIR}/polygemm_modules)
  set_target_properties(polygemm_fortran PROPERTIES
    Fortran_MODULE_DIRECTORY ${modules} POSITION_INDEPENDENT_CODE ON)
  target_include_directories(polygemm_fortran PUBLIC ${modules})
  target_link_libraries(polygemm_fortran PRIVATE polygemm::raw)
endfunction()

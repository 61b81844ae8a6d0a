# Defines polygemm_add_kokkos_target(), which adds polygemm::polygemm: the library together with the
# Kokkos of whoever is building. It is installed too, because the library never links Kokkos itself.

# Debian and Ubuntu ship Kokkos inside Trilinos, with a package file that does not load.
function(polygemm_find_trilinos_kokkos)
  find_path(POLYGEMM_KOKKOS_INCLUDE_DIR Kokkos_Core.hpp PATH_SUFFIXES trilinos)
  find_library(POLYGEMM_KOKKOS_LIBRARY trilinos_kokkoscore)
  if(POLYGEMM_KOKKOS_INCLUDE_DIR AND POLYGEMM_KOKKOS_LIBRARY)
    add_library(Kokkos::kokkos INTERFACE IMPORTED GLOBAL)
    target_include_directories(Kokkos::kokkos INTERFACE ${POLYGEMM_KOKKOS_INCLUDE_DIR})
    target_link_libraries(Kokkos::kokkos INTERFACE ${POLYGEMM_KOKKOS_LIBRARY} ${CMAKE_DL_LIBS})
  endif()
endfunction()

macro(polygemm_find_kokkos)
  if(NOT TARGET Kokkos::kokkos)
    find_package(Kokkos CONFIG QUIET NO_CMAKE_SYSTEM_PATH NO_SYSTEM_ENVIRONMENT_PATH)
  endif()
  if(NOT TARGET Kokkos::kokkos)
    polygemm_find_trilinos_kokkos()
  endif()
  if(NOT TARGET Kokkos::kokkos)
    find_package(Kokkos CONFIG QUIET)
  endif()
endmacro()

macro(polygemm_add_kokkos_target)
  polygemm_find_kokkos()
  if(TARGET Kokkos::kokkos AND NOT TARGET polygemm::polygemm)
    add_library(polygemm::polygemm INTERFACE IMPORTED GLOBAL)
    target_link_libraries(polygemm::polygemm INTERFACE polygemm::raw Kokkos::kokkos)
  endif()
endmacro()

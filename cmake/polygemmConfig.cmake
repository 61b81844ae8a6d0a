# polygemm::raw is the library over pointers. polygemm::polygemm adds Kokkos, if one is found.
include("${CMAKE_CURRENT_LIST_DIR}/polygemmTargets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/PolygemmFindKokkos.cmake")
polygemm_add_kokkos_target()
if(NOT TARGET polygemm::polygemm AND NOT polygemm_FIND_QUIETLY)
  message(STATUS "polygemm: no Kokkos was found, so only polygemm::raw exists; set Kokkos_ROOT")
endif()

include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/polygemm)
set(fortran_dir ${CMAKE_INSTALL_INCLUDEDIR}/polygemm/fortran)
set(libraries polygemm)
if(POLYGEMM_DROP_IN)
  list(APPEND libraries polygemm_blas polygemm_blas64)
endif()

install(TARGETS ${libraries} EXPORT polygemmTargets)
install(DIRECTORY include/polygemm TYPE INCLUDE)
install(DIRECTORY interop/fortran/ DESTINATION ${fortran_dir})
install(FILES LICENSE TYPE DOC)

install(EXPORT polygemmTargets NAMESPACE polygemm:: DESTINATION ${package_dir})
configure_package_config_file(cmake/polygemmConfig.cmake.in polygemmConfig.cmake
  INSTALL_DESTINATION ${package_dir} PATH_VARS fortran_dir)
write_basic_package_version_file(polygemmConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/PolygemmFindKokkos.cmake cmake/PolygemmFortran.cmake
              ${PROJECT_BINARY_DIR}/polygemmConfig.cmake
              ${PROJECT_BINARY_DIR}/polygemmConfigVersion.cmake
        DESTINATION ${package_dir})

file(RELATIVE_PATH lib_to_include ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
foreach(library IN LISTS libraries)
  configure_file(cmake/polygemm.pc.in ${library}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${library}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endforeach()

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_CONTACT "The polygemm developers" CACHE STRING "The maintainer of the .deb")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION math)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libopenblas0-pthread | libopenblas0")
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libkokkos-dev | libtrilinos-kokkos-dev")
  include(CPack)
endif()

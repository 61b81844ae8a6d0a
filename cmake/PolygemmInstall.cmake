include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/polygemm)

install(TARGETS polygemm EXPORT polygemmTargets)
install(DIRECTORY include/polygemm TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)
install(EXPORT polygemmTargets NAMESPACE polygemm:: DESTINATION ${package_dir})
write_basic_package_version_file(polygemmConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/polygemmConfig.cmake cmake/PolygemmFindKokkos.cmake
              ${PROJECT_BINARY_DIR}/polygemmConfigVersion.cmake
        DESTINATION ${package_dir})

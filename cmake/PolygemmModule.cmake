# A whole build has every module either way. This lets one target be built without waiting for them.
set(POLYGEMM_BUILT_WITH_LIBRARY all CACHE STRING
    "The backends whose modules are built whenever the library is")
mark_as_advanced(POLYGEMM_BUILT_WITH_LIBRARY)

# Makes `target` the module that the library loads for `backend`. The version in its name keeps a
# library from loading another release's.
function(polygemm_install_module target backend)
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME polygemm-${backend}-${PROJECT_VERSION} CXX_VISIBILITY_PRESET hidden)
  # Keeps whatever the module links statically apart from the application's copy.
  target_link_options(${target} PRIVATE LINKER:--exclude-libs,ALL LINKER:--no-undefined)
  if(POLYGEMM_BUILT_WITH_LIBRARY STREQUAL all OR backend IN_LIST POLYGEMM_BUILT_WITH_LIBRARY)
    add_dependencies(polygemm ${target})
  endif()
  install(TARGETS ${target} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
endfunction()

# Gives a shared library its version, and hides all that `exports` does not list.
function(polygemm_set_up_library target exports)
  target_link_options(${target} PRIVATE LINKER:--version-script=${exports})
  set_target_properties(${target} PROPERTIES LINK_DEPENDS ${exports})
  # A wheel cannot hold the links between a library's names.
  if(NOT SKBUILD)
    set_target_properties(${target} PROPERTIES
      VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
  endif()
endfunction()

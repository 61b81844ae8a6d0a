# Compiles a target's sources in batches. Most of a small source's time goes to the headers and
# templates that it shares with the others, so this takes less than half as long. Names in unnamed
# namespaces must then differ from file to file.
function(polygemm_compile_together target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 14)
  if(NOT CMAKE_EXPORT_COMPILE_COMMANDS)
    return()
  endif()
  # Linters and editors need a command for each source, which this never-built twin gives them.
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cpp$")
  add_library(${target}_apart OBJECT EXCLUDE_FROM_ALL ${sources})
  foreach(property IN ITEMS INCLUDE_DIRECTORIES COMPILE_DEFINITIONS COMPILE_OPTIONS)
    set_property(TARGET ${target}_apart PROPERTY ${property} $<TARGET_PROPERTY:${target},${property}>)
  endforeach()
endfunction()

# The checkpoints that the command and the Python package both read and write. The command insists on
# these two packages, while Python does without the files.
find_package(fmt QUIET)
find_package(nlohmann_json QUIET)
if(NOT fmt_FOUND OR NOT nlohmann_json_FOUND)
  message(STATUS "polygemm: no fmt or no nlohmann-json, so no safetensors files")
  return()
endif()

add_library(polygemm_files STATIC
  archive.cpp checkpoint.cpp description.cpp file.cpp json_text.cpp layer.cpp marks.cpp safetensors.cpp
  scale_grid.cpp words.cpp)
target_link_libraries(polygemm_files PUBLIC
  polygemm polygemm_internal fmt::fmt-header-only nlohmann_json::nlohmann_json)
set_target_properties(polygemm_files PROPERTIES CXX_VISIBILITY_PRESET hidden)
# The time goes into the library, and these take long to optimise.
target_compile_options(polygemm_files PRIVATE $<$<CONFIG:Release>:-O1>)
polygemm_compile_together(polygemm_files)

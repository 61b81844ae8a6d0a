if(NOT SKBUILD AND NOT Python_EXECUTABLE AND EXISTS ${PROJECT_BINARY_DIR}/python/bin/python)
  set(Python_EXECUTABLE ${PROJECT_BINARY_DIR}/python/bin/python)
endif()
find_package(Python 3.10 QUIET COMPONENTS Interpreter Development.Module)
if(Python_FOUND)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  find_package(nanobind CONFIG QUIET)
  # Earlier ones refuse the capsules of DLPack 1.
  if(nanobind_VERSION AND nanobind_VERSION VERSION_LESS 2.10.2)
    set(nanobind_FOUND FALSE)
  endif()
endif()
if(NOT nanobind_FOUND)
  if(SKBUILD)
    message(FATAL_ERROR "polygemm: a wheel needs nanobind and Python's headers (python3-dev on Debian)")
  endif()
  message(STATUS "polygemm: no nanobind 2.10.2 or later, or no headers of Python's, so no Python module")
  return()
endif()

nanobind_add_module(polygemm_python NB_SUPPRESS_WARNINGS module.cpp recent_calls.cpp)
target_link_libraries(polygemm_python PRIVATE polygemm polygemm_internal)
if(TARGET polygemm_files)
  target_sources(polygemm_python PRIVATE checkpoints.cpp)
  target_link_libraries(polygemm_python PRIVATE polygemm_files)
  target_compile_definitions(polygemm_python PRIVATE POLYGEMM_HAS_FILES)
endif()
# With this folder's parent on PYTHONPATH, a build is used in place.
set(package ${PROJECT_BINARY_DIR}/lib/python/polygemm)
set_target_properties(polygemm_python PROPERTIES
  OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH "$ORIGIN/lib"
  INTERPRETER ${Python_EXECUTABLE})
set(sources
  __init__.py _arguments.py _arrays.py _checkpoints.py _codes.py _compiler.py _core.pyi _gradients.py
  _grouped.py _operator.py _product.py _quantized.py _recent.py _routine_call.py _routines.py _shapes.py
  _torch.py nn.py py.typed)
foreach(source IN LISTS sources)
  configure_file(polygemm/${source} ${package}/${source} COPYONLY)
  if(SKBUILD)
    install(FILES polygemm/${source} DESTINATION .)
  endif()
endforeach()

if(SKBUILD)
  install(TARGETS polygemm_python LIBRARY DESTINATION .)
  install(TARGETS polygemm)
  if(POLYGEMM_DROP_IN)
    install(TARGETS polygemm_blas polygemm_blas64)
  endif()
endif()

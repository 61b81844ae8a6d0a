add_library(polygemm SHARED
  api.cpp catalogue.cpp cost_model.cpp describe.cpp error_bound.cpp execute.cpp
  first_use.cpp loader.cpp
  overlap.cpp placement.cpp planner.cpp problem.cpp quantize_api.cpp quantizer.cpp
  recent_calls.cpp scale_layouts.cpp scales.cpp spelling.cpp staging.cpp validation.cpp
  widening.cpp workspace_layout.cpp
  ../backends/registry.cpp ../backends/systolic/backend.cpp ../backends/systolic/multiply.cpp)
add_library(polygemm::raw ALIAS polygemm)
set_target_properties(polygemm PROPERTIES
  EXPORT_NAME raw VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_compile_features(polygemm PUBLIC cxx_std_20)
target_compile_definitions(polygemm PRIVATE POLYGEMM_VERSION="${PROJECT_VERSION}")
target_compile_options(polygemm PRIVATE -fno-semantic-interposition -fno-math-errno)
target_include_directories(polygemm PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(polygemm PRIVATE
  $<BUILD_INTERFACE:polygemm_internal> Threads::Threads ${CMAKE_DL_LIBS})

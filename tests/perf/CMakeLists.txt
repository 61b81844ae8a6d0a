# The benchmark finds each by its name among the libraries that a process has. The folder keeps them
# out of the search path of everything else.
add_library(mock_nvml SHARED mock_sensors.cpp)
add_library(mock_amd_smi SHARED mock_sensors.cpp)
set_target_properties(mock_nvml PROPERTIES OUTPUT_NAME nvidia-ml SOVERSION 1)
set_target_properties(mock_amd_smi PROPERTIES OUTPUT_NAME amd_smi)
set_target_properties(mock_nvml mock_amd_smi PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

polygemm_add_tests(sensor_tests sensors_test.cpp)
target_link_libraries(sensor_tests PRIVATE polygemm_perf mock_nvml mock_amd_smi)
target_link_options(sensor_tests PRIVATE LINKER:--no-as-needed)
polygemm_register(sensors sensor_tests)

polygemm_add_tests(benchmark_tests peer_test.cpp workload_test.cpp)
target_link_libraries(benchmark_tests PRIVATE polygemm_perf)
polygemm_register(benchmark benchmark_tests)

# Other builds only compile it, so that the linters and warnings see it.
add_library(fuzzed_readers OBJECT readers.cpp)
target_link_libraries(fuzzed_readers PUBLIC polygemm_commands)
if(CMAKE_CXX_FLAGS_SANITIZE MATCHES fuzzer-no-link)
  add_executable(fuzzer)
  target_link_libraries(fuzzer PRIVATE fuzzed_readers)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
  add_test(NAME fuzzing
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run.sh $<TARGET_FILE:fuzzer> $<TARGET_FILE:polygemm_cli> 3)
endif()

if(SACCADE_CUDA AND NVTX_INCLUDE_DIR)
  add_library(nvtx_listener MODULE nvtx_listener.cpp)
  target_include_directories(nvtx_listener SYSTEM PRIVATE ${NVTX_INCLUDE_DIR})
  target_link_libraries(nvtx_listener PRIVATE saccade_settings)
  set_target_properties(nvtx_listener PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endif()

saccade_preloaded(no_attributes)

add_executable(stream_checks stream_checks.cpp)
target_link_libraries(stream_checks PRIVATE saccade_pipeline GTest::gtest_main)

add_executable(count_results ${PROJECT_SOURCE_DIR}/bench/count_results.cpp)
target_link_libraries(count_results PRIVATE saccade_pipeline)

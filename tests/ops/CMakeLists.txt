add_executable(ops_driver driver.cpp)
target_link_libraries(ops_driver PRIVATE saccade_ops nlohmann_json::nlohmann_json)
saccade_test(nms GPU SOURCES nms_test.cpp USES saccade_ops)
saccade_test(pixels GPU SOURCES preprocess_test.cpp resize_test.cpp USES saccade_ops)
# It compiles the kernels' arithmetic itself, which must round as in the library.
target_compile_options(pixels_test PRIVATE -ffp-contract=off)

# The emulator compiles kernels with the host's compiler, which accepts more than NVRTC does.
if(SACCADE_CUDA)
  add_test(NAME ops.nvrtc COMMAND ops_driver nvrtc)
  set_tests_properties(ops.nvrtc PROPERTIES ENVIRONMENT SACCADE_CACHE=${CMAKE_CURRENT_BINARY_DIR}/cache)
endif()

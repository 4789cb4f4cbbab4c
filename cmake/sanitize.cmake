# For the preset `asan`, whose one build serves `make sanitize` and `make fuzz`. It is included after the modules.

# The modules tell libFuzzer which branches an input took. The operators read no file, and their loops would crawl.
get_property(modules GLOBAL PROPERTY SACCADE_MODULES)
list(REMOVE_ITEM modules saccade_ops)
foreach(module IN LISTS modules)
  target_compile_options(${module} PRIVATE -fsanitize=fuzzer-no-link -fno-sanitize-coverage=stack-depth)
endforeach()

# With the sanitizers, these take minutes to compile as they otherwise are.
set_property(SOURCE ${PROJECT_BINARY_DIR}/src/graph/onnx/generated/saccade_onnx.pb.cc TARGET_DIRECTORY saccade_onnx
  APPEND PROPERTY COMPILE_OPTIONS -O0 -fno-sanitize=undefined,fuzzer-no-link)
set_property(SOURCE src/graph/evaluate.cpp src/graph/interpreter.cpp
  TARGET_DIRECTORY saccade_graph PROPERTY COMPILE_OPTIONS -fno-sanitize-coverage=trace-cmp)
set_property(SOURCE src/ops/preprocess/cpu.cpp src/ops/resize/rows.cpp
  TARGET_DIRECTORY saccade_ops PROPERTY COMPILE_OPTIONS "")

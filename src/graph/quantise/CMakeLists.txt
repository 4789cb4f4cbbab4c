saccade_module(quantise USES saccade_onnx)
target_link_libraries(saccade_quantise PRIVATE saccade_onnx_messages)
# Their loops run over all weights or activations, and are too slow unless vectorised, in any kind of build.
set_source_files_properties(fp8.cpp ranges.cpp rounding.cpp statistics.cpp PROPERTIES COMPILE_OPTIONS -O3)

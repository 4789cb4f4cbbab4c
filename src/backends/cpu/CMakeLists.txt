if(NOT OpenVINO_DIR)
  saccade_wheel_folder(openvino_folder openvino)
  set(OpenVINO_DIR ${openvino_folder}/cmake)
  # An installed copy takes along the few libraries that it needs. To depend on the wheel would bring its telemetry.
  set(libraries libhwloc.so* libopenvino.so* libopenvino_*_cpu_plugin.so libopenvino_onnx_frontend.so* libtbb*.so*)
  list(TRANSFORM libraries PREPEND ${openvino_folder}/libs/)
  set(licences ${openvino_folder}-*.dist-info/licenses)
  file(GLOB files ${libraries} ${licences}/LICENSE ${licences}/licensing/*)
  set_property(GLOBAL APPEND PROPERTY SACCADE_RUNTIME_FILES ${files})
endif()
find_package(OpenVINO REQUIRED COMPONENTS Runtime)
# Our own nodes run on OpenVINO's threads.
find_package(TBB REQUIRED COMPONENTS tbb HINTS ${OpenVINO_DIR})

saccade_module(cpu USES saccade_backend saccade_quantise saccade_ops)
target_link_libraries(saccade_cpu PRIVATE openvino::runtime TBB::tbb saccade_onnx_messages)
# Highway includes it once for each instruction set.
set_source_files_properties(winograd/convolution.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS -O3)

#pragma once

#include <openvino/runtime/core.hpp>

namespace saccade::backends::cpu {

/// Call it before any model is compiled. OpenVINO's oneDNN lays out a layer's weights by a count of threads that may
/// change while streams start. Its cache of kernels can then give a stream the kernel for another layout, and all that
/// stream's results are wrong. Without the cache, each kernel is made for the layout that was asked for.
void turn_off_primitive_cache(ov::Core& core);

}  // namespace saccade::backends::cpu

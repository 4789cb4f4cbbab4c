#pragma once

#include <openvino/core/model.hpp>

namespace saccade::backends::cpu::winograd {

/// Has Winograd's algorithm compute those 3x3 convolutions of a float32 model that it makes faster.
void replace_convolutions(ov::Model& model);

}  // namespace saccade::backends::cpu::winograd

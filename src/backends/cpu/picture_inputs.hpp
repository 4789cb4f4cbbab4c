// A convolution reads a picture with channels last. OpenVINO takes five times as long to reorder it as our copy of the
// input does to interleave it.
#pragma once

#include <openvino/core/model.hpp>

#include "saccade/tensor.hpp"

namespace saccade::backends::cpu {

/// Gives the model's input channels last, if it is float32 [N,3,H,W] and only convolutions read it. Says whether.
bool take_interleaved(ov::Model& model, std::size_t input);

/// From [N,3,H,W] to [N,H,W,3].
void interleave_planes(const TensorView& pictures, float* interleaved);

}  // namespace saccade::backends::cpu

#pragma once

#include <openvino/core/model.hpp>

#include "backends/backend.hpp"

namespace saccade::backends::cpu {

/// Each unit of a ShuffleNet joins two halves, interleaves their channels and splits the result again. OpenVINO makes
/// three passes of that, one of them an element at a time, which can take as long as the convolutions. This puts one
/// vectorised pass in their place, in a copy of the model, where that pays. The model's sizes must have been set.
std::shared_ptr<ov::Model> with_fused_channel_shuffles(const std::shared_ptr<ov::Model>& model, Aim aim);

}  // namespace saccade::backends::cpu

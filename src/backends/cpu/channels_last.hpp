// OpenVINO gives our own nodes their tensors in the order of the axes. Its convolutions keep channels last, so beside
// one of those it drops these transposes.
#pragma once

#include <openvino/op/constant.hpp>
#include <openvino/op/transpose.hpp>

namespace saccade::backends::cpu {

using Value = ov::Output<ov::Node>;

inline Value transposed(const Value& value, const std::vector<int>& order) {
  return std::make_shared<ov::op::v1::Transpose>(value, ov::op::v0::Constant::create(ov::element::i32, {4}, order));
}

inline Value to_channels_last(const Value& value) { return transposed(value, {0, 2, 3, 1}); }
inline Value to_channels_first(const Value& value) { return transposed(value, {0, 3, 1, 2}); }

}  // namespace saccade::backends::cpu

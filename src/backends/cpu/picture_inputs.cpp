#include "backends/cpu/picture_inputs.hpp"

#include <algorithm>
#include <openvino/op/convolution.hpp>

#include "backends/cpu/channels_last.hpp"

namespace saccade::backends::cpu {
namespace {

constexpr std::int64_t kColours = 3;

}  // namespace

bool take_interleaved(ov::Model& model, std::size_t input) {
  const std::shared_ptr<ov::op::v0::Parameter> picture = model.get_parameters()[input];
  if (picture->get_element_type() != ov::element::f32 || picture->get_partial_shape().is_dynamic()) return false;
  const ov::Shape shape = picture->get_shape();
  const std::set<ov::Input<ov::Node>> readers = picture->get_output_target_inputs(0);
  const auto convolves = [](const ov::Input<ov::Node>& reader) {
    return ov::is_type<ov::op::v1::Convolution>(reader.get_node()) && reader.get_index() == 0;
  };
  if (shape.size() != 4 || shape[1] != kColours || !std::ranges::all_of(readers, convolves)) return false;
  picture->set_partial_shape(ov::Shape{shape[0], shape[2], shape[3], shape[1]});
  picture->validate_and_infer_types();
  const Value planes = to_channels_first(picture);
  for (const ov::Input<ov::Node>& reader : readers) reader.replace_source_output(planes);
  return true;
}

void interleave_planes(const TensorView& pictures, float* interleaved) {
  const std::int64_t area = pictures.shape[2] * pictures.shape[3];
  const auto* planes = static_cast<const float*>(pictures.data);
  for (std::int64_t picture = 0; picture < pictures.shape[0]; ++picture, planes += kColours * area) {
    for (std::int64_t pixel = 0; pixel < area; ++pixel) {
#pragma GCC unroll 3
      for (std::int64_t colour = 0; colour < kColours; ++colour) *interleaved++ = planes[colour * area + pixel];
    }
  }
}

}  // namespace saccade::backends::cpu

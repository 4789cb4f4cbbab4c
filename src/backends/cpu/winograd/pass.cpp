#include "backends/cpu/winograd/pass.hpp"

#include <algorithm>
#include <openvino/op/add.hpp>
#include <openvino/op/convert.hpp>
#include <openvino/op/convolution.hpp>
#include <openvino/op/group_conv.hpp>
#include <openvino/op/op.hpp>
#include <openvino/op/util/convolution_base.hpp>

#include "backends/cpu/channels_last.hpp"
#include "backends/cpu/winograd/choice.hpp"
#include "backends/cpu/winograd/transforms.hpp"
#include "core/trace.hpp"

namespace saccade::backends::cpu::winograd {
namespace {

using ov::op::v0::Constant;

class ConvolutionOp final : public ov::op::Op {
 public:
  OPENVINO_OP("WinogradConvolution", "saccade");

  struct Definition {
    std::size_t number;
    ov::Shape shape;
    std::shared_ptr<const Convolution> convolution;
  };

  ConvolutionOp(const Value& input, Definition definition) : Op({input}), definition_(std::move(definition)) {
    constructor_validate_and_infer_types();
  }

  void validate_and_infer_types() override { set_output_type(0, ov::element::f32, definition_.shape); }

  /// Else OpenVINO would merge two that have the same input.
  bool visit_attributes(ov::AttributeVisitor& visitor) override {
    visitor.on_attribute("number", definition_.number);
    return true;
  }

  [[nodiscard]] std::shared_ptr<ov::Node> clone_with_new_inputs(const ov::OutputVector& inputs) const override {
    return std::make_shared<ConvolutionOp>(inputs[0], definition_);
  }

  [[nodiscard]] bool has_evaluate() const override { return true; }

  bool evaluate(ov::TensorVector& outputs, const ov::TensorVector& inputs) const override {
    const trace::Span span("winograd");
    definition_.convolution->run(inputs[0].data<const float>(), outputs[0].data<float>());
    return true;
  }

 private:
  Definition definition_;
};

std::optional<Layer> layer_of(const ov::Node& node) {
  const auto* convolution = ov::as_type<const ov::op::v1::Convolution>(&node);
  if (convolution == nullptr || node.is_dynamic() || !node.get_output_element_type(0).is_real()) return {};
  const ov::Shape& x = node.get_input_shape(0);
  const ov::Shape& y = node.get_output_shape(0);
  const ov::Strides& strides = convolution->get_strides();
  if (node.get_input_shape(1) != ov::Shape{y[1], x[1], kTaps, kTaps} || ov::shape_size(x) == 0 ||
      convolution->get_dilations() != ov::Strides{1, 1} || strides[0] != strides[1] || strides[0] > 2) {
    return {};
  }
  const auto maps_of = [](const ov::Shape& shape) {
    return Maps{static_cast<Index>(shape[2]), static_cast<Index>(shape[3]), static_cast<Index>(shape[1])};
  };
  const ov::CoordinateDiff& pads = convolution->get_pads_begin();
  return Layer{static_cast<Index>(x[0]), maps_of(x), maps_of(y), pads[0], pads[1], static_cast<int>(strides[0])};
}

/// OpenVINO computes a model of any float type in float32, and then drops these conversions.
Value converted(const Value& value, ov::element::Type type) {
  return value.get_element_type() == type ? value : std::make_shared<ov::op::v0::Convert>(value, type);
}

/// Null unless the value follows from constants within so many nodes, as weights that are stored in FP16 do.
std::shared_ptr<Constant> as_constant(const Value& value, int depth = 4) {
  const std::shared_ptr<ov::Node> node = value.get_node_shared_ptr();
  if (ov::is_type<Constant>(node) || depth == 0 || node->get_input_size() == 0) return ov::as_type_ptr<Constant>(node);
  ov::OutputVector inputs;
  for (const Value& input : node->input_values()) {
    const std::shared_ptr<Constant> constant = as_constant(input, depth - 1);
    if (constant == nullptr) return nullptr;
    inputs.emplace_back(constant);
  }
  ov::OutputVector folded(node->get_output_size());
  if (!node->constant_fold(folded, inputs)) return nullptr;
  return ov::as_type_ptr<Constant>(folded[value.get_index()].get_node_shared_ptr());
}

/// A depthwise 1x1 convolution that changes nothing. Beside it OpenVINO drops a transpose, and into it it fuses the
/// bias, the activation and the shortcut that follow.
Value through_identity(const Value& value) {
  const auto ones = Constant::create(ov::element::f32, {value.get_shape()[1], 1, 1, 1, 1}, {1});
  const ov::Strides steps{1, 1};
  const ov::CoordinateDiff pads{0, 0};
  return std::make_shared<ov::op::v1::GroupConvolution>(value, ones, steps, pads, pads, steps);
}

/// Whether the value is a sum of two maps, or an activation of one. OpenVINO adds a shortcut in place, and then keeps
/// the transpose.
bool follows_shortcut(const Value& value, int depth = 4) {
  const ov::Node& node = *value.get_node();
  if (depth == 0 || ov::is_type<ov::op::util::ConvolutionBase>(&node)) return false;
  const auto is_map = [&](const Value& input) { return input.get_partial_shape() == value.get_partial_shape(); };
  const ov::OutputVector inputs = node.input_values();
  if (ov::is_type<ov::op::v1::Add>(&node) && std::ranges::all_of(inputs, is_map)) return true;
  return std::ranges::any_of(inputs, [&](const Value& x) { return is_map(x) && follows_shortcut(x, depth - 1); });
}

}  // namespace

void replace_convolutions(ov::Model& model) {
  for (const std::shared_ptr<ov::Node>& node : model.get_ordered_ops()) {
    const std::optional<Layer> layer = layer_of(*node);
    const std::optional<int> tile = layer ? best_tile(*layer) : std::nullopt;
    if (!layer || !tile) continue;
    const std::shared_ptr<Constant> weights = as_constant(converted(node->input_value(1), ov::element::f32));
    if (weights == nullptr) continue;
    const ov::Shape& y = node->get_output_shape(0);
    ConvolutionOp::Definition definition{
        node->get_instance_id(),
        {y[0], y[2], y[3], y[1]},
        make_convolution(*layer, *tile, {weights->get_data_ptr<float>(), ov::shape_size(weights->get_shape())})};
    const Value x = converted(node->input_value(0), ov::element::f32);
    const auto op = std::make_shared<ConvolutionOp>(to_channels_last(follows_shortcut(x) ? through_identity(x) : x),
                                                    std::move(definition));
    node->output(0).replace(converted(through_identity(to_channels_first(op)), node->get_output_element_type(0)));
  }
}

}  // namespace saccade::backends::cpu::winograd

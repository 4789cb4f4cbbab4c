#include "backends/cpu/channel_shuffle.hpp"

#include <algorithm>
#include <openvino/op/concat.hpp>
#include <openvino/op/constant.hpp>
#include <openvino/op/op.hpp>
#include <openvino/op/reshape.hpp>
#include <openvino/op/split.hpp>
#include <openvino/op/transpose.hpp>
#include <openvino/op/variadic_split.hpp>

#include "backends/cpu/channels_last.hpp"
#include "core/parallel.hpp"

namespace saccade::backends::cpu {
namespace {

template <std::size_t kPairs>
void interleave_some(const float* __restrict even, const float* __restrict odd, float* __restrict both) {
  for (std::size_t k = 0; k < kPairs; ++k) {
    both[2 * k] = even[k];
    both[2 * k + 1] = odd[k];
  }
}

/// A pixel has too few channels for the loop that a compiler would write, so the last vector overlaps the one before.
template <std::size_t kStep>
void interleave(const float* even, const float* odd, std::size_t pixels, std::size_t channels, std::size_t pairs,
                float* both) {
  for (std::size_t pixel = 0; pixel < pixels; ++pixel, even += channels, odd += channels, both += 2 * pairs) {
    for (std::size_t next = 0; next < pairs; next += kStep) {
      const std::size_t k = std::min(next, pairs - kStep);
      interleave_some<kStep>(even + k, odd + k, both + 2 * k);
    }
  }
}

/// Of two tensors with channels last. The result's channels are shared out among its outputs, in equal ranges.
class Interleave final : public ov::op::Op {
 public:
  OPENVINO_OP("Interleave", "saccade");

  Interleave(const ov::OutputVector& halves, std::size_t parts) : Op(halves), parts_(parts) {
    constructor_validate_and_infer_types();
  }

  void validate_and_infer_types() override {
    ov::Shape shape = get_input_shape(0);
    shape.back() = 2 * shape.back() / parts_;
    for (std::size_t part = 0; part < parts_; ++part) set_output_type(part, ov::element::f32, shape);
  }

  [[nodiscard]] std::shared_ptr<ov::Node> clone_with_new_inputs(const ov::OutputVector& halves) const override {
    return std::make_shared<Interleave>(halves, parts_);
  }

  bool visit_attributes(ov::AttributeVisitor& visitor) override {
    visitor.on_attribute("parts", parts_);
    return true;
  }

  [[nodiscard]] bool has_evaluate() const override { return true; }

  bool evaluate(ov::TensorVector& outputs, const ov::TensorVector& inputs) const override {
    // A whole result needs no regard for where a pixel ends.
    const std::size_t channels = parts_ == 1 ? inputs[0].get_size() : inputs[0].get_shape().back();
    const std::size_t pairs = channels / parts_;
    const std::size_t pixels = inputs[0].get_size() / channels;
    constexpr std::size_t kVector = 4;
    for (std::size_t part = 0; part < parts_; ++part) {
      (pairs >= kVector ? interleave<kVector> : interleave<1>)(inputs[0].data<const float>() + part * pairs,
                                                               inputs[1].data<const float>() + part * pairs, pixels,
                                                               channels, pairs, outputs[part].data<float>());
    }
    return true;
  }

 private:
  std::size_t parts_;
};

bool has_shape(const Value& value, const ov::Shape& shape) {
  return value.get_partial_shape() == ov::PartialShape(shape);
}

/// The two equal halves that `value` [N,C,H,W] interleaves, or none.
ov::OutputVector shuffled_halves(const Value& value) {
  if (!ov::is_type<ov::op::v1::Reshape>(value.get_node()) || value.get_element_type() != ov::element::f32) return {};
  if (value.get_partial_shape().is_dynamic() || value.get_shape().size() != 4) return {};
  const ov::Shape& shape = value.get_shape();
  const auto* transpose = ov::as_type<ov::op::v1::Transpose>(value.get_node()->get_input_node_ptr(0));
  if (transpose == nullptr || ov::shape_size(shape) == 0) return {};
  const auto* order = ov::as_type<ov::op::v0::Constant>(transpose->get_input_node_ptr(1));
  const Value groups = transpose->input_value(0);
  if (order == nullptr || !ov::is_type<ov::op::v1::Reshape>(groups.get_node())) return {};
  const bool is_plain = order->cast_vector<int>() == std::vector{0, 2, 1, 3, 4} &&
                        has_shape(groups, {shape[0], 2, shape[1] / 2, shape[2], shape[3]});
  const bool is_flattened = order->cast_vector<int>() == std::vector{0, 2, 1, 3} &&
                            has_shape(groups, {shape[0], 2, shape[1] / 2, shape[2] * shape[3]});
  if (!is_plain && !is_flattened) return {};
  auto* concat = ov::as_type<ov::op::v0::Concat>(groups.get_node()->get_input_node_ptr(0));
  if (concat == nullptr || concat->get_input_size() != 2 || !has_shape(concat->output(0), shape)) return {};
  const ov::Shape half{shape[0], shape[1] / 2, shape[2], shape[3]};
  return has_shape(concat->input_value(0), half) ? concat->input_values() : ov::OutputVector();
}

bool splits_in_halves(ov::Node& node, const ov::Shape& half) {
  return (ov::is_type<ov::op::v1::Split>(&node) || ov::is_type<ov::op::v1::VariadicSplit>(&node)) &&
         node.get_output_size() == 2 && has_shape(node.output(0), half) && half[1] % 2 == 0;
}

void replace_by_interleaving(const ov::OutputVector& halves, ov::OutputVector parts) {
  const auto fused = std::make_shared<Interleave>(
      ov::OutputVector{to_channels_last(halves[0]), to_channels_last(halves[1])}, parts.size());
  for (std::size_t part = 0; part < parts.size(); ++part) parts[part].replace(to_channels_first(fused->output(part)));
}

}  // namespace

std::shared_ptr<ov::Model> with_fused_channel_shuffles(const std::shared_ptr<ov::Model>& model, Aim aim) {
  // The pass runs on one thread. It is five times as fast as OpenVINO's are there, but those use all of a run's cores.
  constexpr int kMostCoresOfRun = 4;
  const auto is_shuffle = [](const auto& node) {
    return node->get_output_size() == 1 && !shuffled_halves(node->output(0)).empty();
  };
  if ((aim == Aim::Latency && usable_cores() > kMostCoresOfRun) || std::ranges::none_of(model->get_ops(), is_shuffle))
    return model;
  std::shared_ptr<ov::Model> fused = model->clone();
  for (const std::shared_ptr<ov::Node>& node : fused->get_ordered_ops()) {
    if (!is_shuffle(node)) continue;
    const ov::OutputVector halves = shuffled_halves(node->output(0));
    const ov::NodeVector users = node->get_users();
    const bool is_split = users.size() == 1 && splits_in_halves(*users[0], halves[0].get_shape());
    replace_by_interleaving(halves, is_split ? users[0]->outputs() : node->outputs());
  }
  return fused;
}

}  // namespace saccade::backends::cpu

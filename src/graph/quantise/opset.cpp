// The changes of meaning and spelling from opset 7 to 19, after ONNX's docs/Changelog.md.
#include "graph/quantise/opset.hpp"

#include <algorithm>
#include <optional>

#include "graph/quantise/node_writer.hpp"

namespace saccade::graph::quantise {
namespace {

using proto::AttributeProto;

std::optional<AttributeProto> take_attribute(proto::NodeProto& node, std::string_view name) {
  auto& attributes = *node.mutable_attribute();
  const auto found = std::ranges::find(attributes, name, &AttributeProto::name);
  if (found == attributes.end()) return std::nullopt;
  AttributeProto attribute = *found;
  attributes.erase(found);
  return attribute;
}

void add_text(proto::NodeProto& node, const char* name, const char* text) {
  add_attribute(node, name, AttributeProto::STRING).set_s(text);
}

void set_input(proto::NodeProto& node, int index, const std::string& name) {
  while (node.input_size() <= index) node.add_input();
  node.set_input(index, name);
}

class Upgrade {
 public:
  Upgrade(proto::GraphProto& graph, int from, int to, const ModelFacts& facts)
      : writer_(graph), from_(from), to_(to), facts_(facts) {
    for (proto::NodeProto& node : writer_.originals()) {
      for (AttributeProto& attribute : *node.mutable_attribute()) {
        if (attribute.has_g()) Upgrade(*attribute.mutable_g(), from, to, facts);
      }
      if (onnx::is_standard_domain(node.domain()) && node.input_size() > 0) {
        move_attributes_to_inputs(node);
        keep_old_defaults(node);
        if (passes(13) && flattens(node)) {
          add_flattened(std::move(node));
          continue;
        }
      }
      writer_.keep(std::move(node));
    }
  }

 private:
  [[nodiscard]] bool passes(int opset) const { return from_ < opset && opset <= to_; }

  void move_to_input(proto::NodeProto& node, std::string_view name, int index) {
    const std::optional<AttributeProto> attribute = take_attribute(node, name);
    if (!attribute) return;
    const auto& floats = attribute->floats();
    const Shape integers =
        attribute->has_i() ? Shape{attribute->i()} : Shape(attribute->ints().begin(), attribute->ints().end());
    const Tensor value = attribute->type() == AttributeProto::FLOAT ? Tensor::of_floats({}, {attribute->f()})
                         : !floats.empty() ? Tensor::of_floats({floats.size()}, {floats.begin(), floats.end()})
                                           : Tensor::of_integers({std::ssize(integers)}, integers);
    set_input(node, index, writer_.constant(fmt::format("{}_{}", node.output(0), name), value));
  }

  void move_attributes_to_inputs(proto::NodeProto& node) {
    struct Move {
      int opset;
      std::string_view type;
      std::vector<std::string_view> attributes;  ///< They become the inputs from the second on.
    };
    static const std::vector<Move> moves{{9, "Upsample", {"scales"}},
                                         {10, "Slice", {"starts", "ends", "axes"}},
                                         {10, "TopK", {"k"}},
                                         {11, "Clip", {"min", "max"}},
                                         {11, "Pad", {"pads", "value"}},
                                         {12, "Dropout", {"ratio"}},
                                         {13, "Squeeze", {"axes"}},
                                         {13, "Unsqueeze", {"axes"}},
                                         {13, "Split", {"split"}},
                                         {13, "ReduceSum", {"axes"}}};
    for (const Move& move : moves) {
      if (!passes(move.opset) || node.op_type() != move.type) continue;
      for (int i = 0; i < std::ssize(move.attributes); ++i) move_to_input(node, move.attributes[i], 1 + i);
    }
    if (passes(18) && node.op_type().starts_with("Reduce")) move_to_input(node, "axes", 1);
  }

  void keep_old_defaults(proto::NodeProto& node) {
    const std::string type = node.op_type();
    if (type == "BatchNormalization" && passes(9)) take_attribute(node, "spatial");
    if (type == "Scatter") node.set_op_type("ScatterElements");
    if (type == "Upsample" || (type == "Resize" && passes(11))) respell_resize(node);
    if (type == "RoiAlign" && passes(16)) add_text(node, "coordinate_transformation_mode", "output_half_pixel");
    if (type == "Split" && passes(18) && (node.input_size() < 2 || node.input(1).empty())) {
      add_integer(node, "num_outputs", node.output_size());
    }
    const AttributeProto* coordinates = attribute_of(node, "coordinate_transformation_mode");
    if (coordinates != nullptr && coordinates->s() == "tf_half_pixel_for_nn") {
      fail("quantising needs opset {}, which has no tf_half_pixel_for_nn: export the model in that opset", to_);
    }
  }

  /// Before opset 11, nearest neighbours are rounded down when enlarging and up when shrinking.
  void respell_resize(proto::NodeProto& node) {
    if (node.input_size() < 2) fail("{} node '{}' has no scales", node.op_type(), node.output(0));
    const auto scales = facts_.find(node.input(1));
    const bool shrinks = scales != facts_.end() && scales->second.constant &&
                         std::ranges::any_of(scales->second.constant->floats(), [](float scale) { return scale < 1; });
    node.set_op_type("Resize");
    set_input(node, 2, std::string(node.input(1)));
    node.set_input(1, "");
    add_text(node, "coordinate_transformation_mode", "asymmetric");
    add_text(node, "nearest_mode", shrinks ? "ceil" : "floor");
    for (AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.s() == "bilinear") attribute.set_s("linear");
    }
  }

  /// Before opset 13 these take all axes from `axis` on as one. It also states an axis that was left to its default.
  bool flattens(proto::NodeProto& node) const {
    const std::string& type = node.op_type();
    if (type != "Softmax" && type != "LogSoftmax" && type != "Hardmax") return false;
    if (attribute_of(node, "axis") == nullptr) add_integer(node, "axis", 1);
    const std::int64_t axis = integer_of(node, "axis", 1);
    const auto x = facts_.find(node.input(0));
    return axis != -1 && (x == facts_.end() || axis != std::ssize(x->second.most) - 1);
  }

  void add_flattened(proto::NodeProto node) {
    const std::string x = node.input(0);
    const std::string y = node.output(0);
    proto::NodeProto& flatten = writer_.add("Flatten", {x});
    add_integer(flatten, "axis", take_attribute(node, "axis")->i());
    node.set_input(0, flatten.output(0));
    node.set_output(0, writer_.new_name(y + "_flat"));
    const std::string flat = writer_.keep(std::move(node)).output(0);
    writer_.add("Reshape", {flat, writer_.apply("Shape", {x})}, y);
  }

  NodeWriter writer_;
  int from_;
  int to_;
  const ModelFacts& facts_;
};

}  // namespace

Model with_opset(const Model& model, int opset, const ModelFacts& facts) {
  if (model.opset() >= opset) return model;
  proto::ModelProto message = onnx::message_of(model);
  const Upgrade upgrade(*message.mutable_graph(), model.opset(), opset, facts);
  for (proto::OperatorSetIdProto& set : *message.mutable_opset_import()) {
    if (onnx::is_standard_domain(set.domain())) set.set_version(opset);
  }
  // The versions of ONNX's format that came with those opsets.
  message.set_ir_version(std::max<std::int64_t>(message.ir_version(), opset == kOpsetOfFp8 ? 9 : 7));
  return model_of(std::move(message), model);
}

}  // namespace saccade::graph::quantise

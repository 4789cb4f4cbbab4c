#include "backends/cpu/read_model.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <openvino/frontend/extension/conversion.hpp>
#include <openvino/op/constant.hpp>
#include <openvino/op/convert.hpp>
#include <openvino/op/floor.hpp>
#include <openvino/op/gather.hpp>
#include <openvino/op/interpolate.hpp>
#include <openvino/op/multiply.hpp>
#include <openvino/op/not_equal.hpp>
#include <openvino/op/shape_of.hpp>
#include <openvino/op/util/multi_subgraph_base.hpp>
#include <openvino/runtime/core.hpp>
#include <unordered_set>
#include <utility>

#include "core/error.hpp"
#include "core/plugin_nodes.hpp"

namespace saccade::backends::cpu {
namespace {

using ov::op::v0::Constant;
using ov::op::v0::Convert;
using Element = ov::element::Type_t;

/// In the order of DType.
constexpr std::array kElements{Element::f32, Element::f16, Element::bf16,   Element::f64, Element::i8,
                               Element::i16, Element::i32, Element::i64,    Element::u8,  Element::u16,
                               Element::u32, Element::u64, Element::boolean};

/// OpenVINO's converters are plain functions, so this tells ours which model its thread is reading.
thread_local const RewrittenModel* model_being_read = nullptr;

/// OpenVINO would cut a larger one short.
void require_32_bits(const std::vector<std::int64_t>& values, bool are_unsigned = false) {
  for (const std::int64_t value : values) {
    if (std::in_range<std::int32_t>(value) && (value >= 0 || !are_unsigned)) continue;
    fail("inside If and Loop, and after an operator that only OpenVINO has, an integer must fit 32 bits, and one is {}",
         value);
  }
}

/// How a tensor passes between OpenVINO and a formula: as float32 or int32, the types that it leaves as they are.
struct Passage {
  DType dtype;
  bool in_words;
  ov::PartialShape shape;  ///< Of an output, as OpenVINO sees it.

  [[nodiscard]] DType carrier() const { return is_float(dtype) ? DType::Float32 : DType::Int32; }
  [[nodiscard]] Element element() const { return is_float(dtype) ? Element::f32 : Element::i32; }

  [[nodiscard]] Tensor receive(const ov::Tensor& source) const {
    const auto* bytes = static_cast<const std::byte*>(source.data());
    Tensor x{
        carrier(), {source.get_shape().begin(), source.get_shape().end()}, {bytes, bytes + source.get_byte_size()}};
    if (!in_words) return converted(std::move(x), dtype);
    x.shape.pop_back();
    x.dtype = dtype;
    return x;
  }

  void send(Tensor x, ov::Tensor& destination) const {
    if (in_words) {
      x.shape.push_back(words_in(dtype));
    } else {
      if (exceeds_int32(dtype)) require_32_bits(x.integers(), dtype != DType::Int64);
      x = converted(std::move(x), carrier());
    }
    destination.set_shape({x.shape.begin(), x.shape.end()});
    if (!x.bytes.empty()) std::memcpy(destination.data(), x.bytes.data(), x.bytes.size());
  }

  static Tensor converted(Tensor x, DType dtype) {
    if (x.dtype == dtype) return x;
    return is_float(dtype) ? Tensor::of_floats(x.shape, x.floats(), dtype)
                           : Tensor::of_integers(x.shape, x.integers(), dtype);
  }
};

/// Runs a node's formulas inside OpenVINO's graph.
class FormulaOp final : public ov::op::Op {
 public:
  OPENVINO_OP("SaccadeFormula", "saccade");

  struct Definition {
    std::int64_t number;
    std::shared_ptr<const NodeFormulas> formulas;
    std::vector<Passage> inputs;
    std::vector<Passage> outputs;
  };

  FormulaOp(const ov::OutputVector& inputs, Definition definition) : Op(inputs), definition_(std::move(definition)) {
    constructor_validate_and_infer_types();
  }

  void validate_and_infer_types() override {
    for (std::size_t i = 0; i < definition_.outputs.size(); ++i) {
      set_output_type(i, definition_.outputs[i].element(), definition_.outputs[i].shape);
    }
  }

  /// OpenVINO merges nodes that have the same inputs and the same attributes.
  bool visit_attributes(ov::AttributeVisitor& visitor) override {
    visitor.on_attribute(kFormulaNumber, definition_.number);
    return true;
  }

  [[nodiscard]] std::shared_ptr<ov::Node> clone_with_new_inputs(const ov::OutputVector& inputs) const override {
    return std::make_shared<FormulaOp>(inputs, definition_);
  }

  [[nodiscard]] bool has_evaluate() const override { return true; }

  bool evaluate(ov::TensorVector& outputs, const ov::TensorVector& inputs) const override {
    std::vector<Tensor> variables;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i].get_element_type() != definition_.inputs[i].element()) return false;
      variables.push_back(definition_.inputs[i].receive(inputs[i]));
    }
    std::vector<Tensor> results = definition_.formulas->run(std::move(variables));
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i].get_element_type() != definition_.outputs[i].element()) return false;
      definition_.outputs[i].send(std::move(results[i]), outputs[i]);
    }
    return true;
  }

 private:
  Definition definition_;
};

ov::Output<ov::Node> as_element(const ov::Output<ov::Node>& x, Element element) {
  if (x.get_element_type() == element) return x;
  if (element != Element::boolean) return std::make_shared<Convert>(x, element);
  // Its Convert to boolean reads a node's first output, whichever it was given.
  return std::make_shared<ov::op::v1::NotEqual>(x, Constant::create(x.get_element_type(), {}, {0}));
}

Passage passage_of(const graph::TensorFacts& facts) {
  Passage passage{facts.dtype, exceeds_int32(facts.dtype), partial_shape_of(facts)};
  if (passage.in_words) passage.shape.push_back(words_in(facts.dtype));
  return passage;
}

graph::Port port_of(const ov::Output<ov::Node>& x, const Passage& passage) {
  if (x.get_partial_shape().rank().is_dynamic()) fail("the rank of a tensor depends on the data");
  graph::Port port{.dtype = passage.dtype};
  for (const ov::Dimension& size : x.get_partial_shape())
    port.shape.push_back(size.is_static() ? size.get_length() : -1);
  if (passage.in_words) port.shape.pop_back();
  return port;
}

ov::OutputVector convert_formula(const ov::frontend::NodeContext& context) {
  const auto number = context.get_attribute<std::int64_t>(kFormulaNumber);
  const FormulaNode& node = model_being_read->formula_nodes.at(number);
  FormulaOp::Definition definition{number, node.formulas};
  ov::OutputVector inputs;
  for (const std::optional<DType>& words : node.input_words) {
    const ov::Output<ov::Node> x = context.get_input(static_cast<int>(inputs.size()));
    definition.inputs.push_back({words ? *words : dtype_of(x.get_element_type(), x.get_any_name()), words.has_value()});
    inputs.push_back(as_element(x, definition.inputs.back().element()));
  }
  std::ranges::transform(node.outputs, std::back_inserter(definition.outputs), passage_of);
  if (node.outputs.empty()) {
    std::vector<graph::Port> variables;
    std::ranges::transform(inputs, definition.inputs, std::back_inserter(variables), port_of);
    for (const graph::Port& port : node.formulas->infer_outputs(variables)) {
      definition.outputs.push_back({port.dtype, false, port.shape});
    }
  }
  ov::OutputVector outputs = std::make_shared<FormulaOp>(inputs, definition)->outputs();
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Passage& passage = definition.outputs[i];
    if (!passage.in_words) outputs[i] = as_element(outputs[i], kElements[static_cast<std::size_t>(passage.dtype)]);
  }
  return outputs;
}

ov::OutputVector convert_upsample(const ov::frontend::NodeContext& node) {
  const ov::Output<ov::Node> x = node.get_input(0);
  if (!x.get_partial_shape().rank().compatible(4) || x.get_element_type().is_integral()) {
    fail("{} takes floats [N,C,H,W], not {} {}", kUpsampleType, x.get_element_type().get_type_name(),
         x.get_partial_shape().to_string());
  }
  const auto axes = Constant::create(ov::element::i64, {2}, {2, 3});
  const auto sides = std::make_shared<ov::op::v8::Gather>(std::make_shared<ov::op::v3::ShapeOf>(x), axes,
                                                          Constant::create(ov::element::i64, {}, {0}));
  const auto scales = node.get_attribute<std::vector<double>>(kUpsampleScalesName);
  const auto scaled = std::make_shared<ov::op::v1::Multiply>(std::make_shared<Convert>(sides, ov::element::f32),
                                                             Constant::create(ov::element::f32, {2}, scales));
  const auto sizes = std::make_shared<Convert>(std::make_shared<ov::op::v0::Floor>(scaled), ov::element::i64);

  using Interpolate = ov::op::v11::Interpolate;
  Interpolate::InterpolateAttrs attributes;
  attributes.mode = Interpolate::InterpolateMode::LINEAR_ONNX;
  attributes.shape_calculation_mode = Interpolate::ShapeCalcMode::SIZES;
  attributes.coordinate_transformation_mode = Interpolate::CoordinateTransformMode::HALF_PIXEL;
  return {std::make_shared<Interpolate>(x, sizes, axes, attributes)};
}

/// The largest numbers stand for "to the end" in a Slice and "for ever" in a Loop, as they still do when cut short.
void check_constant(const ov::Node& node) {
  constexpr std::int64_t kEndless = std::int64_t{1} << 62;
  const auto* constant = ov::as_type<const Constant>(&node);
  if (constant == nullptr || !constant->get_element_type().is_integral_number()) return;
  if (!exceeds_int32(dtype_of(constant->get_element_type(), node.get_friendly_name()))) return;
  std::vector<std::int64_t> values = constant->cast_vector<std::int64_t>();
  std::erase_if(values, [](std::int64_t value) { return value > kEndless || value < -kEndless; });
  require_32_bits(values);
}

void collect_integers(const ov::Model& model, bool is_body, std::set<std::string>& names) {
  std::unordered_set<const ov::Node*> of_the_data;
  for (const std::shared_ptr<ov::Node>& node : model.get_ordered_ops()) {
    const auto* outer = ov::as_type<ov::op::util::MultiSubGraphOp>(node.get());
    if (outer != nullptr) {
      for (const std::shared_ptr<ov::Model>& body : outer->get_functions()) collect_integers(*body, true, names);
      for (const ov::Output<ov::Node>& x : node->input_values()) check_constant(*x.get_node());
    }
    if (is_body) check_constant(*node);
    const auto follows_data = [&](const ov::Output<ov::Node>& x) { return of_the_data.contains(x.get_node()); };
    if (ov::is_type<ov::op::util::ShapeOfBase>(node)) continue;
    if (outer == nullptr && !ov::is_type<ov::op::v0::Parameter>(node) &&
        std::ranges::none_of(node->input_values(), follows_data)) {
      continue;
    }
    of_the_data.insert(node.get());
    for (const ov::Output<ov::Node>& y : node->outputs()) {
      if (y.get_element_type().is_integral_number()) names.insert(y.get_names().begin(), y.get_names().end());
    }
  }
}

}  // namespace

std::set<std::string> unforeseen_integers(const ov::Model& model, const graph::ModelFacts& facts) {
  std::set<std::string> names;
  collect_integers(model, false, names);
  const bool has_bodies = std::ranges::any_of(
      model.get_ops(), [](const auto& node) { return ov::is_type<ov::op::util::MultiSubGraphOp>(node); });
  // Bodies read the main graph's tensors too, without its facts. Names with a '#' are the rewriting's own.
  std::erase_if(
      names, [&](const std::string& name) { return !has_bodies && facts.contains(name.substr(0, name.rfind('#'))); });
  return names;
}

void add_own_nodes(ov::Core& core) {
  using ov::frontend::ConversionExtension;
  using ov::frontend::CreatorFunction;
  core.add_extension(std::make_shared<ConversionExtension>(kFormulaType, CreatorFunction(convert_formula)));
  core.add_extension(std::make_shared<ConversionExtension>(kUpsampleType, CreatorFunction(convert_upsample)));
}

std::shared_ptr<ov::Model> read_model(const ov::Core& core, const RewrittenModel& model) {
  model_being_read = &model;
  return core.read_model(model.bytes, ov::Tensor());
}

ov::PartialShape partial_shape_of(const graph::TensorFacts& facts) {
  ov::PartialShape shape{};
  for (std::size_t axis = 0; axis < facts.most.size(); ++axis) shape.push_back({facts.least[axis], facts.most[axis]});
  return shape;
}

DType dtype_of(const ov::element::Type& type, const std::string& tensor) {
  const auto* found = std::ranges::find(kElements, static_cast<Element>(type));
  if (found == kElements.end()) fail("'{}' has the type {}, which is not supported", tensor, type.get_type_name());
  return static_cast<DType>(found - kElements.begin());
}

}  // namespace saccade::backends::cpu

#include "backends/cpu/rewrite.hpp"

#include <set>

#include "backends/cpu/trusted_forms.hpp"
#include "graph/quantise/node_writer.hpp"

namespace saccade::backends::cpu {
namespace {

namespace onnx = graph::onnx;
using graph::quantise::add_attribute;
using graph::quantise::add_integer;
using graph::quantise::collect_inputs;
using proto::AttributeProto;

std::string words_name(const std::string& name) { return name + "#words"; }

void declare(proto::ValueInfoProto& info, DType dtype, const Shape& shape) {
  proto::TypeProto::Tensor& type = *info.mutable_type()->mutable_tensor_type();
  type.set_elem_type(onnx::onnx_type_of(dtype));
  type.mutable_shape()->clear_dim();
  for (const std::int64_t size : shape) {
    proto::TensorShapeProto::Dimension* dimension = type.mutable_shape()->add_dim();
    // Its kernels pass over an empty tensor only where the size is not static.
    if (size > 0) dimension->set_dim_value(size);
  }
}

/// What is read by subgraphs, and by nodes whose results the importer does not know.
std::set<std::string> tensors_read_blindly(const onnx::Nodes& nodes, const graph::ModelFacts& facts) {
  std::set<std::string> names;
  for (const proto::NodeProto& node : nodes) {
    if (!facts.contains(node.output(0)) || std::ranges::any_of(node.attribute(), &AttributeProto::has_g)) {
      collect_inputs(node, names);
    }
  }
  return names;
}

/// Writes one graph's nodes anew.
class Rewriter {
 public:
  Rewriter(const onnx::Nodes& nodes, int opset, const graph::ModelFacts& facts, const std::set<std::string>& integers,
           std::vector<FormulaNode>& formula_nodes)
      : opset_(opset),
        facts_(facts),
        integers_(integers),
        formula_nodes_(formula_nodes),
        read_blindly_(tensors_read_blindly(nodes, facts)) {}

  RewrittenPort add_input(proto::ValueInfoProto& info, DType dtype, Shape shape) {
    RewrittenPort port{info.name(), exceeds_int32(dtype), dtype == DType::Float64};
    if (port.in_words) {
      read_from_words(info.name(), dtype, shape.size());
      port.name = words_name(info.name());
      shape.push_back(words_in(dtype));
    } else if (port.is_narrowed) {
      port.name += "#narrow";
      add_cast(port.name, info.name(), dtype);
    }
    info.set_name(port.name);
    declare(info, port.in_words ? DType::Int32 : port.is_narrowed ? DType::Float32 : dtype, shape);
    return port;
  }

  void add_nodes(onnx::Nodes& nodes) {
    for (proto::NodeProto& node : nodes) add(node);
  }

  RewrittenPort add_output(proto::ValueInfoProto& info) {
    const auto known = facts_.find(info.name());
    const Tensor* constant = known != facts_.end() ? known->second.constant.get() : nullptr;
    if (constant != nullptr && constant->size() > 0 && exceeds_int32(constant->dtype) &&
        in_words_.insert(info.name()).second) {
      Tensor words{DType::Int32, constant->shape, constant->bytes};
      words.shape.push_back(words_in(constant->dtype));
      add_constant(words_name(info.name()), words);
    }
    RewrittenPort port{info.name(), in_words_.contains(info.name())};
    if (port.in_words) {
      port.name = words_name(info.name());
    } else if (known != facts_.end() && known->second.dtype == DType::Float64 && known->second.is_static()) {
      port = {.name = fmt::format("{}#narrow{}", info.name(), nodes_.size()), .is_narrowed = true};
      add_cast(info.name(), port.name, DType::Float32);
    }
    info.set_name(port.name);
    info.clear_type();
    return port;
  }

  onnx::Nodes finish() && { return std::move(nodes_); }

 private:
  proto::NodeProto& add_node(const char* type, std::initializer_list<std::string> inputs, const std::string& output) {
    proto::NodeProto& node = *nodes_.Add();
    node.set_op_type(type);
    for (const std::string& input : inputs) node.add_input(input);
    node.add_output(output);
    return node;
  }

  void add_constant(const std::string& name, const Tensor& value) {
    graph::quantise::store(value,
                           *add_attribute(add_node("Constant", {}, name), "value", AttributeProto::TENSOR).mutable_t());
  }

  void add_cast(const std::string& source, const std::string& result, DType dtype) {
    add_integer(add_node("Cast", {source}, result), "to", onnx::onnx_type_of(dtype));
  }

  /// Defines a tensor by its low words, for the nodes of OpenVINO's that take it as indices or sizes.
  void read_from_words(const std::string& name, DType dtype, std::size_t rank) {
    in_words_.insert(name);
    if (read_blindly_.contains(name)) return read_if_it_fits(name, dtype);
    add_constant(name + "#first", Tensor::of_integers({}, {0}));
    add_integer(add_node("Gather", {words_name(name), name + "#first"}, name + "#low"), "axis", rank);
    add_cast(name + "#low", name, dtype);
  }

  /// The same for nodes that may compute with it. A formula's result is refused unless 32 bits hold it.
  void read_if_it_fits(const std::string& name, DType dtype) {
    proto::NodeProto copy;
    copy.set_op_type("Identity");
    copy.add_input(name);
    copy.add_output(name + "#checked");
    add_formula_node({copy, opset_, facts_, integers_});
    add_cast(copy.output(0), name, dtype);
  }

  void add(proto::NodeProto& node) {
    const NodeForm form{node, opset_, facts_, integers_};
    if (onnx::is_standard_domain(node.domain())) respell(node, form);
    const bool is_kept = is_for_openvino(form);
    if (add_as_constants(form, is_kept)) return;
    if (!is_kept) return add_formula_node(form);
    for (AttributeProto& attribute : *node.mutable_attribute()) {
      if (!attribute.has_g()) continue;
      const graph::ModelFacts none;
      Rewriter inner(attribute.g().node(), opset_, none, integers_, formula_nodes_);
      inner.add_nodes(*attribute.mutable_g()->mutable_node());
      *attribute.mutable_g()->mutable_node() = std::move(inner).finish();
    }
    nodes_.Add()->Swap(&node);
  }

  /// Gives a node a form that OpenVINO reads rightly.
  void respell(proto::NodeProto& node, const NodeForm& form) {
    const std::string type = node.op_type();
    if (type == "RoiAlign" && !form.has("sampling_ratio")) add_integer(node, "sampling_ratio", 0);
    if (type == "Squeeze" && !form.has("axes") && !form.has_input(1) && form.output(0) != nullptr) {
      name_squeezed_axes(node, *form.input(0));
    }
    if (type == "Dropout" && form.has_input(0) && !form.has_input(2) && !form.has_output(1)) become_identity(node);
  }

  static void become_identity(proto::NodeProto& node) {
    node.set_op_type("Identity");
    node.clear_attribute();
    node.mutable_input()->DeleteSubrange(1, node.input_size() - 1);
    node.mutable_output()->DeleteSubrange(1, node.output_size() - 1);
  }

  /// Without them, a size that depends on the data would leave the rank open.
  void name_squeezed_axes(proto::NodeProto& node, const graph::TensorFacts& x) {
    Shape axes;
    for (std::int64_t axis = 0; axis < std::ssize(x.most); ++axis) {
      if (x.least[axis] == 1 && x.most[axis] == 1) axes.push_back(axis);
    }
    if (axes.empty()) return become_identity(node);
    node.mutable_input()->DeleteSubrange(1, node.input_size() - 1);
    if (opset_ < 13) {
      add_attribute(node, "axes", AttributeProto::INTS).mutable_ints()->Add(axes.begin(), axes.end());
    } else {
      node.add_input(node.output(0) + "#axes");
      add_constant(node.input(1), Tensor::of_integers({std::ssize(axes)}, axes));
    }
  }

  /// Weights that OpenVINO can work out itself are left to it, which spares a copy of them in the file.
  bool add_as_constants(const NodeForm& form, bool is_kept) {
    for (int i = 0; i < form.node.output_size(); ++i) {
      const graph::TensorFacts* y = form.output(i);
      if (!form.has_output(i)) continue;
      // It reads an empty constant as a scalar.
      if (y == nullptr || !y->constant || y->constant->size() == 0 || (is_kept && is_float(y->dtype))) return false;
    }
    for (int i = 0; i < form.node.output_size(); ++i) {
      if (form.has_output(i)) add_constant(form.node.output(i), *form.output(i)->constant);
    }
    return true;
  }

  void add_formula_node(const NodeForm& form) {
    const proto::NodeProto& original = form.node;
    proto::NodeProto& node = *nodes_.Add();
    node.set_op_type(kFormulaType);
    node.set_name(original.name());
    add_integer(node, kFormulaNumber, std::ssize(formula_nodes_));
    FormulaNode& formula = formula_nodes_.emplace_back();

    std::vector<std::shared_ptr<const Tensor>> constants(original.input_size());
    for (int i = 0; i < original.input_size(); ++i) {
      // A node needs an input, or OpenVINO never runs it.
      const bool is_needed = i + 1 == original.input_size() && node.input_size() == 0;
      if (form.input(i) != nullptr && !is_needed) constants[i] = form.input(i)->constant;
      if (!form.has_input(i) || constants[i] != nullptr) continue;
      const bool in_words = in_words_.contains(original.input(i));
      node.add_input(in_words ? words_name(original.input(i)) : original.input(i));
      formula.input_words.push_back(in_words ? std::optional(form.input(i)->dtype) : std::nullopt);
    }
    formula.formulas = std::make_shared<const NodeFormulas>(original, opset_, std::move(constants));

    const auto is_known = [&](const std::string& name) { return name.empty() || facts_.contains(name); };
    const bool knows_outputs = std::ranges::all_of(original.output(), is_known);
    std::vector<std::string> wide;
    for (const std::string& name : original.output()) {
      if (name.empty()) continue;
      if (knows_outputs) formula.outputs.push_back(facts_.at(name));
      const bool in_words = knows_outputs && exceeds_int32(facts_.at(name).dtype);
      node.add_output(in_words ? words_name(name) : name);
      if (in_words) wide.push_back(name);
    }
    // This may add formulas, and so move this one.
    for (const std::string& name : wide) read_from_words(name, facts_.at(name).dtype, facts_.at(name).most.size());
  }

  int opset_;
  const graph::ModelFacts& facts_;
  const std::set<std::string>& integers_;
  std::vector<FormulaNode>& formula_nodes_;
  std::set<std::string> read_blindly_;
  onnx::Nodes nodes_;
  std::set<std::string> in_words_;
};

}  // namespace

RewrittenModel rewrite_for_openvino(const graph::Model& model, const std::vector<Shape>& input_shapes,
                                    const graph::ModelFacts& facts, const std::set<std::string>& integers) {
  proto::ModelProto message = onnx::message_of(model);
  proto::GraphProto& graph = *message.mutable_graph();
  RewrittenModel rewritten;
  Rewriter rewriter(graph.node(), model.opset(), facts, integers, rewritten.formula_nodes);
  for (std::size_t i = 0; i < input_shapes.size(); ++i) {
    const graph::Port& port = model.inputs()[i];
    proto::ValueInfoProto& info = *std::ranges::find(*graph.mutable_input(), port.name, &proto::ValueInfoProto::name);
    rewritten.inputs.push_back(rewriter.add_input(info, port.dtype, input_shapes[i]));
  }
  rewriter.add_nodes(*graph.mutable_node());
  for (proto::ValueInfoProto& info : *graph.mutable_output()) rewritten.outputs.push_back(rewriter.add_output(info));
  *graph.mutable_node() = std::move(rewriter).finish();
  graph.clear_value_info();
  rewritten.quantised = prepare_quantised_layers(graph, facts);
  rewritten.bytes = message.SerializeAsString();
  return rewritten;
}

}  // namespace saccade::backends::cpu

#include "graph/quantise/node_writer.hpp"

#include <algorithm>

namespace saccade::graph::quantise {

const proto::AttributeProto* attribute_of(const proto::NodeProto& node, std::string_view name) {
  const auto found = std::ranges::find(node.attribute(), name, &proto::AttributeProto::name);
  return found != node.attribute().end() ? &*found : nullptr;
}

std::int64_t integer_of(const proto::NodeProto& node, std::string_view name, std::int64_t fallback) {
  const proto::AttributeProto* attribute = attribute_of(node, name);
  return attribute != nullptr ? attribute->i() : fallback;
}

proto::AttributeProto& add_attribute(proto::NodeProto& node, const char* name,
                                     proto::AttributeProto::AttributeType type) {
  proto::AttributeProto& attribute = *node.add_attribute();
  attribute.set_name(name);
  attribute.set_type(type);
  return attribute;
}

void add_integer(proto::NodeProto& node, const char* name, std::int64_t value) {
  add_attribute(node, name, proto::AttributeProto::INT).set_i(value);
}

void store(const Tensor& value, proto::TensorProto& tensor) {
  const std::string name = tensor.name();
  tensor.Clear();
  tensor.set_name(name);
  tensor.set_data_type(onnx::onnx_type_of(value.dtype));
  tensor.mutable_dims()->Add(value.shape.begin(), value.shape.end());
  tensor.mutable_raw_data()->assign(reinterpret_cast<const char*>(value.bytes.data()), value.bytes.size());
}

void collect_inputs(const proto::NodeProto& node, std::set<std::string>& names) {
  names.insert(node.input().begin(), node.input().end());
  for (const proto::AttributeProto& attribute : node.attribute()) {
    for (const proto::NodeProto& inner : attribute.g().node()) collect_inputs(inner, names);
    for (const proto::ValueInfoProto& output : attribute.g().output()) names.insert(output.name());
  }
}

NodeWriter::NodeWriter(proto::GraphProto& graph) : graph_(graph) {
  note_names(graph);
  originals_.Swap(graph.mutable_node());
}

void NodeWriter::note_names(const proto::GraphProto& graph) {
  for (const proto::ValueInfoProto& input : graph.input()) names_.insert(input.name());
  for (const proto::TensorProto& tensor : graph.initializer()) names_.insert(tensor.name());
  for (const proto::NodeProto& node : graph.node()) {
    names_.insert(node.input().begin(), node.input().end());
    names_.insert(node.output().begin(), node.output().end());
    for (const proto::AttributeProto& attribute : node.attribute()) note_names(attribute.g());
  }
}

std::string NodeWriter::new_name(const std::string& stem) {
  std::string name = stem;
  while (!names_.insert(name).second) name = fmt::format("{}_{}", stem, ++last_number_);
  return name;
}

proto::NodeProto& NodeWriter::keep(proto::NodeProto node) { return *graph_.add_node() = std::move(node); }

proto::NodeProto& NodeWriter::add(const char* type, const std::vector<std::string>& inputs, const std::string& output) {
  proto::NodeProto& node = *graph_.add_node();
  node.set_op_type(type);
  for (const std::string& input : inputs) node.add_input(input);
  node.add_output(!output.empty() ? output : new_name(fmt::format("{}_{}", inputs[0], type)));
  return node;
}

proto::TensorProto& NodeWriter::add_initializer(const std::string& stem, const Tensor& value) {
  proto::TensorProto& tensor = *graph_.add_initializer();
  tensor.set_name(new_name(stem));
  store(value, tensor);
  return tensor;
}

Model model_of(proto::ModelProto message, const Model& original) {
  onnx::order_nodes(message);
  proto::GraphProto& graph = *message.mutable_graph();
  std::set<std::string> used;
  for (const proto::NodeProto& node : graph.node()) collect_inputs(node, used);
  for (const proto::ValueInfoProto& output : graph.output()) used.insert(output.name());
  std::set<std::string> initialized;
  for (const proto::TensorProto& tensor : graph.initializer()) initialized.insert(tensor.name());
  const auto erase_if = [](auto& items, auto test) {
    items.erase(std::remove_if(items.begin(), items.end(), test), items.end());
  };
  // Old files list their initializers as inputs too.
  erase_if(*graph.mutable_input(), [&](const auto& input) { return initialized.contains(input.name()); });
  erase_if(*graph.mutable_initializer(), [&](const auto& tensor) { return !used.contains(tensor.name()); });
  graph.clear_value_info();
  constexpr std::int64_t kFirstWithUnlistedInitializers = 4;
  message.set_ir_version(std::max(message.ir_version(), kFirstWithUnlistedInitializers));
  return Model::parse(message.SerializeAsString(), original.name());
}

}  // namespace saccade::graph::quantise

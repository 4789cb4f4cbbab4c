#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "graph/onnx/contents.hpp"
#include "graph/onnx/node_order.hpp"

// What the rewritings of ONNX graphs share.
namespace saccade::graph::quantise {

/// Null where the node lacks it.
const proto::AttributeProto* attribute_of(const proto::NodeProto& node, std::string_view name);
std::int64_t integer_of(const proto::NodeProto& node, std::string_view name, std::int64_t fallback);
proto::AttributeProto& add_attribute(proto::NodeProto& node, const char* name,
                                     proto::AttributeProto::AttributeType type);
void add_integer(proto::NodeProto& node, const char* name, std::int64_t value);

void store(const Tensor& value, proto::TensorProto& tensor);

/// Adds the names that a node reads, and those that its subgraphs read.
void collect_inputs(const proto::NodeProto& node, std::set<std::string>& names);

/// Takes a graph's nodes out, to write them anew. What it adds has names that the graph does not use.
class NodeWriter {
 public:
  explicit NodeWriter(proto::GraphProto& graph);

  /// The nodes that the graph had.
  [[nodiscard]] onnx::Nodes& originals() { return originals_; }

  proto::NodeProto& keep(proto::NodeProto node);
  /// Its result is called `output`, or after its first input.
  proto::NodeProto& add(const char* type, const std::vector<std::string>& inputs, const std::string& output = {});
  /// Adds a node, and gives the name of its result.
  std::string apply(const char* type, const std::vector<std::string>& inputs) { return add(type, inputs).output(0); }

  proto::TensorProto& add_initializer(const std::string& stem, const Tensor& value);
  std::string constant(const std::string& stem, const Tensor& value) { return add_initializer(stem, value).name(); }
  std::string scalar(float value) { return constant("scalar", Tensor::of_floats({}, {value})); }
  std::string integers(const Shape& values) {
    return constant("integers", Tensor::of_integers({std::ssize(values)}, values));
  }

  std::string new_name(const std::string& stem);

 private:
  void note_names(const proto::GraphProto& graph);

  proto::GraphProto& graph_;
  onnx::Nodes originals_;
  std::set<std::string> names_;
  int last_number_ = 0;
};

/// The message as a model called like `original`, without the nodes and initializers that no output needs.
Model model_of(proto::ModelProto message, const Model& original);

}  // namespace saccade::graph::quantise

#include "graph/quantise/placement.hpp"

#include <algorithm>
#include <cmath>
#include <optional>
#include <span>

#include "graph/quantise/node_writer.hpp"

namespace saccade::graph::quantise {
namespace {

/// A layer with one row, as in squeeze-and-excite, is not worth its roundings below this share of the model's work.
constexpr double kLeastShareOfOneRow = 0.01;

ChannelLayout layout_of(const Shape& shape, std::size_t axis) {
  return {element_count({shape.begin(), shape.begin() + axis}), shape[axis],
          element_count({shape.begin() + axis + 1, shape.end()})};
}

/// A graph's nodes by the tensors that they read and write.
class Connections {
 public:
  Connections(const proto::GraphProto& graph, const ModelFacts& facts) : graph_(graph), facts_(facts) {
    for (int index = 0; index < graph.node_size(); ++index) {
      std::set<std::string> inputs;
      collect_inputs(graph.node(index), inputs);
      for (const std::string& name : inputs) readers_[name].push_back(index);
      for (const std::string& name : graph.node(index).output()) producers_[name] = index;
    }
    for (const proto::ValueInfoProto& output : graph.output()) outputs_.insert(output.name());
  }

  [[nodiscard]] int size() const { return graph_.node_size(); }
  [[nodiscard]] const proto::NodeProto& node(int index) const { return graph_.node(index); }
  /// Empty for -1.
  [[nodiscard]] std::string type(int index) const { return index < 0 ? "" : onnx::qualified_type(node(index)); }

  // Each is -1 where there is none.
  [[nodiscard]] int producer(const std::string& name) const {
    return producers_.contains(name) ? producers_.at(name) : -1;
  }
  [[nodiscard]] int only_reader(const std::string& name) const {
    const auto found = readers_.find(name);
    return found != readers_.end() && found->second.size() == 1 && !outputs_.contains(name) ? found->second[0] : -1;
  }

  /// Null unless it is float32 data of a fixed size.
  [[nodiscard]] const Shape* activation(const std::string& name) const {
    const auto found = facts_.find(name);
    if (found == facts_.end()) return nullptr;
    const TensorFacts& x = found->second;
    const bool fits = x.dtype == DType::Float32 && x.is_static() && !x.ignores_data && !x.constant;
    return fits && element_count(x.most) > 0 ? &x.most : nullptr;
  }

  /// Null unless that input is a float32 constant.
  [[nodiscard]] const Tensor* constant(const proto::NodeProto& node, int input) const {
    const auto found = input < node.input_size() ? facts_.find(node.input(input)) : facts_.end();
    return found != facts_.end() && found->second.dtype == DType::Float32 ? found->second.constant.get() : nullptr;
  }

 private:
  const proto::GraphProto& graph_;
  const ModelFacts& facts_;
  std::map<std::string, int> producers_;
  std::map<std::string, std::vector<int>> readers_;
  std::set<std::string> outputs_;
};

/// Reads a node that multiplies by constant weights.
class LayerReader {
 public:
  LayerReader(const Connections& graph, int index) : graph_(graph), node_(graph.node(index)), type_(graph.type(index)) {
    layer.node = index;
    layer.name = node_.name().empty() ? node_.output(0) : node_.name();
    layer.input = node_.input(0);
    const Tensor& weights = *graph.constant(node_, 1);
    const Shape* x = graph.activation(node_.input(0));
    const Shape* y = graph.activation(node_.output(0));
    if (x == nullptr || y == nullptr) {
      objection = "its size depends on the data";
      return;
    }
    const bool is_convolution = type_.starts_with("Conv");
    layer.is_transposed = !is_convolution && integer_of(node_, "transB", 0) == 0;
    layer.outputs = is_convolution ? (*y)[1] : y->back();
    const std::int64_t rows = element_count(*y) / layer.outputs;
    layer.macs = static_cast<double>(rows) * static_cast<double>(weights.size());
    objection = objection_to(weights, *x);
    if (!objection.empty()) return;
    layer.layout = layout_of(*x, is_convolution ? 1 : x->size() - 1);
    if (is_convolution) read_window(weights.shape, *x);
    read_weights(weights);
    absorb(graph.only_reader(node_.output(0)));
  }

  static bool is_layer(const Connections& graph, int index) {
    const std::string type = graph.type(index);
    const Tensor* weights = graph.constant(graph.node(index), 1);
    return (type == "Conv" || type == "ConvTranspose" || type == "Gemm" || type == "MatMul") && weights != nullptr &&
           weights->shape.size() > 1 && graph.constant(graph.node(index), 0) == nullptr;
  }

  Layer layer;
  std::string objection;  ///< Why it stays in floats, if it does.

 private:
  [[nodiscard]] bool has_bias() const { return node_.input_size() > 2 && !node_.input(2).empty(); }

  [[nodiscard]] bool is_per_output(const Tensor* values) const {
    return values != nullptr && values->size() == layer.outputs && !values->shape.empty() &&
           values->shape.back() == layer.outputs;
  }

  [[nodiscard]] std::string objection_to(const Tensor& weights, const Shape& x) const {
    if (integer_of(node_, "group", 1) > 1) return "depthwise or grouped";
    const auto scales = [&](std::string_view name) {
      return attribute_of(node_, name) != nullptr && attribute_of(node_, name)->f() != 1;
    };
    if (type_ == "ConvTranspose" || weights.shape.size() != (type_ == "Conv" ? 4U : 2U) || scales("alpha") ||
        scales("beta") || integer_of(node_, "transA", 0) != 0 ||
        (has_bias() && !is_per_output(graph_.constant(node_, 2)))) {
      return "no 8-bit form";
    }
    return (type_ == "Conv" ? x[1] : x.back()) < kFewestChannels ? "too few channels" : "";
  }

  void read_window(const Shape& filter, const Shape& x) {
    layer.window = {.input = {x[2], x[3]}, .size = {filter[2], filter[3]}};
    if (const auto* dilations = attribute_of(node_, "dilations"); dilations != nullptr && dilations->ints_size() == 2) {
      layer.window.dilation = {dilations->ints(0), dilations->ints(1)};
    }
  }

  void read_weights(const Tensor& weights) {
    layer.weights = weights.floats();
    if (layer.is_transposed) layer.weights = transposed(layer.weights, layer.depth());
    if (type_ != "MatMul") layer.bias.resize(layer.outputs);
    if (has_bias()) layer.bias = graph_.constant(node_, 2)->floats();
  }

  void absorb(int index) {
    const std::string type = graph_.type(index);
    if (type == "Add" && type_ == "MatMul") {
      const proto::NodeProto& add = graph_.node(index);
      const Tensor* bias = graph_.constant(add, add.input(0) == node_.output(0) ? 1 : 0);
      if (!is_per_output(bias) || bias->shape.size() != 1) return;
      layer.bias = bias->floats();
      layer.absorbed_node = index;
    } else if (type == "BatchNormalization" && type_ == "Conv" && fold_batch_norm(graph_.node(index))) {
      layer.absorbed_node = index;
    }
  }

  bool fold_batch_norm(const proto::NodeProto& norm) {
    constexpr float kDefaultEpsilon = 1e-5F;
    std::array<const Tensor*, 4> parameters{};
    for (int i = 0; i < 4; ++i) parameters[i] = graph_.constant(norm, 1 + i);
    if (norm.output_size() > 1 || integer_of(norm, "training_mode", 0) != 0 ||
        !std::ranges::all_of(parameters, [&](const Tensor* values) { return is_per_output(values); })) {
      return false;
    }
    const auto [scale, shift, mean, variance] = parameters;
    const proto::AttributeProto* epsilon = attribute_of(norm, "epsilon");
    for (std::int64_t output = 0; output < layer.outputs; ++output) {
      const float gain = scale->float_at(output) /
                         std::sqrt(variance->float_at(output) + (epsilon != nullptr ? epsilon->f() : kDefaultEpsilon));
      for (float& weight : std::span(layer.weights).subspan(output * layer.depth(), layer.depth())) weight *= gain;
      layer.bias[output] = (layer.bias[output] - mean->float_at(output)) * gain + shift->float_at(output);
    }
    return true;
  }

  const Connections& graph_;
  const proto::NodeProto& node_;
  std::string type_;
};

/// Gathers the tensors of each group. In a convolutional network a tensor is rounded where it is computed, so that it
/// is stored once and in 8 bits. Elsewhere it is rounded just before its layer, which leaves attention and the residual
/// stream in floats.
class Grouping {
 public:
  Grouping(const Connections& graph, Placement& placement, Format format) : graph_(graph), placement_(placement) {
    count_layers_before();
    for (const Layer& layer : placement.layers) {
      const bool is_convolution = graph.type(layer.node) == "Conv" && format != Format::Fp8;
      placement.readers.insert(layer.node);
      if (is_convolution) follow_back(layer.input);
      if (!members_.contains(layer.input)) members_[layer.input] = {layer.input, layer.layout};
    }
    for (int index = 0; format != Format::Fp8 && index < graph.size(); ++index) {
      if (graph.type(index) == "Add") join_residual(index);
    }
    collect_groups();
  }

 private:
  struct Member {
    std::string parent;                   ///< Leads to the one that stands for the group.
    std::optional<ChannelLayout> source;  ///< Set where it is computed.
  };

  void count_layers_before() {
    for (const Layer& layer : placement_.layers) {
      results_.insert(graph_.node(std::max(layer.node, layer.absorbed_node)).output(0));
    }
    for (int index = 0; index < graph_.size(); ++index) {
      int depth = 0;
      for (const std::string& input : graph_.node(index).input()) depth = std::max(depth, depths_[input]);
      for (const std::string& output : graph_.node(index).output()) {
        depths_[output] = depth + (results_.contains(output) ? 1 : 0);
      }
    }
  }

  /// The inputs whose values a node only selects or arranges. Empty for any other node.
  [[nodiscard]] std::vector<std::string> carried_by(int index) {
    static const std::set<std::string> carriers{"Identity", "MaxPool", "Reshape",  "Resize",
                                                "Slice",    "Split",   "Transpose"};
    const std::string type = graph_.type(index);
    if (type != "Concat" && !carriers.contains(type)) return {};
    const proto::NodeProto& node = graph_.node(index);
    const proto::AttributeProto* mode = attribute_of(node, "mode");
    // What comes before the first 8-bit layer is in floats anyway.
    if ((mode != nullptr && mode->s() != "nearest") || depths_[node.output(0)] == 0) return {};
    std::vector<std::string> inputs(node.input().begin(),
                                    node.input().begin() + (type == "Concat" ? node.input_size() : 1));
    const auto is_map = [&](const std::string& name) {
      return graph_.activation(name) != nullptr && graph_.activation(name)->size() >= 4;
    };
    return std::ranges::all_of(inputs, is_map) ? inputs : std::vector<std::string>();
  }

  void follow_back(const std::string& name) {
    if (members_.contains(name)) return;
    members_[name] = {name};
    const std::vector<std::string> inputs = carried_by(graph_.producer(name));
    if (inputs.empty()) members_[name].source = layout_of(*graph_.activation(name), 1);
    for (const std::string& input : inputs) {
      follow_back(input);
      placement_.readers.insert(graph_.producer(name));
      members_[leader_of(input)].parent = leader_of(name);
    }
  }

  /// A shortcut is read in 8 bits too. Where it is a convolution of its own, it becomes a group without layers.
  void join_residual(int index) {
    const proto::NodeProto& add = graph_.node(index);
    const auto depth_of = [&](const std::string& name) { return depths_[name]; };
    const std::string shortcut = std::ranges::min(add.input(), {}, depth_of);
    const std::string branch = std::ranges::max(add.input(), {}, depth_of);
    const Shape* shape = graph_.activation(shortcut);
    if (shortcut == branch || shape == nullptr || shape->size() != 4 || graph_.activation(branch) == nullptr) return;
    if (results_.contains(shortcut) && graph_.only_reader(shortcut) == index) follow_back(shortcut);
    if (!members_.contains(shortcut)) return;
    placement_.readers.insert(index);
    for (const std::string& input : add.input()) added_.insert(input);
  }

  std::string leader_of(std::string name) {
    while (members_[name].parent != name) name = members_[name].parent;
    return name;
  }

  void collect_groups() {
    std::map<std::string, int> numbers;
    const auto number_of = [&](const std::string& name) {
      const auto [found, is_new] = numbers.emplace(leader_of(name), placement_.groups.size());
      if (is_new) placement_.groups.emplace_back();
      return found->second;
    };
    for (int index = 0; index < std::ssize(placement_.layers); ++index) {
      Layer& layer = placement_.layers[index];
      layer.group = number_of(layer.input);
      placement_.groups[layer.group].layers.push_back(index);
      placement_.groups[layer.group].macs += layer.macs;
    }
    for (const auto& [name, member] : members_) {
      const int number = number_of(name);
      placement_.groups[number].tensors.insert(name);
      if (member.source) placement_.groups[number].sources[name] = *member.source;
    }
    for (Group& group : placement_.groups) {
      const auto& [name, layout] = *group.sources.begin();
      const auto shares_channels = [&, &layout = layout](int index) {
        const ChannelLayout& own = placement_.layers[index].layout;
        return own.channels == layout.channels && own.inner == layout.inner;
      };
      group.is_private =
          group.tensors.size() == 1 && !added_.contains(name) && std::ranges::all_of(group.layers, shares_channels);
    }
  }

  const Connections& graph_;
  Placement& placement_;
  std::set<std::string> results_;      ///< Of the layers.
  std::map<std::string, int> depths_;  ///< The most layers on a way to each tensor.
  std::map<std::string, Member> members_;
  std::set<std::string> added_;  ///< What residual additions read.
};

}  // namespace

Placement find_placement(const Model& model, const ModelFacts& facts, Format format) {
  const Connections graph(model.contents().message.graph(), facts);
  Placement placement;
  std::vector<LayerReader> readers;
  for (int index = 0; index < graph.size(); ++index) {
    if (LayerReader::is_layer(graph, index)) placement.macs += readers.emplace_back(graph, index).layer.macs;
  }
  for (LayerReader& reader : readers) {
    Layer& layer = reader.layer;
    const bool has_one_row = layer.layout.outer * layer.layout.inner == 1;
    if (reader.objection.empty() && has_one_row && layer.macs < kLeastShareOfOneRow * placement.macs) {
      reader.objection = "too small";
    }
    if (reader.objection.empty()) {
      placement.layers.push_back(std::move(layer));
    } else {
      placement.unsuited.push_back({layer.name, reader.objection});
    }
  }
  const Grouping grouping(graph, placement, format);
  return placement;
}

}  // namespace saccade::graph::quantise

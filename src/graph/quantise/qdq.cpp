#include "graph/quantise/qdq.hpp"

#include <algorithm>

#include "graph/quantise/node_writer.hpp"

namespace saccade::graph::quantise {
namespace {

/// Writes a model's nodes anew, with another tensor in place of each of some groups' for the nodes that read it
/// rounded.
class GroupWriter {
 public:
  explicit GroupWriter(const Rounded& rounded)
      : rounded_(rounded), message_(onnx::message_of(rounded.model)), writer_(*message_.mutable_graph()) {}
  GroupWriter(const GroupWriter&) = delete;
  GroupWriter& operator=(const GroupWriter&) = delete;
  virtual ~GroupWriter() = default;

  Model write(const std::vector<bool>& chosen) {
    const Placement& placement = rounded_.placement;
    for (int group = 0; group < std::ssize(placement.groups); ++group) {
      if (!chosen[group]) continue;
      for (const std::string& name : placement.groups[group].tensors) groups_[name] = group;
    }
    for (const Port& input : rounded_.model.inputs()) add_stand_in(input.name);
    for (int index = 0; index < writer_.originals().size(); ++index) {
      proto::NodeProto node = writer_.originals()[index];
      if (placement.readers.contains(index)) read_stand_ins(node);
      add_node(index, std::move(node));
      for (const std::string& output : writer_.originals()[index].output()) add_stand_in(output);
    }
    return model_of(std::move(message_), rounded_.model);
  }

 protected:
  /// Gives the name of what its readers get.
  virtual std::string stand_in_for(const std::string& name, int group) = 0;
  virtual void add_node(int /*index*/, proto::NodeProto node) { writer_.keep(std::move(node)); }

  /// A constant of the format's type.
  std::string bytes(const std::string& stem, const Shape& shape, const std::vector<std::uint8_t>& bits, Format format) {
    const auto* first = reinterpret_cast<const std::byte*>(bits.data());
    const DType dtype = format == Format::Int8 ? DType::Int8 : DType::UInt8;
    proto::TensorProto& tensor = writer_.add_initializer(stem, {dtype, shape, {first, first + bits.size()}});
    if (format == Format::Fp8) tensor.set_data_type(proto::TensorProto::FLOAT8E4M3FN);
    return tensor.name();
  }

  /// Empty where the group has none.
  std::string gains_of(const std::string& name, int group) {
    const std::vector<float>& gains = rounded_.ranges[group].gains;
    if (gains.empty()) return {};
    const Placement& placement = rounded_.placement;
    const bool feeds_convolution =
        writer_.originals()[placement.layers[placement.groups[group].layers[0]].node].op_type() == "Conv";
    const Shape shape = feeds_convolution ? Shape{1, std::ssize(gains), 1, 1} : Shape{std::ssize(gains)};
    return writer_.constant(name + "_gains", Tensor::of_floats(shape, gains));
  }

  std::string add_pair(const std::string& name, const std::string& gains, int group) {
    const Range& range = rounded_.ranges[group];
    const std::string scale = writer_.constant(name + "_scale", Tensor::of_floats({}, {range.scale}));
    const std::string zero =
        bytes(name + "_zero_point", {}, {static_cast<std::uint8_t>(range.zero_point)}, range.format);
    const std::string x = gains.empty() ? name : writer_.apply("Mul", {name, gains});
    const std::string rounded = writer_.apply("QuantizeLinear", {x, scale, zero});
    return writer_.add("DequantizeLinear", {rounded, scale, zero}, writer_.new_name(name + "_rounded")).output(0);
  }

  const Rounded& rounded_;
  proto::ModelProto message_;
  NodeWriter writer_;

 private:
  void add_stand_in(const std::string& name) {
    if (const auto group = groups_.find(name); group != groups_.end())
      stand_ins_[name] = stand_in_for(name, group->second);
  }

  void read_stand_ins(proto::NodeProto& node) const {
    for (std::string& input : *node.mutable_input()) {
      if (const auto found = stand_ins_.find(input); found != stand_ins_.end()) input = found->second;
    }
  }

  std::map<std::string, int> groups_;
  std::map<std::string, std::string> stand_ins_;
};

class QdqWriter final : public GroupWriter {
 public:
  QdqWriter(const Rounded& rounded, const std::vector<bool>& chosen) : GroupWriter(rounded) {
    for (int index = 0; index < std::ssize(rounded.layers); ++index) {
      const Layer& layer = rounded.placement.layers[index];
      if (chosen[layer.group]) layers_[layer.node] = layers_[layer.absorbed_node] = index;
    }
  }

 private:
  std::string stand_in_for(const std::string& name, int group) override {
    return add_pair(name, gains_of(name, group), group);
  }

  void add_node(int index, proto::NodeProto node) override {
    if (!layers_.contains(index)) return void(writer_.keep(std::move(node)));
    const Layer& layer = rounded_.placement.layers[layers_[index]];
    if (index == layer.absorbed_node) return;
    const RoundedLayer& values = rounded_.layers[layers_[index]];
    const std::string result = writer_.originals()[std::max(index, layer.absorbed_node)].output(0);
    node.set_input(1, add_weights(layer, values, node.input(1)));
    node.mutable_input()->DeleteSubrange(2, node.input_size() - 2);
    if (values.bias.empty()) return void(writer_.keep(std::move(node)));
    const std::string bias = writer_.constant(layer.name + "_bias", Tensor::of_floats({layer.outputs}, values.bias));
    if (node.op_type() == "MatMul") {
      writer_.add("Add", {writer_.keep(std::move(node)).output(0), bias}, result);
    } else {
      node.add_input(bias);
      node.set_output(0, result);
      writer_.keep(std::move(node));
    }
  }

  std::string add_weights(const Layer& layer, const RoundedLayer& values, const std::string& original) {
    const Format format = rounded_.ranges[layer.group].format == Format::Fp8 ? Format::Fp8 : Format::Int8;
    const std::string weights =
        bytes(original + "_quantised", rounded_.facts.at(original).most,
              layer.is_transposed ? transposed(values.weights, layer.outputs) : values.weights, format);
    const std::string scales = writer_.constant(original + "_scale", Tensor::of_floats({layer.outputs}, values.scales));
    const std::string zeros =
        bytes(original + "_zero_point", {layer.outputs}, std::vector<std::uint8_t>(layer.outputs), format);
    proto::NodeProto& node = writer_.add("DequantizeLinear", {weights, scales, zeros});
    add_integer(node, "axis", layer.is_transposed ? 1 : 0);
    return node.output(0);
  }

  std::map<int, int> layers_;  ///< The chosen ones, by their nodes and those that they absorb.
};

class ProbeWriter final : public GroupWriter {
 public:
  explicit ProbeWriter(const Rounded& rounded) : GroupWriter(rounded), amounts_(writer_.new_name("amounts")) {
    proto::ValueInfoProto& input = *message_.mutable_graph()->add_input();
    input.set_name(amounts_);
    proto::TypeProto::Tensor& type = *input.mutable_type()->mutable_tensor_type();
    type.set_elem_type(proto::TensorProto::FLOAT);
    type.mutable_shape()->add_dim()->set_dim_value(std::ssize(rounded.ranges));
  }

 private:
  std::string stand_in_for(const std::string& name, int group) override {
    if (!rounded_.placement.groups[group].sources.contains(name)) return name;
    const std::string gains = gains_of(name, group);
    std::string rounded = add_pair(name, gains, group);
    if (!gains.empty()) rounded = writer_.apply("Div", {rounded, gains});
    const std::string amount = writer_.apply("Gather", {amounts_, writer_.integers({group})});
    return writer_.apply("Add", {name, writer_.apply("Mul", {writer_.apply("Sub", {rounded, name}), amount})});
  }

  std::string amounts_;
};

}  // namespace

Model write_qdq(const Rounded& rounded, const std::vector<bool>& chosen) {
  return QdqWriter(rounded, chosen).write(chosen);
}

Model write_probe(const Rounded& rounded) {
  return ProbeWriter(rounded).write(std::vector<bool>(rounded.ranges.size(), true));
}

}  // namespace saccade::graph::quantise

#include "graph/quantise/forms.hpp"

#include <algorithm>
#include <numbers>

#include "graph/onnx/inline_functions.hpp"
#include "graph/quantise/fp8.hpp"
#include "graph/quantise/node_writer.hpp"

namespace saccade::graph::quantise {
namespace {

using proto::TensorProto;

bool has_tensor_of(const Model& model, TensorProto::DataType type) {
  return std::ranges::count(model.contents().tensors, type, &TensorProto::data_type) > 0;
}

Shape shape_of(const TensorProto& tensor) { return {tensor.dims().begin(), tensor.dims().end()}; }

/// A model's messages hold float16 as raw data.
void widen(TensorProto& tensor) {
  if (tensor.data_type() != TensorProto::FLOAT16) return;
  const auto* bytes = reinterpret_cast<const std::byte*>(tensor.raw_data().data());
  const Tensor half{DType::Float16, shape_of(tensor), {bytes, bytes + tensor.raw_data().size()}};
  store(Tensor::of_floats(half.shape, half.floats()), tensor);
}

bool is_float16(const proto::ValueInfoProto& info) {
  return info.type().tensor_type().elem_type() == TensorProto::FLOAT16;
}

void widen(proto::GraphProto& graph) {
  graph.clear_value_info();
  for (TensorProto& tensor : *graph.mutable_initializer()) widen(tensor);
  for (proto::NodeProto& node : *graph.mutable_node()) {
    for (proto::AttributeProto& attribute : *node.mutable_attribute()) {
      const bool names_type = attribute.name() == "to" || attribute.name() == "dtype";
      if (names_type && attribute.i() == TensorProto::FLOAT16) attribute.set_i(TensorProto::FLOAT);
      if (attribute.has_t()) widen(*attribute.mutable_t());
      if (!attribute.has_g()) continue;
      widen(*attribute.mutable_g());
      for (auto* ports : {attribute.mutable_g()->mutable_input(), attribute.mutable_g()->mutable_output()}) {
        for (proto::ValueInfoProto& port : *ports) {
          if (is_float16(port)) port.mutable_type()->mutable_tensor_type()->set_elem_type(TensorProto::FLOAT);
        }
      }
    }
  }
}

void rename(proto::NodeProto& node, const std::map<std::string, std::string>& names) {
  for (auto* list : {node.mutable_input(), node.mutable_output()}) {
    for (std::string& name : *list) {
      if (const auto found = names.find(name); found != names.end()) name = found->second;
    }
  }
  for (proto::AttributeProto& attribute : *node.mutable_attribute()) {
    if (!attribute.has_g()) continue;
    for (proto::NodeProto& inner : *attribute.mutable_g()->mutable_node()) rename(inner, names);
  }
}

void decode_fp8(TensorProto& tensor) {
  std::vector<float> values;
  for (const char bits : tensor.raw_data()) values.push_back(from_fp8(bits));
  for (const std::int32_t bits : tensor.int32_data()) values.push_back(from_fp8(bits));
  if (std::ssize(values) != element_count(shape_of(tensor))) fail("the tensor '{}' lacks values", tensor.name());
  store(Tensor::of_floats(shape_of(tensor), values), tensor);
}

/// Writes QuantizeLinear and DequantizeLinear of FP8 anew, with its values held in floats.
class Fp8Speller {
 public:
  explicit Fp8Speller(proto::GraphProto& graph) : writer_(graph) {
    for (TensorProto& tensor : *graph.mutable_initializer()) note(tensor.name(), tensor);
    for (proto::NodeProto& node : writer_.originals()) {
      const std::string& type = node.op_type();
      if (type == "Constant" && node.attribute_size() == 1 && node.attribute(0).has_t()) {
        note(node.output(0), *node.mutable_attribute(0)->mutable_t());
      }
      if (type == "QuantizeLinear" && node.input_size() > 2 && fp8_.contains(node.input(2))) {
        quantise(node);
      } else if (type == "DequantizeLinear" && node.input_size() > 1 && fp8_.contains(node.input(0))) {
        const std::string x = cast_like(node.input(0), node.input(1));
        writer_.add("Mul", {x, scale_of(node)}, node.output(0));
      } else {
        writer_.keep(std::move(node));
      }
    }
  }

 private:
  void note(const std::string& name, TensorProto& tensor) {
    ranks_[name] = tensor.dims_size();
    if (tensor.data_type() != TensorProto::FLOAT8E4M3FN) return;
    decode_fp8(tensor);
    fp8_.insert(name);
  }

  std::string cast_like(const std::string& x, const std::string& like) { return writer_.apply("CastLike", {x, like}); }

  /// A list of scales runs along the node's axis.
  std::string scale_of(const proto::NodeProto& node) {
    if (integer_of(node, "block_size", 0) != 0) fail("FP8 with scales for blocks is not supported");
    const auto x = ranks_.find(node.input(0));
    const auto scale = ranks_.find(node.input(1));
    if (scale != ranks_.end() && scale->second == 0) return node.input(1);
    Shape sizes(x != ranks_.end() ? x->second : 0, 1);
    if (const std::int64_t axis = integer_of(node, "axis", 1); axis >= -std::ssize(sizes) && axis < std::ssize(sizes)) {
      sizes[axis < 0 ? axis + sizes.size() : axis] = -1;
    }
    return writer_.apply("Reshape", {node.input(1), writer_.integers(sizes.empty() ? Shape{1} : sizes)});
  }

  void quantise(const proto::NodeProto& node) {
    if (integer_of(node, "saturate", 1) == 0) fail("FP8 that does not saturate is not supported");
    NodeWriter& w = writer_;
    const auto with = [&](const char* type, const std::string& x, float y) { return w.apply(type, {x, w.scalar(y)}); };
    const std::string largest = w.scalar(kLargestFp8);
    const std::string scaled = cast_like(w.apply("Div", {node.input(0), scale_of(node)}), largest);
    const std::string x = w.apply("Clip", {scaled, w.scalar(-kLargestFp8), largest});
    const std::string size = with("Max", with("Div", w.apply("Abs", {x}), kSmallestNormalFp8), 1);
    const std::string exponent = w.apply("Floor", {with("Div", w.apply("Log", {size}), std::numbers::ln2_v<float>)});
    // Rounding makes the power of two exact.
    const std::string power = w.apply("Round", {w.apply("Exp", {with("Mul", exponent, std::numbers::ln2_v<float>)})});
    const std::string step = with("Mul", power, kSmallestNormalFp8 / kFp8StepsPerBinade);
    w.add("Mul", {w.apply("Round", {w.apply("Div", {x, step})}), step}, node.output(0));
    fp8_.insert(node.output(0));
    if (ranks_.contains(node.input(0))) ranks_[node.output(0)] = ranks_[node.input(0)];
  }

  NodeWriter writer_;
  std::set<std::string> fp8_;
  std::map<std::string, int> ranks_;  ///< Of constants.
};

}  // namespace

std::optional<Precision> quantised_precision(const Model& model) {
  if (has_tensor_of(model, TensorProto::FLOAT8E4M3FN)) return Precision::Fp8;
  const auto is_quantised = [](const auto& counted) {
    const std::string& type = counted.first;
    return type == "DequantizeLinear" || type.starts_with("QLinear") || type.ends_with("Integer");
  };
  return std::ranges::any_of(model.operator_counts(), is_quantised) ? std::optional(Precision::Int8) : std::nullopt;
}

Model without_functions(const Model& model) {
  if (model.contents().message.functions().empty()) return model;
  proto::ModelProto message = onnx::message_of(model);
  onnx::inline_functions(message);
  return Model::parse(message.SerializeAsString(), model.name());
}

Model without_float16(const Model& model) {
  if (!has_tensor_of(model, TensorProto::FLOAT16)) return model;
  proto::ModelProto message = onnx::message_of(model);
  proto::GraphProto& graph = *message.mutable_graph();
  widen(graph);
  NodeWriter writer(graph);
  std::map<std::string, std::string> wide;
  for (const Port& input : model.inputs()) {
    if (input.dtype != DType::Float16) continue;
    proto::NodeProto& cast = writer.add("Cast", {input.name});
    add_integer(cast, "to", TensorProto::FLOAT);
    wide[input.name] = cast.output(0);
  }
  for (const proto::ValueInfoProto& output : graph.output()) {
    if (!is_float16(output) || wide.contains(output.name())) continue;
    wide[output.name()] = writer.new_name(output.name() + "_float32");
    add_integer(writer.add("Cast", {wide[output.name()]}, output.name()), "to", TensorProto::FLOAT16);
  }
  for (proto::NodeProto& node : writer.originals()) rename(writer.keep(std::move(node)), wide);
  return model_of(std::move(message), model);
}

Model without_fp8(const Model& model) {
  if (!has_tensor_of(model, TensorProto::FLOAT8E4M3FN)) return model;
  proto::ModelProto message = onnx::message_of(model);
  const Fp8Speller speller(*message.mutable_graph());
  return model_of(std::move(message), model);
}

Model with_metadata(const Model& model, const std::map<std::string, std::string>& metadata) {
  proto::ModelProto message = onnx::message_of(model);
  message.clear_metadata_props();
  for (const auto& [key, value] : metadata) {
    proto::StringStringEntryProto& entry = *message.add_metadata_props();
    entry.set_key(key);
    entry.set_value(value);
  }
  return Model::parse(message.SerializeAsString(), model.name());
}

}  // namespace saccade::graph::quantise

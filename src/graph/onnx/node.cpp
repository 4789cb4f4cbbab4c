#include "graph/onnx/node.hpp"

#include <algorithm>
#include <utility>

#include "core/error.hpp"
#include "graph/onnx/operators.hpp"
#include "graph/onnx/tensors.hpp"

namespace saccade::graph::onnx {
namespace {

using proto::AttributeProto;

void check_single(std::int64_t count, std::string_view role) {
  if (count != 1) fail("its {} must be one number, not {}", role, count);
}

}  // namespace

NeedsConstant::NeedsConstant(int input, std::string_view role)
    : Error(fmt::format("its {} must follow from constants and shapes, not from the input data", role)), input(input) {}

Operand constant_of(Builder& builder, const Weights& weights, const proto::TensorProto& tensor) {
  const auto found = weights.find(&tensor);
  if (found == weights.end()) {
    if (tensor.data_type() == proto::TensorProto::FLOAT8E4M3FN) return builder.constant(read_float8(tensor));
    fail("the tensor '{}' has the element type {}, which is not supported", tensor.name(),
         type_name(tensor.data_type()));
  }
  return builder.constant(found->second);
}

Node::Node(Builder& builder, const Weights& weights, int opset, std::vector<Item> inputs, Attributes attributes,
           std::size_t output_count)
    : builder_(builder),
      weights_(weights),
      opset_(opset),
      inputs_(std::move(inputs)),
      was_read_(inputs_.size(), false),
      attributes_(std::move(attributes)),
      outputs_(output_count) {
  for (const auto& entry : attributes_) unread_attributes_.insert(entry.first);
}

bool Node::has_input(int index) const {
  return index < input_count() && !std::holds_alternative<std::monostate>(inputs_[index]);
}

const Item& Node::item(int index) {
  if (!has_input(index)) fail("its input {} is missing", index);
  was_read_[index] = true;
  return inputs_[index];
}

Operand Node::input(int index) {
  const auto* operand = std::get_if<Operand>(&item(index));
  if (operand == nullptr) fail("its input {} must be a tensor, not a sequence", index);
  return *operand;
}

Operand Node::input_of_rank(int index, int least, int most) {
  Operand x = input(index);
  if (x.rank() < least || x.rank() > most) {
    fail("its input {} has the shape {}, but needs {} {} axes", index, to_string(x.shape),
         x.rank() < least ? "at least" : "at most", std::clamp(x.rank(), least, most));
  }
  return x;
}

std::optional<Operand> Node::optional_input(int index) {
  return has_input(index) ? std::optional(input(index)) : std::nullopt;
}

std::vector<Operand> Node::all_inputs() {
  std::vector<Operand> operands{input(0)};
  for (int index = 1; index < input_count(); ++index) operands.push_back(input(index));
  return operands;
}

Sequence Node::sequence_input(int index) {
  const auto* sequence = std::get_if<Sequence>(&item(index));
  if (sequence == nullptr) fail("its input {} must be a sequence, not a tensor", index);
  return *sequence;
}

Expr Node::scalar_input(int index) {
  const Operand x = input(index);
  check_single(x.count(), fmt::format("input {}", index));
  return x(Indices(x.rank(), 0));
}

const Tensor& Node::constant_input(int index, std::string_view role) {
  const Tensor* tensor = builder_.fold(input(index));
  if (tensor == nullptr) throw NeedsConstant(index, role);
  return *tensor;
}

std::int64_t Node::integer_input(int index, std::string_view role) {
  check_single(input(index).count(), role);
  return constant_input(index, role).integer_at(0);
}

float Node::real_input(int index, std::string_view role) {
  check_single(input(index).count(), role);
  return constant_input(index, role).float_at(0);
}

Indices Node::elements_input(int index, std::string_view role) {
  const Operand x = input(index);
  if (x.count() > kMaxRank) fail("its {} has {} entries; the limit is {}", role, x.count(), kMaxRank);
  if (is_float(x.dtype)) fail("its {} must hold integers, not {}", role, name_of(x.dtype));
  if (x.is_ragged()) throw NeedsConstant(index, role);
  if (std::optional<Indices> known = builder_.known_elements(x)) return std::move(*known);
  Indices elements;
  for (std::int64_t position = 0; position < x.count(); ++position) elements.push_back(x(unravel(position, x.shape)));
  return elements;
}

Sizes Node::sizes_input(int index, std::string_view role) {
  Sizes sizes = elements_input(index, role);
  if (!builder_.known_elements(input(index))) throw NeedsConstant(index, role);
  for (Expr& size : sizes) size = convert(size, Scalar::Int);
  return sizes;
}

Shape Node::moved_integers(std::string_view name, int index, int opset) {
  if (opset_ < opset) return integers(name);
  return has_input(index) ? constant_input(index, name).integers() : Shape();
}

const AttributeProto* Node::find(std::string_view name, int type, bool is_required) {
  const auto found = attributes_.find(name);
  if (found == attributes_.end()) {
    if (is_required) fail("its attribute '{}' is missing", name);
    return nullptr;
  }
  unread_attributes_.erase(found->first);
  if (found->second->type() != type) {
    fail("its attribute '{}' must be of type {}", name,
         AttributeProto::AttributeType_Name(static_cast<AttributeProto::AttributeType>(type)));
  }
  return found->second;
}

std::int64_t Node::integer(std::string_view name, std::optional<std::int64_t> fallback) {
  const AttributeProto* attribute = find(name, AttributeProto::INT, !fallback);
  return attribute != nullptr ? attribute->i() : *fallback;
}

float Node::real(std::string_view name, std::optional<float> fallback) {
  const AttributeProto* attribute = find(name, AttributeProto::FLOAT, !fallback);
  return attribute != nullptr ? attribute->f() : *fallback;
}

Shape Node::integers(std::string_view name, Shape fallback) {
  const AttributeProto* attribute = find(name, AttributeProto::INTS, false);
  return attribute != nullptr ? Shape(attribute->ints().begin(), attribute->ints().end()) : std::move(fallback);
}

std::vector<float> Node::reals(std::string_view name) {
  const auto& values = find(name, AttributeProto::FLOATS, true)->floats();
  return {values.begin(), values.end()};
}

std::string Node::text(std::string_view name) { return find(name, AttributeProto::STRING, true)->s(); }

std::string_view Node::choice(std::string_view name, std::initializer_list<std::string_view> options) {
  const std::string chosen = has(name) ? text(name) : "";
  if (chosen.empty()) return *options.begin();
  const auto* option = std::ranges::find(options, chosen);
  if (option == options.end()) fail("its attribute {}='{}' is not supported", name, chosen);
  return *option;
}

DType Node::dtype(std::string_view name, std::optional<DType> fallback) {
  const std::int64_t type = integer(name, proto::TensorProto::UNDEFINED);
  const std::optional<DType> dtype = type == proto::TensorProto::UNDEFINED ? fallback : dtype_of(type);
  if (!dtype) fail("its attribute {}={} is not supported", name, type_name(type));
  return *dtype;
}

Operand Node::tensor(std::string_view name) {
  return constant_of(builder_, weights_, find(name, AttributeProto::TENSOR, true)->t());
}

const proto::GraphProto& Node::subgraph(std::string_view name) { return find(name, AttributeProto::GRAPH, true)->g(); }

void Node::ignore(std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) unread_attributes_.erase(std::string(name));
}

Operand Node::lower_as(const std::string& type, const std::vector<Operand>& inputs) {
  Attributes attributes;
  for (const std::string& name : std::exchange(unread_attributes_, {})) attributes.insert(*attributes_.find(name));
  Node other(builder_, weights_, opset_, {inputs.begin(), inputs.end()}, std::move(attributes), 1);
  other.set_output(0, operators().at(type)(other));
  return std::get<Operand>(std::move(other).finish()[0]);
}

void Node::set_output(int index, Item item) {
  if (index < output_count()) outputs_[index] = std::move(item);
}

std::vector<Item> Node::finish() && {
  if (!unread_attributes_.empty()) fail("its attribute '{}' is not supported", *unread_attributes_.begin());
  for (int index = 0; index < input_count(); ++index) {
    if (has_input(index) && !was_read_[index]) fail("its input {} is not supported", index);
  }
  return std::move(outputs_);
}

}  // namespace saccade::graph::onnx

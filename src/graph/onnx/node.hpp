#pragma once

#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <variant>
#include <vector>

#include "graph/onnx/builder.hpp"
#include "saccade/error.hpp"

namespace saccade::proto {
class AttributeProto;
class GraphProto;
class TensorProto;
}  // namespace saccade::proto

namespace saccade::graph::onnx {

using Sequence = std::vector<Operand>;
/// What a name of the model stands for; nothing, for an optional input that is left out.
using Item = std::variant<std::monostate, Operand, Sequence>;
using Attributes = std::map<std::string, const proto::AttributeProto*, std::less<>>;

/// The data of a model's tensors, by the message that described each.
using Weights = std::unordered_map<const proto::TensorProto*, std::shared_ptr<const Tensor>>;

/// An operator needs the values of one of its inputs, and they depend on the data.
class NeedsConstant : public Error {
 public:
  NeedsConstant(int input, std::string_view role);

  int input;
};

/// An ONNX node as its operator's lowering sees it. It notes what is read, so that nothing is ignored unawares.
class Node {
 public:
  Node(Builder& builder, const Weights& weights, int opset, std::vector<Item> inputs, Attributes attributes,
       std::size_t output_count);

  [[nodiscard]] Builder& builder() const { return builder_; }
  [[nodiscard]] int opset() const { return opset_; }

  [[nodiscard]] int input_count() const { return static_cast<int>(inputs_.size()); }
  [[nodiscard]] bool has_input(int index) const;
  const Item& item(int index);
  Operand input(int index);
  /// An input that must have from `least` to `most` axes.
  Operand input_of_rank(int index, int least, int most = kMaxRank);
  std::optional<Operand> optional_input(int index);
  std::vector<Operand> all_inputs();
  Sequence sequence_input(int index);
  /// An input that holds one element.
  Expr scalar_input(int index);
  /// A few integers, which may depend on the data. Messages call the input `role`.
  Indices elements_input(int index, std::string_view role);

  // These refuse an input that depends on the data.
  const Tensor& constant_input(int index, std::string_view role);
  std::int64_t integer_input(int index, std::string_view role);
  float real_input(int index, std::string_view role);
  /// Integers that may also follow from ragged sizes.
  Sizes sizes_input(int index, std::string_view role);
  /// A list that was the attribute `name` until `opset` made it an input. Empty where it is left out.
  Shape moved_integers(std::string_view name, int index, int opset);

  // Without a fallback, the attribute must be there.
  [[nodiscard]] bool has(std::string_view name) const { return attributes_.contains(name); }
  std::int64_t integer(std::string_view name, std::optional<std::int64_t> fallback = std::nullopt);
  bool flag(std::string_view name, bool fallback = false) { return integer(name, fallback ? 1 : 0) != 0; }
  float real(std::string_view name, std::optional<float> fallback = std::nullopt);
  Shape integers(std::string_view name, Shape fallback = {});
  std::vector<float> reals(std::string_view name);
  std::string text(std::string_view name);
  /// One of the options, of which the first is the default.
  std::string_view choice(std::string_view name, std::initializer_list<std::string_view> options);
  /// An integer that names an element type.
  DType dtype(std::string_view name, std::optional<DType> fallback = std::nullopt);
  Operand tensor(std::string_view name);
  const proto::GraphProto& subgraph(std::string_view name);
  /// For attributes that cannot change the result.
  void ignore(std::initializer_list<std::string_view> names);

  /// The result of another operator on these inputs, with the attributes that have not been read yet.
  Operand lower_as(const std::string& type, const std::vector<Operand>& inputs);

  [[nodiscard]] int output_count() const { return static_cast<int>(outputs_.size()); }
  /// Does nothing where the node lacks that output.
  void set_output(int index, Item item);
  /// Refuses any input or attribute that was not read.
  std::vector<Item> finish() &&;

 private:
  const proto::AttributeProto* find(std::string_view name, int type, bool is_required);

  Builder& builder_;
  const Weights& weights_;
  int opset_;
  std::vector<Item> inputs_;
  std::vector<bool> was_read_;
  Attributes attributes_;
  std::set<std::string, std::less<>> unread_attributes_;
  std::vector<Item> outputs_;
};

/// Refuses a tensor whose element type we lack.
Operand constant_of(Builder& builder, const Weights& weights, const proto::TensorProto& tensor);

}  // namespace saccade::graph::onnx

#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "graph/graph.hpp"

namespace saccade::graph::onnx {

constexpr int kMaxRank = 16;

class Builder;

/// The true sizes of a tensor. Each is a literal, except that one may depend on the data, as the number of boxes that
/// NMS keeps does. Such an axis is called ragged; in the static shape it has its upper bound.
using Sizes = std::vector<Expr>;
using Body = std::function<Expr(const Indices&)>;

Sizes sizes_of(const Shape& shape);

/// A value of the graph that is being built.
struct Operand {
  Builder* builder = nullptr;
  ValueId id = -1;
  DType dtype = DType::Float32;
  Shape shape;

  [[nodiscard]] int rank() const { return static_cast<int>(shape.size()); }
  [[nodiscard]] std::int64_t count() const { return element_count(shape); }
  [[nodiscard]] Sizes sizes() const;
  [[nodiscard]] bool is_ragged() const { return sizes() != sizes_of(shape); }

  /// An element, or 0 outside the shape.
  Expr operator()(const Indices& at) const;
  /// The element that broadcasting pairs with a position in a tensor of at least this rank.
  [[nodiscard]] Expr broadcast(const Indices& at) const;
};

/// Builds a Graph, folding whatever does not depend on the inputs.
class Builder {
 public:
  /// Folding may use memory in proportion to the model's weights.
  explicit Builder(std::size_t weight_bytes);

  /// Names the values that are made from now on.
  void set_name(std::string name) { name_ = std::move(name); }

  [[nodiscard]] Operand operand(ValueId id);
  Operand input(DType dtype, Shape shape);
  Operand constant(std::shared_ptr<const Tensor> tensor);
  Operand constant(Tensor tensor);

  /// The result is ragged where the body reads a ragged axis by one of the result's own indices. Any other read of
  /// a ragged axis is refused.
  Operand compute(DType dtype, const Shape& shape, const Body& body);
  /// The caller vouches that, within `sizes`, the body does not depend on what lies past the end of a ragged axis.
  Operand compute_sized(DType dtype, const Sizes& sizes, const Body& body);
  /// Any other kind of definition, with the same promise.
  Operand add(DType dtype, Sizes sizes, Definition definition);

  /// Null where the value depends on the inputs, or is too costly to fold.
  const Tensor* fold(const Operand& x);
  /// The same, but null for a value that has not been folded yet.
  [[nodiscard]] std::shared_ptr<const Tensor> folded(const Operand& x) const;
  /// Null unless the value is a Compute.
  [[nodiscard]] Expr formula_of(const Operand& x) const;
  /// Whether the value is known to follow from constants and sizes alone.
  [[nodiscard]] bool ignores_data(const Operand& x) const { return is_known(x.id) || facts_[x.id].elements; }
  /// The elements of a small value that follows from constants and sizes alone.
  std::optional<Indices> known_elements(const Operand& x);
  /// The opposite: an Int64 tensor of these sizes.
  Operand tensor_of_sizes(const Shape& shape, const Sizes& elements);

  void add_output(std::string name, const Operand& x);
  /// The graph, without what no output needs.
  Graph finish() &&;

 private:
  friend struct Operand;

  struct Facts {
    Sizes sizes;
    /// A constant that is left as a formula because it only repeats something much smaller.
    bool is_deferred = false;
    /// Of a small value that depends on the data through ragged sizes alone.
    std::optional<Indices> elements;
  };

  Operand append(Value value, Facts facts);
  [[nodiscard]] Expr load(ValueId id, const Indices& at) const;
  [[nodiscard]] bool is_known(ValueId id) const;
  [[nodiscard]] std::optional<Indices> elements_from_sizes(const Value& value) const;
  [[nodiscard]] Sizes inherited_sizes(const Shape& shape, const Expr& body) const;
  /// The same size, read from a value of its own if its formula is long.
  Expr settled(const Expr& size);
  /// Makes the value a Constant, unless that would exceed the limits.
  bool try_folding(Value& value);

  Graph graph_;
  std::vector<Facts> facts_;
  std::vector<std::pair<Expr, Expr>> long_sizes_;
  std::string name_;
  double bytes_left_;
  double operations_left_;
};

}  // namespace saccade::graph::onnx

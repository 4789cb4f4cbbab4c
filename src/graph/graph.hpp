#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/tensor.hpp"
#include "graph/expr.hpp"
#include "graph/quantisation.hpp"

// The IR: tensors of static shape, each defined by one of a few primitives that all ONNX operators are lowered to.
namespace saccade::graph {

struct Input {};

struct Constant {
  std::shared_ptr<const Tensor> tensor;
};

/// result[i...] = body, where the variable numbered k stands for i[k].
struct Compute {
  Expr body;
};

/// Where a 2-D window lies over its input. Pairs are y, then x. The result's shape implies the padding at the far end.
struct Window {
  std::array<std::int64_t, 2> size{1, 1};
  std::array<std::int64_t, 2> stride{1, 1};
  std::array<std::int64_t, 2> dilation{1, 1};
  std::array<std::int64_t, 2> pad{0, 0};  ///< Before the first element; not negative.

  bool operator==(const Window&) const = default;
};

/// Float convolution of [N,C,H,W] by Constant weights [K,C/groups,R,S].
struct Conv {
  ValueId input;
  ValueId weights;
  Window window;
  std::int64_t groups = 1;
  std::optional<ValueId> bias;  ///< A Constant [K]. Only a pass sets it.
};

/// Float [B...,M,K] times [B...,K,N] with the same leading sizes, or times [K,N].
struct MatMul {
  ValueId a;
  ValueId b;
  std::optional<ValueId> bias;  ///< A Constant [N]. Only a pass sets it.
};

/// softmax(scale * query key' + bias) value, for query [B,H,M,D], key [B,H,N,D], value [B,H,N,E] and bias [B,H,M,N].
/// Only a pass makes this.
struct Attention {
  ValueId query;
  ValueId key;
  ValueId value;
  std::optional<ValueId> bias;
  float scale = 1;
  bool zeroes_nan = false;  ///< A row whose softmax is NaN, as when all its keys are masked, gives zeros.
};

/// At least two parts, none of them empty, all of the result's dtype.
struct Concat {
  std::vector<ValueId> parts;
  int axis = 0;
};

/// The Int64 positions of the first elements of each row in sorted order, as many as the result's last size.
/// Rows run along the last axis. Ties go to the lower position, and NaN is the largest value.
struct ArgSort {
  ValueId keys;
  bool descending = false;
};

/// One block of threads can hold a row of so many keys in its registers, and sort so many of them.
constexpr std::int64_t kLongestRowSelectedAtOnce = 32768;
constexpr std::int64_t kMostSelectedAtOnce = 1024;

/// Greedy NMS as ONNX defines it, on Float32 boxes [B,N,4] and scores [B,C,N]. The result is Int64 [B*C*limit,3]:
/// rows of (batch, class, box), then rows of -1.
struct Suppress {
  ValueId boxes;
  ValueId scores;
  std::int64_t limit = 0;  ///< Per class, from 1 to N.
  float iou_threshold = 0;
  std::optional<float> score_threshold;
  bool centre_boxes = false;
  /// mmcv's test of overlap: a flipped box has no area, and the threshold multiplies the union.
  bool mmcv_overlap = false;
  float offset = 0;                            ///< Added to every width and height.
  std::optional<ValueId> iou_threshold_input;  ///< A Float32 scalar from 0 to 1, in place of iou_threshold.
};

/// `base`, with updates[i] written to its row-major position positions[i]. Both are 1-D. A position outside `base` is
/// skipped; where positions repeat, the last update wins.
struct Scatter {
  ValueId base;
  ValueId positions;
  ValueId updates;
};

using Definition = std::variant<Input, Constant, Compute, Conv, MatMul, Attention, Concat, ArgSort, Suppress, Scatter>;

struct Value {
  std::string name;  ///< From the model, for messages and profiles; not unique.
  DType dtype = DType::Float32;
  Shape shape;
  Definition definition;
  /// Of a float that 8 bits can hold. It follows from the definition, and is set between passes.
  std::optional<Quantisation> quantisation;
};

/// Says that only the first `count` (an Int64 scalar) entries along one axis of a value mean anything.
struct DataDependentSize {
  int axis;
  ValueId count;
};

struct Output {
  std::string name;
  ValueId value;
  std::optional<DataDependentSize> size;
};

/// Values come after those that they read.
struct Graph {
  std::vector<Value> values;
  std::vector<ValueId> inputs;
  std::vector<Output> outputs;

  const Value& operator[](ValueId id) const { return values[id]; }
  [[nodiscard]] ValueId size() const { return static_cast<ValueId>(values.size()); }

  ValueId add(Value value);
  ValueId add_constant(std::string name, Tensor tensor);
  /// The body is cast to `dtype`.
  ValueId add_compute(std::string name, DType dtype, Shape shape, const std::function<Expr(const Indices&)>& body);

  /// An element of a value. One of a constant is a literal where the indices allow it.
  [[nodiscard]] Expr load(ValueId id, Indices indices) const;
  /// Null unless the value is a Constant.
  [[nodiscard]] const Tensor* constant(ValueId id) const;

  template <typename Kind>
  [[nodiscard]] const Kind* as(ValueId id) const {
    return std::get_if<Kind>(&values[id].definition);
  }
};

/// Shows `visitor` each reference to another value, which it may change to one of the same dtype and shape.
void for_each_operand(Definition& definition, const std::function<void(ValueId&)>& visitor);
/// The distinct values that a definition reads.
std::vector<ValueId> operands_of(const Definition& definition);

/// What a Conv, MatMul or Concat computes, as the body of a Compute. Null for the other kinds.
Expr as_expression(const Graph& graph, const Value& value);

/// One line for each value.
std::string to_string(const Graph& graph);

}  // namespace saccade::graph

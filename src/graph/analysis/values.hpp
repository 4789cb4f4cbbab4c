#pragma once

#include <optional>
#include <vector>

#include "graph/analysis/formulas.hpp"
#include "graph/graph.hpp"

// What can be asked of a graph's values.
namespace saccade::graph {

/// For each value, the distinct values that read it, in order.
using Users = std::vector<std::vector<ValueId>>;
Users users_of(const Graph& graph);
bool is_output(const Graph& graph, ValueId id);

/// Null unless the value is a Compute.
Expr body_of(const Graph& graph, ValueId id);
/// The load that is all of a value's body, where its indices read no data. Else null.
Expr copied_element(const Graph& graph, ValueId id);
/// Whether x is the element of a value of this shape at the reader's own position.
bool is_same_position(const Graph& graph, const Expr& x, const Shape& shape);

/// Whether x repeats each pixel of an [N,C,H,W] value 2 x 2 times, for a reader of this shape.
bool is_enlargement(const Graph& graph, const Expr& x, const Shape& shape);

/// The channels in 16 bytes of a GEMM's input, at which its pixels and groups must start.
inline std::int64_t channel_alignment(const Value& value) { return value.quantisation ? 16 : 8; }

/// A Conv, or a MatMul: what runs on tensor cores.
struct Gemm {
  ValueId input;
  ValueId weights;
  std::optional<ValueId> bias;
  int channel_axis;  ///< Of the input and the result.
  int filter_axis;   ///< Of the weights: the one that follows the result's channels.
  bool has_fixed_weights;
};
std::optional<Gemm> gemm_of(const Graph& graph, ValueId id);

/// The most tensors, besides the GEMM, that an epilogue reads.
constexpr int kMostEpilogueOperands = 3;
/// Whether a body is a function of a GEMM's element, and of a few others that lie at fixed strides.
bool is_epilogue(const Graph& graph, const Expr& body, ValueId gemm);
/// The GEMMs, those at the end of the longest chain of GEMMs first: of two that meet in a sum, the one that would
/// finish later should do the adding.
std::vector<ValueId> gemms_by_depth(const Graph& graph);
/// For each value, the GEMM in whose kernel it can be computed, or -1. That GEMM has no other user.
std::vector<ValueId> find_epilogues(const Graph& graph, const Users& users);

}  // namespace saccade::graph

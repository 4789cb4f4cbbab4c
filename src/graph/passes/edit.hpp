#pragma once

#include "graph/analysis/values.hpp"

// The edits that passes share.
namespace saccade::graph {

/// Removes what no output needs, renumbers the rest so that values follow those that they read, and sets their
/// quantisation.
void tidy(Graph& graph);

/// What a load of a Compute gives, in terms of what that Compute reads.
Expr expand_load(const Graph& graph, const Expr& element);
/// x with every load of the Compute `id` expanded.
Expr expand_loads(const Graph& graph, const Expr& x, ValueId id);

/// The body that reads `source` in row-major order as `shape`.
Expr reshaped_element(const Graph& graph, ValueId source, const Shape& shape);
ValueId add_reshaped(Graph& graph, ValueId source, Shape shape);
/// A Constant computed from other Constants.
ValueId add_folded(Graph& graph, std::string name, DType dtype, Shape shape,
                   const std::function<Expr(const Indices&)>& body);

/// The definition of a GEMM with other weights and bias.
Definition with_weights(Definition gemm, ValueId weights, std::optional<ValueId> bias);

}  // namespace saccade::graph

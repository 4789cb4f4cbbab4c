#pragma once

#include <vector>

#include "graph/graph.hpp"

// What in a graph fits into 8 bits without loss.
namespace saccade::graph {

/// The type of a formula that rounds to it, or that only picks among elements of it, as a copy or a max pool does.
std::optional<Quantisation> quantisation_of(const Graph& graph, const Expr& x);
/// Sets each value's quantisation from its definition.
void infer_quantisation(Graph& graph);

/// For each filter, a factor that leaves its weights whole numbers from -128 to 127, or else Float8s. Empty where some
/// filter has none. It is found from the weights themselves, so no pass that reorders, joins or scales filters need
/// know how a model stored them.
std::vector<float> find_filter_scales(const Tensor& weights, int filter_axis, bool as_float8);

/// For each value, the scales of its filters if it is a GEMM that 8-bit tensor cores can do, and else none.
using FilterScales = std::vector<std::vector<float>>;
FilterScales find_quantised_gemms(const Graph& graph);

}  // namespace saccade::graph

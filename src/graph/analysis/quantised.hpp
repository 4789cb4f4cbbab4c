#pragma once

#include <vector>

#include "graph/graph.hpp"

// What in a graph fits into 8 bits without loss.
namespace saccade::graph {

/// The type of a formula that rounds to it, or that only picks among elements of it, as a copy or a max pool does.
std::optional<Quantisation> quantisation_of(const Graph& graph, const Expr& x);
/// Sets each value's quantisation from its definition.
void infer_quantisation(Graph& graph);

enum class WeightCode : std::uint8_t {
  Int8,
  Int9,  ///< From -256 to 254, which is the sum of two Int8s. Bytes less a zero point need it.
  Float8,
};

/// A GEMM's weights as codes. They are found from the weights themselves, so no pass that reorders, joins or scales
/// filters need know how a model stored them.
struct FilterCodes {
  std::vector<float> scales;  ///< For each filter, what its codes are multiplied by.
  // Of integers.
  std::vector<std::int32_t> tap_totals;  ///< For each filter and each tap in it, the sum over the channels.
  std::int64_t largest_total = 0;        ///< Of all of one filter's codes that have the same sign, in magnitude.
};

/// For weights of [K,C,R,S] or [C,K]. Null where some filter has no scale that leaves it such codes.
std::shared_ptr<const FilterCodes> find_filter_codes(const Tensor& weights, WeightCode kind);

/// For each value, null unless it is a GEMM that 8-bit tensor cores can do.
using QuantisedGemms = std::vector<std::shared_ptr<const FilterCodes>>;
QuantisedGemms find_quantised_gemms(const Graph& graph);

}  // namespace saccade::graph

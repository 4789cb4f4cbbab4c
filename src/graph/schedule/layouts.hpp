#pragma once

#include <vector>

#include "graph/analysis/quantised.hpp"
#include "graph/analysis/values.hpp"

namespace saccade::graph {

/// How a value is to be stored.
struct Layout {
  DType dtype = DType::Float32;
  std::optional<Quantisation> quantisation;  ///< If it is stored as codes.
  int unit_axis = 0;
  bool padded = false;
  /// The Concat in whose memory it is written, or -1, and which of its parts it is.
  ValueId host = -1;
  int part = 0;
};

std::vector<Layout> choose_layouts(const Graph& graph, const Users& users, const std::vector<ValueId>& epilogues,
                                   const QuantisedGemms& quantised, DType half);

/// Where part number `part` starts along a Concat's axis.
std::int64_t start_of_part(const Graph& graph, const Concat& concat, int part);

}  // namespace saccade::graph

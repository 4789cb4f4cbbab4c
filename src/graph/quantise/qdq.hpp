#pragma once

#include <vector>

#include "graph/quantise/rounding.hpp"

namespace saccade::graph::quantise {

/// A model with all that calibration has settled.
struct Rounded {
  Model model;
  ModelFacts facts;
  Placement placement;
  std::vector<Range> ranges;         ///< For each group.
  std::vector<RoundedLayer> layers;  ///< For each layer.
};

/// The model with QuantizeLinear and DequantizeLinear for the chosen groups and their layers.
Model write_qdq(const Rounded& rounded, const std::vector<bool>& chosen);

/// The model in floats with one more input, a list with a number for each group. The group's tensors get that many
/// times the error of their rounding, so that one compiled network shows what each group costs.
Model write_probe(const Rounded& rounded);

}  // namespace saccade::graph::quantise

#pragma once

#include "graph/model.hpp"
#include "graph/onnx/facts.hpp"

namespace saccade::graph::quantise {

constexpr int kOpsetOfChannelScales = 13;
constexpr int kOpsetOfFp8 = 19;

/// The same model in at least this opset, which is one of those two.
Model with_opset(const Model& model, int opset, const ModelFacts& facts);

}  // namespace saccade::graph::quantise

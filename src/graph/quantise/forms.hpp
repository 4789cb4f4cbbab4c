#pragma once

#include <map>
#include <optional>
#include <string>

#include "graph/model.hpp"
#include "saccade/engine.hpp"

// The same model in other words.
namespace saccade::graph::quantise {

/// Int8 or Fp8 for a model with quantised tensors.
std::optional<Precision> quantised_precision(const Model& model);

/// With its functions' bodies in place of their calls, so that facts can be had of their tensors.
Model without_functions(const Model& model);

/// Computing in float32 where it did in float16. Its inputs and outputs keep their types.
Model without_float16(const Model& model);

/// With FP8's roundings spelled out in floats, for a runtime that lacks the type.
Model without_fp8(const Model& model);

Model with_metadata(const Model& model, const std::map<std::string, std::string>& metadata);

}  // namespace saccade::graph::quantise

#pragma once

#include "backends/cuda/codegen/map_tiling.hpp"
#include "backends/cuda/codegen/recipes.hpp"

namespace saccade::backends::cuda {

/// A struct `name` that does a step from in_codes() inside another kernel. Its `run(tensors, shared, watch, row,
/// given...)` does one of `kRows` rows at one place along the tiling's given axes. `tensors` are the operands and then
/// the result; the one that has no storage is at `shared`. Only the elements for which `is_wanted` holds are stored.
std::string map_function(const CodegenContext& context, std::string_view name, const graph::MapStep& step,
                         const MapTiling& tiling, const graph::Expr& is_wanted);

/// The terms of a step's longest reduction, or 0.
std::int64_t terms_of(const graph::MapStep& step);

/// Those of kernels/depthwise.cuh, where the step is a depthwise convolution that is large enough for them.
std::vector<Recipe> depthwise_recipes(const CodegenContext& context, const graph::MapStep& step);

}  // namespace saccade::backends::cuda

#pragma once

#include <map>

#include "backends/cuda/codegen/recipes.hpp"

namespace saccade::backends::cuda {

/// The bytes of each packed tensor, by its offset among the weights.
using WeightSizes = std::map<std::int64_t, std::int64_t>;

/// A short layer would spend much of its time waiting for its weights to come from device memory. So the nearest layer
/// before it that can brings them to the L2 cache. This writes that into all recipes of a plan.
void add_weight_prefetches(std::vector<Choice>& plan, const WeightSizes& sizes, const gpu::DeviceFacts& facts);

}  // namespace saccade::backends::cuda

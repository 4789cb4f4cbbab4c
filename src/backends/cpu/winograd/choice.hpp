#pragma once

#include <optional>

#include "backends/cpu/winograd/convolution.hpp"

namespace saccade::backends::cpu::winograd {

/// The side of the tiles with which the layer should be clearly faster than a direct convolution, if there is one.
/// It is estimated and not timed, so that a model gives the same results in every run.
std::optional<int> best_tile(const Layer& layer);

}  // namespace saccade::backends::cpu::winograd

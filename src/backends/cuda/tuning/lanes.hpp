#pragma once

#include "backends/cuda/runtime/program.hpp"

namespace saccade::backends::cuda {

/// While a kernel's last blocks run, the rest of the GPU is idle. So a plan is replaced by two copies of the plan for
/// half its batch, side by side, where that is faster. The items of a batch must be independent.
void split_into_lanes_where_faster(Network& network);

}  // namespace saccade::backends::cuda

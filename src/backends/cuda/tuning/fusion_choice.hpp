#pragma once

#include <utility>
#include <vector>

#include "graph/schedule/fusions.hpp"

namespace saccade::backends::cuda {

/// Of the fusions whose scores are above zero, a set without overlaps and with a large total.
std::vector<graph::Fusion> best_fusions(const graph::Schedule& schedule,
                                        std::vector<std::pair<double, graph::Fusion>> scored);

}  // namespace saccade::backends::cuda

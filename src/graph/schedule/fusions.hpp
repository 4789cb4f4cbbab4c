#pragma once

#include "graph/schedule/schedule.hpp"

// Runs of steps that one kernel could do. Whether that is faster depends on the GPU, so each is only a rival of its
// steps until a back end has timed both.
namespace saccade::graph {

struct Fusion {
  std::vector<int> steps;  ///< Rising. The fused step takes the place of the last.
  Step fused;
};

/// All that there are; they may overlap. It adds the storages that they need. `on_wgmma` allows chains and prologues.
std::vector<Fusion> find_fusions(Schedule& schedule, bool on_wgmma);

/// Puts fusions that do not overlap in place of their steps, and plans the memory anew.
void fuse(Schedule& schedule, const std::vector<Fusion>& fusions);

}  // namespace saccade::graph

#pragma once

#include <memory>
#include <span>

#include "tasks/stage.hpp"

namespace saccade::tasks {

class CropGraph;

/// Pre-processing, a network and decoding for one stage, with all the memory that they need.
class Runner {
 public:
  virtual ~Runner() = default;
  /// Where the regions' pixels must be.
  [[nodiscard]] virtual Memory memory() const = 0;
  /// Runs no more regions than the stage's batch. A GPU may go on with them until wait().
  virtual void start(std::span<const ops::Region> regions, const Thresholds& thresholds) = 0;
  virtual void wait() {}
  /// Does now what the first runs with these thresholds would have to.
  virtual void prepare(const Thresholds& /*thresholds*/) {}
  /// After wait(), once for each region, while they last. The findings last until the next call.
  virtual Findings findings(int item) = 0;
};

/// Works on the CPU before and after the network, so it serves any back end.
std::unique_ptr<Runner> make_host_runner(const Stage& stage);

/// Puts all three steps in one CUDA graph, and after them any `crops`. Null where the stage does not allow it.
std::unique_ptr<Runner> make_graph_runner(const Stage& stage, gpu::Stream& stream, CropGraph* crops = nullptr);

}  // namespace saccade::tasks

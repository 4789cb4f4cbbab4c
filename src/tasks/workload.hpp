#pragma once

#include <cstdint>

#include "backends/backend.hpp"

namespace saccade::tasks {

/// What a task gets ready for.
struct Workload {
  int batch = 1;  ///< It gets ready for batches of up to this, where the model allows it and the device gains by it.
  backends::Aim aim = backends::Aim::Latency;
  bool for_tracking = false;  ///< Results include doubtful ones, from below the score threshold.
  /// Of the whole job; 0 where that is not known. A short job does not build engines that only a long one repays.
  std::int64_t frames = 0;
  bool is_video = false;  ///< All frames are of videos or cameras, and so have few sizes.

  /// So many that they may well have a dozen aspects.
  [[nodiscard]] bool has_many_photographs() const { return !is_video && frames >= 16; }
};

}  // namespace saccade::tasks

#pragma once

#include <span>

#include "saccade/preprocess.hpp"
#include "saccade/results.hpp"

namespace saccade::tasks {

/// One row for each object, best first. Row k of `found` was seen in windows[window_of_row[k]], and is clipped to it.
/// The windows are those of tile_windows().
Results merge_tiles(const Results& found, std::span<const int> window_of_row, std::span<const ops::Placement> windows);

}  // namespace saccade::tasks

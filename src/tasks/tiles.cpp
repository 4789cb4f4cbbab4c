#include "tasks/tiles.hpp"

#include <algorithm>
#include <cmath>

namespace saccade::tasks {
namespace {

/// Larger tiles than this share of the picture show what the whole picture does, at nearly its scale.
constexpr double kLargestCoarseTile = 0.75;

std::vector<int> tile_starts(int side, int tile) {
  if (side <= tile) return {0};
  const auto steps = static_cast<std::int64_t>(std::ceil((side - tile) / (tile * (1 - kTileOverlap)) - 1e-9));
  std::vector<int> starts;
  for (std::int64_t k = 0; k <= steps; ++k) starts.push_back(static_cast<int>(k * (side - tile) / steps + 1) / 2 * 2);
  return starts;
}

}  // namespace

std::vector<ops::Placement> tile_windows(ops::Size picture, int tile) {
  const int longer = std::max(picture.width, picture.height);
  std::vector<ops::Placement> windows;
  for (int side = tile; side < (side == tile ? longer : kLargestCoarseTile * longer); side *= kTileGrowth) {
    for (const int top : tile_starts(picture.height, side)) {
      for (const int left : tile_starts(picture.width, side)) {
        windows.push_back({left, top, std::min(side, picture.width - left), std::min(side, picture.height - top)});
      }
    }
  }
  windows.push_back({0, 0, picture.width, picture.height});
  return windows;
}

}  // namespace saccade::tasks

#pragma once

#include <vector>

#include "saccade/preprocess.hpp"

// Small objects in a large picture: it is looked at in overlapping windows, and what they show is put together.
namespace saccade::tasks {

/// Two cells of the coarsest grid of a detector.
constexpr int kSmallestTile = 64;
/// Of a tile's side. An object up to this size is whole in some tile, and a larger one in the next size of tile. A
/// fifth finds 3% more of the people in mosaics of photographs, with a fifth more tiles.
constexpr double kTileOverlap = 0.15;
/// From one size of tile to the next. At 3 there are a seventh fewer tiles, and they find 4% fewer people.
constexpr int kTileGrowth = 2;

/// Tiles of `tile` pixels a side, row by row; then ever larger ones for the objects that those cut; and last the whole
/// picture. Each starts at an even pixel, as YUV needs.
std::vector<ops::Placement> tile_windows(ops::Size picture, int tile);

}  // namespace saccade::tasks

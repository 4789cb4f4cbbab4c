#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "saccade/results.hpp"

// COCO's masks, which stay run-length encoded throughout.
namespace saccade::eval {

/// Throws unless the runs cover the picture exactly.
Mask mask_of_runs(int width, int height, std::span<const std::int64_t> runs);
/// The reverse of Mask::counts.
Mask mask_of_counts(int width, int height, std::string_view counts);
/// The union of polygons, each x, y, x, y..., with the very pixels that pycocotools fills.
Mask mask_of_polygons(int width, int height, std::span<const std::vector<double>> polygons);

/// Each pixel is as the one under its centre.
Mask resized(const Mask& mask, int width, int height);

}  // namespace saccade::eval

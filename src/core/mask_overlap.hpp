#pragma once

#include <cstdint>
#include <vector>

#include "saccade/results.hpp"

namespace saccade {

/// Pixels inside a mask, numbered down each column from the left.
struct MaskStretch {
  std::int64_t start;
  std::int64_t end;
};

std::vector<MaskStretch> stretches_of(const Mask& mask);

/// Of two masks of one size.
std::int64_t shared_area(const Mask& first, const Mask& second);

}  // namespace saccade

#include "core/mask_overlap.hpp"

#include <algorithm>

namespace saccade {

std::vector<MaskStretch> stretches_of(const Mask& mask) {
  std::vector<MaskStretch> stretches;
  std::int64_t start = 0;
  for (std::size_t k = 0; k < mask.runs.size(); start += mask.runs[k++]) {
    if (k % 2 == 1) stretches.push_back({start, start + mask.runs[k]});
  }
  return stretches;
}

std::int64_t shared_area(const Mask& first, const Mask& second) {
  const std::vector<MaskStretch> ours = stretches_of(first);
  const std::vector<MaskStretch> theirs = stretches_of(second);
  std::int64_t area = 0;
  for (auto a = ours.begin(), b = theirs.begin(); a != ours.end() && b != theirs.end(); ++(a->end < b->end ? a : b)) {
    area += std::max<std::int64_t>(std::min(a->end, b->end) - std::max(a->start, b->start), 0);
  }
  return area;
}

}  // namespace saccade

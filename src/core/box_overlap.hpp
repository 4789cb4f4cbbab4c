#pragma once

#include <algorithm>

#include "saccade/results.hpp"

// In double, where a product of two sides is exact and cannot overflow.
namespace saccade {

/// 0 where a side is not above 0.
inline double area_of(const Box& box) {
  const double width = double{box[2]} - box[0];
  const double height = double{box[3]} - box[1];
  return width > 0 && height > 0 ? width * height : 0;
}

/// At least a pixel, so that it can divide.
inline float longer_side(const Box& box) { return std::max({box[2] - box[0], box[3] - box[1], 1.0F}); }

/// It has no area where they lie apart.
inline Box intersection_of(const Box& a, const Box& b) {
  return {std::max(a[0], b[0]), std::max(a[1], b[1]), std::min(a[2], b[2]), std::min(a[3], b[3])};
}

/// Intersection over union.
inline double iou_of(const Box& a, const Box& b) {
  const double shared = area_of(intersection_of(a, b));
  return shared > 0 ? shared / (area_of(a) + area_of(b) - shared) : 0;
}

}  // namespace saccade

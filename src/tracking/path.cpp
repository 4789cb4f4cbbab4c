#include "tracking/path.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/box_overlap.hpp"
#include "tracking/motion.hpp"

namespace saccade::tracking {
namespace {

// For the centre's x and y, the width and the height.
/// A walker keeps a course for about a step, and a size for longer.
constexpr std::array kSecondsEachWay{0.25, 0.25, 0.6, 0.6};
/// As a share of the box's scale. What strays further from a line is no jitter, but a bounce or a shaking camera.
constexpr std::array kMostJitter{0.1, 0.1, 0.3, 0.3};

/// Weighted least squares.
struct LineFit {
  void add(double x, double y, double weight) {
    if (weight <= 0) return;
    if (weights > 0) {
      step_weights += weight;
      steps += weight * (y - last_y);
      squared_steps += weight * squared(y - last_y);
    }
    last_y = y;
    weights += weight;
    xs += weight * x;
    ys += weight * y;
    xxs += weight * x * x;
    xys += weight * x * y;
    yys += weight * y * y;
  }

  /// The line at x = 0, shrunk towards 0 as far as the variance around it is more than jitter.
  [[nodiscard]] double intercept(double most_variance) const {
    const double determinant = weights * xxs - xs * xs;
    if (step_weights == 0 || !(determinant > 0)) return 0;
    const double at_zero = (ys * xxs - xys * xs) / determinant;
    const double slope = (weights * xys - xs * ys) / determinant;
    const double variance = (yys - at_zero * ys - slope * xys) / weights;
    const double step_variance = std::max(squared_steps / step_weights - squared(steps / step_weights), 0.0);
    // Jitter strays from the line about as much as its steps differ, and a curve far more.
    const double jitter = std::min(step_variance, most_variance);
    return variance > jitter ? at_zero * jitter / variance : at_zero;
  }

  double weights = 0;
  double xs = 0;
  double ys = 0;
  double xxs = 0;
  double xys = 0;
  double yys = 0;
  double last_y = 0;
  double step_weights = 0;
  double steps = 0;
  double squared_steps = 0;
};

}  // namespace

Box Path::steadied(double time, double last) {
  const double reach = std::ranges::max(kSecondsEachWay);
  while (points_.front().time < time - reach) points_.pop_front();
  const Box& seen = std::ranges::lower_bound(points_, time, {}, &Point::time)->box;
  std::array<double, 4> own = centre_and_size(seen);
  std::array<LineFit, 4> fits;
  for (const Point& point : points_) {
    if (point.time > std::min(time + reach, last)) break;
    const std::array<double, 4> values = centre_and_size(point.box);
    for (int k = 0; k < 4; ++k) {
      const double offset = (point.time - time) / kSecondsEachWay[k];
      fits[k].add(offset, values[k] - own[k], 1 - std::abs(offset));
    }
  }
  for (int k = 0; k < 4; ++k) own[k] += fits[k].intercept(squared(kMostJitter[k]) * area_of(seen));
  return box_around(own);
}

}  // namespace saccade::tracking

#pragma once

#include <deque>

#include "saccade/results.hpp"

namespace saccade::tracking {

/// A track's boxes over some seconds, from which a detector's jitter can be taken.
class Path {
 public:
  /// At rising times.
  void add(double time, const Box& box) { points_.push_back({time, box}); }

  /// The box that was added at `time`, moved towards a straight line through its neighbours up to the time `last`.
  /// Calls come at rising times, since each forgets what later ones do not need.
  Box steadied(double time, double last);

 private:
  struct Point {
    double time;
    Box box;
  };

  std::deque<Point> points_;
};

}  // namespace saccade::tracking

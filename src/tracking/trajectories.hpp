#pragma once

#include <cstdint>
#include <deque>
#include <limits>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "saccade/results.hpp"
#include "tracking/path.hpp"
#include "tracking/running_spread.hpp"

namespace saccade::tracking {

/// Where one track is in one frame.
struct TrackPoint {
  std::int64_t frame = 0;  ///< From 0.
  int id = 0;
  Box box{};
  float score = 0;
};

/// Rows of MOTChallenge's text, whose frames count from 1.
std::string mot_text(std::span<const TrackPoint> points);

/// Turns what a Tracker gives for one video into the tracks of a MOT file: only confirmed ones, steadied, with short
/// gaps filled.
class Trajectories {
 public:
  /// Takes every frame in turn. Returns the points that no later frame can change, in order of frame.
  std::vector<TrackPoint> add(const Results& tracked, std::int64_t frame, double time);
  /// The rest.
  std::vector<TrackPoint> finish();

 private:
  struct HeldFrame {
    std::int64_t number;
    double time;
    std::vector<TrackPoint> points;
  };

  struct Trajectory {
    TrackPoint last;
    double last_time;
    double debt;          ///< The seconds for which it must yet be seen.
    double evidence = 0;  ///< The seconds for which it has been, by their weights.
    int sightings = 1;
    double confirmed_until = -std::numeric_limits<double>::infinity();  ///< A time.
    Path path{};
  };

  double weigh(float score);
  void extend(Trajectory& trajectory, const TrackPoint& point, double step);
  void fill_gap(Trajectory& trajectory, const TrackPoint& to);
  void release_oldest(std::vector<TrackPoint>& points);

  std::deque<HeldFrame> held_;
  std::unordered_map<int, Trajectory> trajectories_;  ///< By id: those with a point in `held_`.
  RunningSpread certainties_{0, 0, 0};
};

}  // namespace saccade::tracking

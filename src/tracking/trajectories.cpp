#include "tracking/trajectories.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "tracking/motion.hpp"

namespace saccade::tracking {
namespace {

/// A model's flashes last a frame or two, and seldom a fifth of a second.
constexpr int kLeastSightings = 3;
constexpr double kConfirmingSeconds = 0.2;
/// Each second hidden must be made up for by so many in sight, since a track that ends may be revived by a flash.
constexpr double kMissCost = 1.0 / 3;
// False tracks are less certain than is usual in the video. A sighting's weight falls by this power of e for each
// standard deviation below that, but only so far that a faint track is confirmed within two seconds.
constexpr double kWeightFall = 1.5;
constexpr double kLeastWeight = 0.125;
constexpr double kLeastDeviation = 0.3;
/// Scores that are nearer to 1 than this say no more.
constexpr double kLeastDoubt = 0.02;
// A gap is filled where its two ends are surely one thing: its height has hardly changed, and it has been seen for a
// fair share of that time.
constexpr double kMostGrowth = 1.4;
constexpr double kGapPerEvidence = 4;
constexpr double kSecondsFilled = 2;
/// Time for a filled gap to be made up for.
constexpr double kSecondsHeld = 3;

double height_of(const TrackPoint& point) { return point.box[3] - point.box[1]; }

}  // namespace

std::string mot_text(std::span<const TrackPoint> points) {
  std::string text;
  for (const auto& [frame, id, box, score] : points) {
    fmt::format_to(std::back_inserter(text), "{},{},{:.2f},{:.2f},{:.2f},{:.2f},{:.4f},-1,-1,-1\n", frame + 1, id,
                   box[0], box[1], box[2] - box[0], box[3] - box[1], score);
  }
  return text;
}

std::vector<TrackPoint> Trajectories::add(const Results& tracked, std::int64_t frame, double time) {
  double step = 0;
  if (!held_.empty()) {
    if (time <= held_.back().time) time = held_.back().time + kUsualStep;  // As when a camera reconnects.
    step = (time - held_.back().time) / std::max<std::int64_t>(frame - held_.back().number, 1);
  }
  held_.push_back({frame, time});
  for (std::size_t k = 0; k < tracked.size(); ++k) {
    const TrackPoint point{frame, tracked.ids[k], tracked.boxes[k], tracked.scores[k]};
    const auto [entry, is_new] = trajectories_.try_emplace(point.id, Trajectory{point, time, kConfirmingSeconds});
    Trajectory& trajectory = entry->second;
    if (!is_new) extend(trajectory, point, step);
    const double evidence = step * weigh(point.score);
    trajectory.evidence += evidence;
    trajectory.debt = std::max(trajectory.debt - evidence, 0.0);
    if (trajectory.debt < step / 2 && trajectory.sightings >= kLeastSightings) trajectory.confirmed_until = time;
    trajectory.path.add(time, point.box);
    held_.back().points.push_back(point);
  }
  std::vector<TrackPoint> points;
  while (held_.size() > kLeastSightings && time - held_.front().time > kSecondsHeld) release_oldest(points);
  return points;
}

std::vector<TrackPoint> Trajectories::finish() {
  // The video's end is no reason to doubt a track.
  for (auto& [id, trajectory] : trajectories_) {
    const bool lasted = trajectory.sightings >= std::min<std::int64_t>(kLeastSightings, std::ssize(held_));
    if (lasted && trajectory.last.frame == held_.back().number) trajectory.confirmed_until = trajectory.last_time;
  }
  std::vector<TrackPoint> points;
  while (!held_.empty()) release_oldest(points);
  return points;
}

double Trajectories::weigh(float score) {
  // Many detectors crowd their scores just below 1.
  const double certainty = -std::log(kLeastDoubt + 1 - std::clamp(score, 0.0F, 1.0F));
  certainties_.add(certainty);
  const double below = (certainties_.mean - certainty) / std::max(certainties_.deviation(), kLeastDeviation);
  return std::clamp(std::exp(-kWeightFall * below), kLeastWeight, 1.0);
}

void Trajectories::extend(Trajectory& trajectory, const TrackPoint& point, double step) {
  const double gap = std::max(held_.back().time - trajectory.last_time - step, 0.0);
  const double longest = std::min(kSecondsFilled, 1.5 * step + kGapPerEvidence * trajectory.evidence);
  const auto [shorter, taller] = std::minmax({height_of(trajectory.last), height_of(point)});
  if (gap <= longest && taller <= kMostGrowth * shorter) fill_gap(trajectory, point);
  trajectory.debt += kMissCost * gap;
  trajectory.sightings = std::min(trajectory.sightings + 1, kLeastSightings);
  trajectory.last = point;
  trajectory.last_time = held_.back().time;
}

void Trajectories::fill_gap(Trajectory& trajectory, const TrackPoint& to) {
  const TrackPoint& from = trajectory.last;
  for (auto frame = std::ranges::upper_bound(held_, from.frame, {}, &HeldFrame::number); frame->number < to.frame;
       ++frame) {
    const auto share = static_cast<float>(frame->number - from.frame) / static_cast<float>(to.frame - from.frame);
    TrackPoint point{frame->number, to.id, {}, std::min(from.score, to.score)};
    for (int edge = 0; edge < 4; ++edge) point.box[edge] = std::lerp(from.box[edge], to.box[edge], share);
    frame->points.push_back(point);
    trajectory.path.add(frame->time, point.box);
  }
}

void Trajectories::release_oldest(std::vector<TrackPoint>& points) {
  std::ranges::sort(held_.front().points, {}, &TrackPoint::id);
  const double time = held_.front().time;
  for (TrackPoint& point : held_.front().points) {
    Trajectory& trajectory = trajectories_.at(point.id);
    point.box = trajectory.path.steadied(time, trajectory.confirmed_until);
    if (time <= trajectory.confirmed_until) points.push_back(point);
    if (point.frame == trajectory.last.frame) trajectories_.erase(point.id);
  }
  held_.pop_front();
}

}  // namespace saccade::tracking

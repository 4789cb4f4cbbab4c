#include <algorithm>
#include <cmath>

#include "core/box_overlap.hpp"
#include "core/error.hpp"
#include "saccade/tracking.hpp"
#include "tracking/tracks.hpp"

namespace saccade {
namespace {

using tracking::kUsualStep;

// Steps are held between these, and coordinates below the last, so that the filters' numbers stay finite.
constexpr double kLeastStep = 1e-4;
constexpr double kMostStep = 1e5;
constexpr float kFarthest = 1e9F;

/// The keypoints of somebody seen from the side lie almost on a line, and so may their box.
Box with_margin(const Box& box) {
  const float margin = longer_side(box) / 10;
  return {box[0] - margin, box[1] - margin, box[2] + margin, box[3] + margin};
}

std::vector<tracking::Sighting> sightings_in(const Results& results) {
  if (!results.empty() && !results.boxes) fail("{} have no boxes to track", results.legend->rows);
  std::vector<tracking::Sighting> sightings;
  sightings.reserve(results.size());
  for (std::size_t k = 0; k < results.size(); ++k) {
    const Box& box = results.boxes[k];
    if (std::isnan(results.scores[k]) || !std::ranges::all_of(box, [](float v) { return std::abs(v) < kFarthest; })) {
      fail("{} {} cannot be tracked: its box is {}, {}, {}, {} and its score {}", results.legend->row, k, box[0],
           box[1], box[2], box[3], results.scores[k]);
    }
    const bool person = !results.class_indices;
    sightings.push_back({person && results.keypoints ? with_margin(box) : box, results.scores[k],
                         person ? 0 : results.class_indices[k]});
  }
  return sightings;
}

void steady(tracking::Track& track, Results& results, double seconds) {
  if (track.lost) return track.keypoints.clear();
  const float size = longer_side(with_margin(results.boxes[track.sighting]));
  std::size_t next = 0;
  for (Column<Keypoint>* column : {&results.keypoints, &results.left_hands, &results.right_hands, &results.faces}) {
    for (Keypoint& keypoint : column->row(track.sighting)) {
      if (next == track.keypoints.size()) track.keypoints.emplace_back();
      track.keypoints[next++].filter(keypoint, seconds, size);
    }
  }
}

}  // namespace

struct Tracker::State {
  tracking::Tracks tracks;
  bool smooth;
  std::optional<double> time{};
  double step = kUsualStep;

  /// A clock that stands or goes back, as when a camera reconnects, counts as one more frame.
  void tick(std::optional<double> given) {
    const double next = given.value_or(time.value_or(0) + kUsualStep);
    if (!std::isfinite(next)) fail("a frame's time must be a finite number of seconds, not {}", next);
    if (time && next > *time) step = std::clamp(next - *time, kLeastStep, kMostStep);
    time = next;
  }
};

Tracker::Tracker(const TrackerOptions& options)
    : state_(std::make_unique<State>(State{tracking::Tracks(options.score), options.smooth})) {}
Tracker::Tracker(Tracker&&) noexcept = default;
Tracker& Tracker::operator=(Tracker&&) noexcept = default;
Tracker::~Tracker() = default;

Results Tracker::update(Results results, std::optional<double> time) {
  const std::vector<tracking::Sighting> sightings = sightings_in(results);
  state_->tick(time);
  results.ids = {1, std::vector<int>(results.size())};
  for (tracking::Track& track : state_->tracks.follow(sightings, results.embeddings, state_->step)) {
    if (!track.lost) results.ids[track.sighting] = track.id;
    if (state_->smooth) steady(track, results, state_->step);
  }
  std::vector<std::size_t> tracked;
  for (std::size_t k = 0; k < results.size(); ++k) {
    if (results.ids[k] != 0) tracked.push_back(k);
  }
  if (tracked.size() < results.size()) return results.select(tracked);
  return results;
}

std::vector<Object> Tracker::update(std::span<const Object> objects, std::optional<double> time) {
  return update(Results::of(objects), time).objects();
}

std::vector<Person> Tracker::update(std::span<const Person> people, std::optional<double> time) {
  return update(Results::of(people), time).people();
}

}  // namespace saccade

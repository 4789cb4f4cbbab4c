#include "tracking/tracks.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "core/box_overlap.hpp"
#include "tracking/matching.hpp"
#include "tracking/neighbours.hpp"

namespace saccade::tracking {
namespace {

// A fixed number of each keeps a frame's cost near linear in any crowd.
constexpr std::size_t kCandidates = 8;
constexpr std::size_t kLookalikeCandidates = 64;
constexpr std::size_t kRivals = 32;
constexpr std::size_t kWitnesses = 24;

/// Beyond this a hidden track's motion says too little; but it always outlasts one missed frame.
constexpr double kSecondsCoasted = 2;
constexpr double kLeastFramesCoasted = 2.5;
/// For a track with an appearance. The longer, the more lookalikes pass by.
constexpr double kSecondsRemembered = 10;
/// About how long it takes to step out from cover.
constexpr double kSecondsYoung = 0.5;

// In the units of BoxMotion::evidence. Where two tracks suit a sighting, the one that is in sight or older gets it.
constexpr double kLostCost = 1;
constexpr double kYouthCost = 1.5;
constexpr double kYouthHalfLife = 0.2;  // Seconds.
constexpr double kDoubtfulCost = 1.5;
/// Looks can all but outweigh a perfect place.
constexpr double kLikenessWorth = 5;

/// Boxes that overlap so much may always match, as when half of somebody is suddenly hidden.
constexpr double kLeastOverlap = 0.3;
/// A thrown ball moves a few times its size in a frame, and keeps that size to this IoU.
constexpr double kFastReach = 4;
constexpr double kFastSimilarity = 0.7;
/// The share of a camera's shift that is expected again in the next frame: a pan goes on, and a shake does not.
constexpr double kPanKept = 0.3;
/// A newcomer's first speed is the mean of the others' and of so many that stand still.
constexpr double kStillPrior = 2;

template <typename Test>
Neighbours neighbours_among(std::span<const Sighting> sightings, Test test) {
  std::vector<Neighbours::Item> items;
  for (int k = 0; k < std::ssize(sightings); ++k) {
    if (test(k)) items.push_back({sightings[k].box, sightings[k].class_index, k});
  }
  return Neighbours(items);
}

}  // namespace

std::span<Track> Tracks::follow(std::span<const Sighting> sightings, const Column<float>& embeddings, double seconds) {
  sightings_ = sightings;
  embeddings_ = &embeddings;
  taken_.assign(sightings.size(), false);
  advance(seconds);
  follow_camera();
  match([&](const Track& track) { return is_coasting(track); }, [&](int k) { return is_sure(k); },
        [&](const Track& track, int k) { return worth(track, k); });
  match([](const Track& track) { return !track.lost; }, [&](int k) { return !is_sure(k); },
        [&](const Track& track, int k) { return worth(track, k) - kDoubtfulCost; });
  correct_tracks();
  catch_fast_tracks();
  start_tracks();
  if (embeddings) {
    recognise_tracks();
    learn_appearances();
  }
  for (Track& track : tracks_) {
    track.lost = track.sighting < 0;
    if (!track.lost) track.last_seen = now_;
    if (track.id == 0) track.id = last_id_ = last_id_ % std::numeric_limits<int>::max() + 1;
  }
  return tracks_;
}

void Tracks::advance(double seconds) {
  coasted_ = std::max(kSecondsCoasted, kLeastFramesCoasted * (step_ > 0 ? step_ : seconds));
  step_ = now_ > 0 ? seconds : 0;  // The first frame has none before it.
  now_ += seconds;
  std::erase_if(tracks_, [&](const Track& track) {
    const bool remembered = !track.appearance.empty() && now_ - track.last_seen <= kSecondsRemembered;
    return (track.lost && !track.confirmed) || !(is_coasting(track) || remembered);
  });
  for (Track& track : tracks_) {
    if (track.lost) track.motion.hold_size();
    if (is_coasting(track)) track.motion.predict(seconds);
    track.sighting = -1;
  }
}

void Tracks::follow_camera() {
  const auto seen = static_cast<std::size_t>(std::ranges::count(tracks_, false, &Track::lost));
  if (seen < 2) return;
  Neighbours neighbours = neighbours_among(sightings_, [](int) { return true; });
  std::vector<Witness> witnesses;
  const std::size_t stride = (seen + kWitnesses - 1) / kWitnesses;
  std::size_t passed = 0;
  for (const Track& track : tracks_) {
    if (track.lost || passed++ % stride != 0) continue;
    Witness& witness = witnesses.emplace_back(Witness{&track.motion});
    for (const int k : neighbours.nearest(track.motion.box(), track.class_index, kCandidates)) {
      witness.nearby.push_back(&sightings_[k]);
    }
  }
  const Vector shift = camera_.shift(witnesses, step_);
  for (Track& track : tracks_) track.motion.pan(shift, {kPanKept * shift[0] / step_, kPanKept * shift[1] / step_});
}

double Tracks::likeness(const Track& track, int sighting) const {
  if (!*embeddings_ || track.appearance.empty()) return 0;
  return likeness_.of(track.appearance.similarity(embeddings_->row(sighting)));
}

double Tracks::worth(const Track& track, int sighting) const {
  const Sighting& seen = sightings_[sighting];
  const double doubt =
      (track.lost ? kLostCost : 0) + kYouthCost * std::exp2((track.first_seen - track.last_seen) / kYouthHalfLife);
  const double overlap = iou_of(track.motion.box(), seen.box);
  const double evidence = track.motion.evidence(seen) - doubt;
  const double by_place = overlap < kLeastOverlap ? evidence : std::max(evidence, 0.0) + overlap;
  if (by_place <= -kLikenessWorth) return by_place;
  return by_place + kLikenessWorth * likeness(track, sighting);
}

template <typename TrackTest, typename SightingTest, typename Worth>
void Tracks::match(TrackTest takes_track, SightingTest takes_sighting, Worth worth) {
  const auto is_free = [&](int k) { return !taken_[k] && takes_sighting(k); };
  const auto give = [&](Track& track, int sighting) {
    track.sighting = sighting;
    taken_[sighting] = true;
  };
  std::vector<Track*> rows;
  for (Track& track : tracks_) {
    if (track.sighting < 0 && takes_track(track)) rows.push_back(&track);
  }
  if (rows.empty()) return;

  Neighbours neighbours = neighbours_among(sightings_, is_free);
  std::vector<std::vector<Pairing>> pairings(rows.size());
  for (std::size_t row = 0; row < rows.size(); ++row) {
    const Track& track = *rows[row];
    for (const int k : neighbours.nearest(track.motion.box(), track.class_index, kCandidates)) {
      if (const double value = worth(track, k); value > 0) pairings[row].push_back({k, value});
    }
  }
  const std::vector<int> matches = best_matching(pairings, static_cast<int>(sightings_.size()), kRivals);
  std::vector<Track*> crowded_out;
  for (std::size_t row = 0; row < rows.size(); ++row) {
    if (matches[row] >= 0) {
      give(*rows[row], matches[row]);
    } else if (pairings[row].size() == kCandidates) {
      crowded_out.push_back(rows[row]);
    }
  }
  if (crowded_out.empty()) return;

  // In a heap, others may have taken all the candidates of a track while further ones would do.
  neighbours = neighbours_among(sightings_, is_free);
  for (Track* track : crowded_out) {
    const std::span<const int> nearest = neighbours.nearest(track->motion.box(), track->class_index, 1);
    if (nearest.empty() || !(worth(*track, nearest[0]) > 0)) continue;
    give(*track, nearest[0]);
    neighbours.remove_nearest();
  }
}

void Tracks::correct_tracks() {
  for (Track& track : tracks_) {
    if (track.sighting < 0) continue;
    track.motion.correct(sightings_[track.sighting]);
    track.confirmed = true;
  }
}

/// A track that was seen once has no speed yet. It may take a sighting of its own size that lies some way off, and is
/// confirmed only if the next one is where that speed leads.
void Tracks::catch_fast_tracks() {
  match([&](const Track& track) { return track.first_seen == track.last_seen; }, [&](int k) { return is_sure(k); },
        [&](const Track& track, int k) {
          Box moved = sightings_[k].box;
          const Vector offset = track.motion.offset_to(moved);
          for (int edge = 0; edge < 4; ++edge) moved[edge] -= static_cast<float>(offset[edge % 2]);
          if (iou_of(track.motion.box(), moved) < kFastSimilarity || likeness(track, k) < 0) return 0.0;
          return kFastReach - std::hypot(offset[0], offset[1]) / track.motion.scale();
        });
  for (Track& track : tracks_) {
    if (track.sighting >= 0 && !track.confirmed) track.motion.launch(sightings_[track.sighting], step_);
  }
}

void Tracks::start_tracks() {
  // Under a camera that pans, or in a flow, a newcomer is likely to move as the others do.
  Vector flow{};
  double weight = kStillPrior;
  for (const Track& track : tracks_) {
    if (track.sighting < 0 || !track.confirmed) continue;
    for (int axis = 0; axis < 2; ++axis) flow[axis] += track.motion.velocity()[axis];
    ++weight;
  }
  for (int k = 0; k < std::ssize(sightings_); ++k) {
    if (taken_[k] || !is_sure(k)) continue;
    const BoxMotion motion(sightings_[k], {flow[0] / weight, flow[1] / weight});
    tracks_.push_back({0, sightings_[k].class_index, motion, now_, now_, k});
  }
}

/// A young track that looks like one which was lost before it began takes over that one's id. The first sightings of
/// somebody who steps out from cover often show too little of them.
void Tracks::recognise_tracks() {
  std::vector<Track*> young;
  std::vector<Neighbours::Item> lost;
  for (int k = 0; k < std::ssize(tracks_); ++k) {
    Track& track = tracks_[k];
    if (track.sighting < 0) {
      if (track.confirmed) lost.push_back({track.motion.box(), track.class_index, k});
    } else if (now_ - track.first_seen <= kSecondsYoung && is_sure(track.sighting)) {
      young.push_back(&track);
    }
  }
  Neighbours neighbours(lost);
  std::vector<std::vector<Pairing>> pairings(young.size());
  for (std::size_t row = 0; row < young.size(); ++row) {
    const Track& track = *young[row];
    for (const int k : neighbours.nearest(track.motion.box(), track.class_index, kLookalikeCandidates)) {
      if (tracks_[k].last_seen >= track.first_seen) continue;
      if (const double value = likeness(tracks_[k], track.sighting); value > 0) pairings[row].push_back({k, value});
    }
  }
  const std::vector<int> matches = best_matching(pairings, static_cast<int>(tracks_.size()), kRivals);
  for (std::size_t row = 0; row < young.size(); ++row) {
    if (matches[row] < 0) continue;
    Track& old = tracks_[matches[row]];
    young[row]->id = std::exchange(old.id, -1);
    young[row]->first_seen = old.first_seen;
    young[row]->appearance = std::move(old.appearance);
    young[row]->confirmed = true;
  }
  std::erase_if(tracks_, [](const Track& track) { return track.id < 0; });
}

void Tracks::learn_appearances() {
  const Track* other = nullptr;
  for (Track& track : tracks_) {
    if (track.sighting < 0 || !is_sure(track.sighting)) continue;
    const std::span<const float> embedding = embeddings_->row(track.sighting);
    if (!track.appearance.empty()) likeness_.learn_own(track.appearance.similarity(embedding));
    if (other != nullptr && other->class_index == track.class_index) {
      likeness_.learn_stranger(other->appearance.similarity(embedding));
    }
    track.appearance.add(embedding, step_);
    if (!track.appearance.empty()) other = &track;
  }
}

}  // namespace saccade::tracking

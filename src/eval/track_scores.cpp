// HOTA (Luiten and others, 2020), CLEAR's MOTA (Bernardin and Stiefelhagen, 2008) and IDF1 (Ristani and others, 2016),
// with the thresholds and tie rules of TrackEval.
#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <unordered_map>
#include <utility>

#include "core/error.hpp"
#include "eval/mot.hpp"
#include "tracking/matching.hpp"

namespace saccade::eval {
namespace {

using tracking::Pairing;

constexpr double kRounding = std::numeric_limits<double>::epsilon();
constexpr double kLeastOverlap = 0.5;
constexpr int kHotaThresholds = 19;  // Overlaps of 0.05, 0.10, ... 0.95.
/// Twenty times those of MOT20's most crowded sequence.
constexpr std::size_t kMaxOverlaps = 100'000'000;

constexpr int kPedestrian = 1;
/// A person on a vehicle, a static person, a distractor and a reflection: finding one is neither right nor wrong.
constexpr std::array kDistractors{2, 7, 8, 12};

/// For each true box, the found ones that it overlaps, each worth its IoU.
using Overlaps = std::vector<std::vector<Pairing>>;

/// The boxes that count in one frame. Tracks are numbered from 0 on either side.
struct FrameOverlaps {
  std::vector<int> true_tracks;
  std::vector<int> found_tracks;
  Overlaps overlaps;
};

struct Sequence {
  std::vector<FrameOverlaps> frames;
  std::vector<double> true_lengths;  ///< The boxes of each track.
  std::vector<double> found_lengths;
  std::int64_t true_boxes = 0;
  std::int64_t found_boxes = 0;
};

/// For each true track, a value for some found ones.
template <typename Value>
using ByPair = std::vector<std::map<int, Value>>;

double overlap_of(const MotRow& first, const MotRow& second) {
  double shared = 1;
  double areas[2] = {1, 1};
  for (int axis = 0; axis < 2; ++axis) {
    const double ends[2] = {first.box[axis] + first.box[axis + 2], second.box[axis] + second.box[axis + 2]};
    shared *= std::max(std::min(ends[0], ends[1]) - std::max(first.box[axis], second.box[axis]), 0.0);
    areas[0] *= ends[0] - first.box[axis];
    areas[1] *= ends[1] - second.box[axis];
  }
  return shared > kRounding ? shared / (areas[0] + areas[1] - shared) : 0;
}

/// Compares only boxes whose left edges are within the widest one's width.
Overlaps overlaps_between(std::span<const MotRow> truth, std::span<const MotRow> found, std::size_t& total) {
  std::vector<std::pair<double, int>> lefts;
  double widest = 0;
  for (int k = 0; k < std::ssize(found); ++k) {
    lefts.emplace_back(found[k].box[0], k);
    widest = std::max(widest, found[k].box[2]);
  }
  std::ranges::sort(lefts);
  Overlaps overlaps(truth.size());
  for (std::size_t row = 0; row < truth.size(); ++row) {
    const auto [left, top, width, height] = truth[row].box;
    auto next = std::ranges::lower_bound(lefts, std::pair(left - widest, 0));
    for (; next != lefts.end() && next->first < left + width; ++next) {
      const double overlap = overlap_of(truth[row], found[next->second]);
      if (overlap > 0) overlaps[row].push_back({next->second, overlap});
    }
    total += overlaps[row].size();
    if (total > kMaxOverlaps) fail("more than {} pairs of true and found boxes overlap", kMaxOverlaps);
  }
  return overlaps;
}

/// The best matching where `worth(row, pairing)` is positive, as the matched pairings of each row.
template <typename Worth>
std::vector<std::pair<int, Pairing>> match(const Overlaps& overlaps, std::size_t columns, Worth worth) {
  Overlaps rows(overlaps.size());
  for (int row = 0; row < std::ssize(overlaps); ++row) {
    for (const Pairing& pairing : overlaps[row]) {
      if (const double value = worth(row, pairing); value > 0) rows[row].push_back({pairing.column, value});
    }
  }
  const std::vector<int> matched = tracking::best_matching(rows, static_cast<int>(columns));
  std::vector<std::pair<int, Pairing>> matches;
  for (int row = 0; row < std::ssize(overlaps); ++row) {
    if (matched[row] >= 0) matches.emplace_back(row, *std::ranges::find(overlaps[row], matched[row], &Pairing::column));
  }
  return matches;
}

double if_enough(const Pairing& pairing) { return pairing.worth >= kLeastOverlap - kRounding ? pairing.worth : 0; }

std::span<const MotRow> take_frame(std::span<const MotRow>& rows, std::int64_t frame) {
  const std::size_t count = std::ranges::upper_bound(rows, frame, {}, &MotRow::frame) - rows.begin();
  return std::exchange(rows, rows.subspan(count)).first(count);
}

class SequenceBuilder {
 public:
  void add(std::span<const MotRow> truth, std::span<const MotRow> found) {
    Overlaps overlaps = overlaps_between(truth, found, overlaps_);
    std::vector<int> columns(found.size());
    for (const auto& [row, pairing] : match(overlaps, found.size(), [](int, Pairing p) { return if_enough(p); })) {
      if (std::ranges::count(kDistractors, truth[row].category) > 0) columns[pairing.column] = -1;
    }
    FrameOverlaps& frame = sequence.frames.emplace_back();
    for (std::size_t k = 0; k < found.size(); ++k) {
      if (columns[k] < 0) continue;
      columns[k] = static_cast<int>(frame.found_tracks.size());
      frame.found_tracks.push_back(count(found[k].id, found_numbers_, sequence.found_lengths));
    }
    for (std::size_t k = 0; k < truth.size(); ++k) {
      if (truth[k].score == 0 || (truth[k].category >= 0 && truth[k].category != kPedestrian)) continue;
      frame.true_tracks.push_back(count(truth[k].id, true_numbers_, sequence.true_lengths));
      for (Pairing& pairing : overlaps[k]) pairing.column = columns[pairing.column];
      std::erase_if(overlaps[k], [](const Pairing& pairing) { return pairing.column < 0; });
      frame.overlaps.push_back(std::move(overlaps[k]));
    }
    sequence.true_boxes += std::ssize(frame.true_tracks);
    sequence.found_boxes += std::ssize(frame.found_tracks);
  }

  Sequence sequence;

 private:
  static int count(std::int64_t id, std::unordered_map<std::int64_t, int>& numbers, std::vector<double>& lengths) {
    const int number = numbers.try_emplace(id, static_cast<int>(numbers.size())).first->second;
    lengths.resize(numbers.size());
    ++lengths[number];
    return number;
  }

  std::unordered_map<std::int64_t, int> true_numbers_;
  std::unordered_map<std::int64_t, int> found_numbers_;
  std::size_t overlaps_ = 0;
};

/// The frames that two tracks share, as a share of those in which either is.
double jaccard(const Sequence& sequence, int true_track, int found_track, double shared) {
  return shared / (sequence.true_lengths[true_track] + sequence.found_lengths[found_track] - shared);
}

/// How many frames each pair of tracks shares, where a box that overlaps several is divided among them.
ByPair<double> soft_shared_frames(const Sequence& sequence) {
  ByPair<double> shared(sequence.true_lengths.size());
  for (const FrameOverlaps& frame : sequence.frames) {
    std::vector<double> column_sums(frame.found_tracks.size());
    for (const auto& row : frame.overlaps) {
      for (const auto& [column, overlap] : row) column_sums[column] += overlap;
    }
    for (std::size_t row = 0; row < frame.overlaps.size(); ++row) {
      double row_sum = 0;
      for (const auto& [column, overlap] : frame.overlaps[row]) row_sum += overlap;
      for (const auto& [column, overlap] : frame.overlaps[row]) {
        shared[frame.true_tracks[row]][frame.found_tracks[column]] +=
            overlap / (column_sums[column] + row_sum - overlap);
      }
    }
  }
  return shared;
}

void add_hota(const Sequence& sequence, TrackScores& scores) {
  const ByPair<double> shared = soft_shared_frames(sequence);
  ByPair<std::array<double, kHotaThresholds>> hits(shared.size());
  for (const FrameOverlaps& frame : sequence.frames) {
    const auto worth = [&](int row, const Pairing& pairing) {
      const int true_track = frame.true_tracks[row];
      const int found_track = frame.found_tracks[pairing.column];
      return jaccard(sequence, true_track, found_track, shared[true_track].at(found_track)) * pairing.worth;
    };
    for (const auto& [row, pairing] : match(frame.overlaps, frame.found_tracks.size(), worth)) {
      auto& counts = hits[frame.true_tracks[row]][frame.found_tracks[pairing.column]];
      for (int k = 0; k < kHotaThresholds; ++k) counts[k] += pairing.worth >= 0.05 + k * 0.05 - kRounding ? 1 : 0;
    }
  }
  for (int k = 0; k < kHotaThresholds; ++k) {
    double matched = 0;
    double association = 0;
    for (int true_track = 0; true_track < std::ssize(hits); ++true_track) {
      for (const auto& [found_track, counts] : hits[true_track]) {
        matched += counts[k];
        association += counts[k] * jaccard(sequence, true_track, found_track, counts[k]);
      }
    }
    association /= std::max(matched, 1.0);
    const double detection = matched / (static_cast<double>(sequence.true_boxes + sequence.found_boxes) - matched);
    scores.hota += std::sqrt(detection * association) / kHotaThresholds;
    scores.detection_accuracy += detection / kHotaThresholds;
    scores.association_accuracy += association / kHotaThresholds;
  }
}

void add_mota(const Sequence& sequence, TrackScores& scores) {
  constexpr double kContinuing = 1000;  // A match of the frame before outweighs any overlap.
  struct LastMatch {
    int found_track = -1;
    std::int64_t step = 0;
  };
  std::vector<LastMatch> last(sequence.true_lengths.size());
  std::int64_t step = 0;
  std::int64_t matched = 0;
  for (const FrameOverlaps& frame : sequence.frames) {
    if (frame.true_tracks.empty() || frame.found_tracks.empty()) continue;
    const auto worth = [&](int row, const Pairing& pairing) {
      const LastMatch& before = last[frame.true_tracks[row]];
      const bool continues = before.step == step && before.found_track == frame.found_tracks[pairing.column];
      return if_enough(pairing) > 0 ? pairing.worth + (continues ? kContinuing : 0) : 0;
    };
    for (const auto& [row, pairing] : match(frame.overlaps, frame.found_tracks.size(), worth)) {
      LastMatch& before = last[frame.true_tracks[row]];
      if (before.found_track >= 0 && before.found_track != frame.found_tracks[pairing.column]) ++scores.switches;
      before = {frame.found_tracks[pairing.column], step + 1};
      ++matched;
    }
    ++step;
  }
  scores.false_positives = sequence.found_boxes - matched;
  scores.misses = sequence.true_boxes - matched;
  scores.mota = static_cast<double>(matched - scores.false_positives - scores.switches) / sequence.true_boxes;
}

void add_idf1(const Sequence& sequence, TrackScores& scores) {
  ByPair<double> shared(sequence.true_lengths.size());
  for (const FrameOverlaps& frame : sequence.frames) {
    for (std::size_t row = 0; row < frame.overlaps.size(); ++row) {
      for (const auto& [column, overlap] : frame.overlaps[row]) {
        if (overlap >= kLeastOverlap) ++shared[frame.true_tracks[row]][frame.found_tracks[column]];
      }
    }
  }
  Overlaps rows(shared.size());
  for (std::size_t row = 0; row < shared.size(); ++row) {
    for (const auto& [found_track, frames] : shared[row]) rows[row].push_back({found_track, frames});
  }
  double matched = 0;
  for (const auto& [row, pairing] :
       match(rows, sequence.found_lengths.size(), [](int, Pairing p) { return p.worth; })) {
    matched += pairing.worth;
  }
  scores.idf1 = 2 * matched / static_cast<double>(sequence.true_boxes + sequence.found_boxes);
}

}  // namespace

TrackScores score_tracks(std::span<const MotRow> truth, std::span<const MotRow> found) {
  SequenceBuilder builder;
  while (!truth.empty() || !found.empty()) {
    constexpr std::int64_t kNever = std::numeric_limits<std::int64_t>::max();
    const std::int64_t frame =
        std::min(truth.empty() ? kNever : truth[0].frame, found.empty() ? kNever : found[0].frame);
    builder.add(take_frame(truth, frame), take_frame(found, frame));
  }
  if (builder.sequence.true_boxes == 0) {
    fail("no true box counts: the seventh field of one that does is not 0, and its eighth of nine is 1 (pedestrian)");
  }
  TrackScores scores;
  add_hota(builder.sequence, scores);
  add_mota(builder.sequence, scores);
  add_idf1(builder.sequence, scores);
  return scores;
}

}  // namespace saccade::eval

// The outputs of MediaPipe's detectors of palms and faces (Bazarevsky et al., "BlazeFace", 2019). A row is a score, a
// class of 0, a box, and x, y and the score for each keypoint.
#pragma once

#include "ops/keypoints/crop_head.hpp"

namespace saccade::ops {

constexpr int kMostBlazeParts = 8;

struct BlazeThresholds {
  float score;
  float iou;
  int limit;
};

struct BlazeHead {
  static constexpr int kFineStride = 8;
  static constexpr int kFineAnchors = 2;
  static constexpr int kCoarseStride = 16;
  static constexpr int kCoarseAnchors = 6;
  static constexpr int kFirstKeypoint = 6;

  Field first;   ///< For each anchor: centre, size and keypoints, from the anchor and in pixels.
  Field second;  ///< Its logit.
  int parts = 0;
  int input_width = 0;
  int input_height = 0;

  [[nodiscard]] int cells(int stride) const { return input_width / stride * (input_height / stride); }
  [[nodiscard]] int fine_anchors() const { return kFineAnchors * cells(kFineStride); }
  [[nodiscard]] int anchors() const { return fine_anchors() + kCoarseAnchors * cells(kCoarseStride); }
  [[nodiscard]] int row_width() const { return kFirstKeypoint + 3 * parts; }

  /// The point whose x is in that column.
  [[nodiscard]] Spot point(int anchor, int column) const {
    const bool is_fine = anchor < fine_anchors();
    const int stride = is_fine ? kFineStride : kCoarseStride;
    const int cell = is_fine ? anchor / kFineAnchors : (anchor - fine_anchors()) / kCoarseAnchors;
    const int row = cell / (input_width / stride);
    return {(widen(cell % (input_width / stride)) + 0.5F) * widen(stride) + read(first, anchor, column),
            (widen(row) + 0.5F) * widen(stride) + read(first, anchor, column + 1)};
  }

  /// Its corners.
  void box(int anchor, Spot& low, Spot& high) const {
    const Spot centre = point(anchor, 0);
    const Spot half{read(first, anchor, 2) / 2, read(first, anchor, 3) / 2};
    low = {centre.x - half.x, centre.y - half.y};
    high = {centre.x + half.x, centre.y + half.y};
  }
};

/// A crop is made about where one thing is expected, and may show others too. So there the nearest to the middle comes
/// first, and the outer band does not count.
SACCADE_PORTABLE float nearness(const BlazeHead& head, int anchor) {
  // Of the side: about the part of a search that is not margin.
  constexpr float kFarthest = 0.3F;
  const Spot centre = head.point(anchor, 0);
  const float x = centre.x / widen(head.input_width) - 0.5F;
  const float y = centre.y / widen(head.input_height) - 0.5F;
  return kFarthest - sqrtf(x * x + y * y);
}

/// The mean, weighed by score, of the anchors that overlap the best one. They are then used up.
SACCADE_PORTABLE void blend_overlapping(const BlazeHead& head, int best, float least_iou, float* scores, float* row) {
  const auto area = [](Spot low, Spot high) { return larger(high.x - low.x, 0.0F) * larger(high.y - low.y, 0.0F); };
  Spot best_low{};
  Spot best_high{};
  head.box(best, best_low, best_high);
  Spot sums[2 + kMostBlazeParts] = {};
  float weights = 0;
  float top = 0;
  for (int anchor = team_member(); anchor < head.anchors(); anchor += kTeamSize) {
    const float score = scores[anchor];
    if (!(score > 0)) continue;
    Spot low{};
    Spot high{};
    head.box(anchor, low, high);
    const float shared = area({larger(low.x, best_low.x), larger(low.y, best_low.y)},
                              {smaller(high.x, best_high.x), smaller(high.y, best_high.y)});
    if (anchor != best && !(shared > least_iou * (area(low, high) + area(best_low, best_high) - shared))) continue;
    for (int k = 0; k < 2 + kMostBlazeParts; ++k) {
      const Spot point = k == 0 ? low : k == 1 ? high : k < 2 + head.parts ? head.point(anchor, 2 * k) : Spot{};
      sums[k] = {sums[k].x + score * point.x, sums[k].y + score * point.y};
    }
    weights += score;
    top = larger(top, score);
    scores[anchor] = 0;
  }
  weights = team_sum(weights);
  top = over_team(top, [](float a, float b) { return larger(a, b); });
  for (int k = 0; k < 2 + kMostBlazeParts; ++k) {
    const Spot mean{team_sum(sums[k].x) / weights, team_sum(sums[k].y) / weights};
    if (team_member() != 0 || k >= 2 + head.parts) continue;
    float* place = row + (k < 2 ? 2 + 2 * k : BlazeHead::kFirstKeypoint + 3 * (k - 2));
    place[0] = mean.x;
    place[1] = mean.y;
    if (k >= 2) place[2] = top;
  }
  if (team_member() != 0) return;
  row[0] = top;
  row[1] = 0;
}

/// The first step, for any number of threads. `scores` has room for each anchor's, and gets 0 for one that is too low.
SACCADE_PORTABLE void score_anchors(const BlazeHead& head, float threshold, int thread, int threads, float* scores) {
  for (int anchor = thread; anchor < head.anchors(); anchor += threads) {
    const float score = logistic(read(head.second, anchor, 0));
    scores[anchor] = score > threshold ? score : 0;
  }
}

/// The second step, for one team. Gives the number of rows.
SACCADE_PORTABLE int blend_anchors(const BlazeHead& head, const BlazeThresholds& thresholds, bool is_crop,
                                   float* scores, float* rows) {
  int count = 0;
  for (; thresholds.limit == 0 || count < thresholds.limit; ++count) {
    team_barrier();
    const Rank best = team_maximum(head.anchors(), [&](int anchor) {
      return is_crop && scores[anchor] > 0 ? nearness(head, anchor) : scores[anchor];
    });
    if (!(score_in(best) > 0)) break;
    blend_overlapping(head, index_in(best), thresholds.iou, scores, rows + static_cast<i64>(count) * head.row_width());
  }
  return count;
}

}  // namespace saccade::ops

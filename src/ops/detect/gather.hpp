// From the candidates that were kept to rows of results.
#pragma once

#include "ops/detect/head.hpp"
#include "ops/nms/problem.hpp"
#include "ops/regions/rows.hpp"

namespace saccade::ops {

/// The keypoints of one head's rows: x, y and maybe a confidence for each part.
struct KeypointRows {
  Field values;
  int rows = 0;  ///< Set with the field's data, from the head.
  /// 0 where a place is t * unit. Else rows are the cells of a grid, a place is (cell + t * unit) * stride, and a
  /// confidence is a logit.
  int stride = 0;
  int grid_width = 0;
};

constexpr int kMostKeypointHeads = 6;

struct Keypoints {
  KeypointRows heads[kMostKeypointHeads];
  int parts = 0;
  bool has_confidence = true;
  float threshold = 0;  ///< A part that is not above it counts as missing.
  float unit_x = 1;
  float unit_y = 1;
};

struct GatherArguments {
  Candidates candidates;  ///< Without boxes and classes, a candidate is itself a class.
  Keypoints keypoints;
  RowLayout layout;
  const Rank* ranks;  ///< For each item, as many as it has candidates.
  const int* kept;    ///< For each item.
  RowBuffer results;
};

constexpr int kGatherThreads = 256;

/// Writes x, y and confidence, all zero for a part that is missing.
SACCADE_PORTABLE void write_part(const Keypoints& keypoints, int item, int row, int part, float* values) {
  const KeypointRows* head = keypoints.heads;
  for (; row >= head->rows; ++head) row -= head->rows;
  const Field field = head->values.of_item(item);
  const int column = part * (keypoints.has_confidence ? 3 : 2);
  float x = product(read(field, row, column), keypoints.unit_x);
  float y = product(read(field, row, column + 1), keypoints.unit_y);
  float confidence = keypoints.has_confidence ? read(field, row, column + 2) : 1;
  if (head->stride != 0) {
    x = (widen(row % head->grid_width) + x) * widen(head->stride);
    y = (widen(row / head->grid_width) + y) * widen(head->stride);
    if (keypoints.has_confidence) confidence = logistic(confidence);
  }
  const bool found = confidence > keypoints.threshold && x * 0 + y * 0 + confidence * 0 == 0;  // And finite.
  values[0] = found ? x : 0;
  values[1] = found ? y : 0;
  values[2] = found ? confidence : 0;
}

/// A row has a piece for each keypoint, and one more for all else.
SACCADE_PORTABLE void write_piece(const GatherArguments& job, int item, int result, int piece) {
  const RowLayout& layout = job.layout;
  const Candidates candidates = job.candidates.of_item(item);
  const Rank rank = job.ranks[static_cast<i64>(item) * candidates.per_item + result];
  const int index = index_in(rank);
  float* const row = job.results.row(item, result);
  if (piece < job.keypoints.parts)
    return write_part(job.keypoints, item, index, piece, row + layout.keypoints + 3 * piece);
  row[layout.score] = score_in(rank);
  if (layout.class_index != RowLayout::kAbsent) {
    row[layout.class_index] = widen(candidates.classes != nullptr ? candidates.classes[index] : index);
  }
  if (layout.box != RowLayout::kAbsent) {
    const NmsBox box = load_numbers<float>(candidates.boxes, index);
    row[layout.box] = box.x1;
    row[layout.box + 1] = box.y1;
    row[layout.box + 2] = box.x2;
    row[layout.box + 3] = box.y2;
  }
  if (layout.turned_box != RowLayout::kAbsent) {
    const TurnedRectangle turned = candidates.turned[index];
    row[layout.turned_box] = turned.x;
    row[layout.turned_box + 1] = turned.y;
    row[layout.turned_box + 2] = 2 * turned.half_width;
    row[layout.turned_box + 3] = 2 * turned.half_height;
    row[layout.turned_box + 4] = atan2f(turned.sine, turned.cosine);
  }
}

}  // namespace saccade::ops

// A detector's outputs, described as data, so that one routine reads those of every family.
#pragma once

#include "ops/detect/field.hpp"
#include "ops/nms/turned.hpp"

namespace saccade::ops {

enum class BoxCoding : u8 {
  Corners,         ///< x1, y1, x2, y2
  Centre,          ///< centre and size
  GridExp,         ///< centre = (cell + t) * stride, size = exp(t) * stride
  GridTanh,        ///< centre = (cell + tanh(t)) * stride, size = sigmoid(t) * the input's size
  Anchored,        ///< centre = (cell + 2 t - 1/2) * stride, size = (2 t)^2 * the anchor's size
  AnchoredLogits,  ///< The same for sigmoid(t).
  Distances,  ///< From the cell's middle to the left, top, right and bottom: each the logits of 0, 1, 2... strides.
};

constexpr int kMostDistanceBins = 16;

/// How far rounding or quantisation may take a probability out of its range, or a class index from a whole number.
constexpr float kProbabilitySlack = 0.02F;
/// No place that is a fraction of the input is larger, even of a box that reaches out of it.
constexpr float kLargestFraction = 2;

enum class ClassCoding : u8 {
  Probability,
  Sigmoid,
  SoftmaxWithBackground,  ///< One more column follows the classes, and stands for no object.
  Index,                  ///< One column, if any, holds the class, and the objectness is the whole score.
};

/// score = objectness ^ objectness_power * probability of the best class ^ class_power
struct Head {
  Field boxes;
  Field objectness;
  Field classes;
  Field angle;  ///< Of a turned box, in radians. Its coding is Centre.
  BoxCoding box_coding = BoxCoding::Centre;
  ClassCoding class_coding = ClassCoding::Probability;
  int rows = 0;
  int class_count = 0;
  float objectness_power = 1;
  float class_power = 1;
  int input_width = 0;
  int input_height = 0;
  int stride = 0;  ///< Of the first grid. Rows past its end belong to grids of twice the stride, and so on.
  float anchor_width = 0;
  float anchor_height = 0;
  int distance_bins = 0;
  bool objectness_is_logit = false;
  bool in_fractions = false;       ///< Corners or Centre count the input's width and height as 1, and not in pixels.
  bool ranks_every_class = false;  ///< With Sigmoid: each class of a row is a candidate, and not only its best.

  [[nodiscard]] int candidates_per_row() const { return ranks_every_class ? class_count : 1; }
  [[nodiscard]] int candidate_count() const { return rows * candidates_per_row(); }

  [[nodiscard]] Head of_item(int item) const {
    Head own = *this;
    own.boxes = boxes.of_item(item);
    own.objectness = objectness.of_item(item);
    own.classes = classes.of_item(item);
    own.angle = angle.of_item(item);
    return own;
  }
};

/// The classes to keep.
struct ClassFilter {
  const u8* wanted = nullptr;  ///< 1 or 0 for each of `count` classes. Null keeps all.
  int count = 0;

  [[nodiscard]] bool keeps(int index) const {
    return wanted == nullptr || (index >= 0 && index < count && wanted[index] != 0);
  }
};

/// One entry for each candidate of each head. One that is dropped has a NaN score, and nothing else is set.
struct Candidates {
  float* boxes;  ///< x1, y1, x2, y2 in pixels of the input; around the turned box, if there is one.
  float* scores;
  int* classes;  ///< -1 for an index that is not whole.
  TurnedRectangle* turned;
  int per_item;  ///< The items of a batch follow each other.

  [[nodiscard]] Candidates from(i64 first) const {
    return {boxes != nullptr ? boxes + 4 * first : nullptr, scores + first,
            classes != nullptr ? classes + first : nullptr, turned != nullptr ? turned + first : nullptr, per_item};
  }
  [[nodiscard]] Candidates of_item(int item) const { return from(static_cast<i64>(item) * per_item); }
};

struct DecodeArguments {
  Head head;
  float threshold;
  ClassFilter filter;
  Candidates candidates;
  const i64* listed_rows;  ///< If not null: how many rows a model with NMS inside has filled.

  [[nodiscard]] DecodeArguments of_item(int item) const {
    return {head.of_item(item), threshold, filter, candidates.of_item(item), listed_rows};
  }
};

constexpr int kDecodeThreads = 256;
constexpr int kLanesPerRow = 8;  ///< They share out a row's classes.

struct BestClass {
  int index;
  float probability;
};

/// Takes the classes of a row in order. A kernel has its own way, with several threads to a row.
struct AllClasses {
  /// The class with the highest value, and that value.
  template <typename T>
  SACCADE_PORTABLE BestClass highest(const Head& head, int row) const {
    BestClass best{0, -infinity()};
    for (int column = 0; column < head.class_count; ++column) {
      const float value = read_as<T>(head.classes, row, column);
      best = {value > best.probability ? column : best.index, larger(best.probability, value)};
    }
    return best;
  }

  template <typename T>
  SACCADE_PORTABLE float exp_sum(const Head& head, int row, float top) const {
    float sum = 0;
    for (int column = 0; column <= head.class_count; ++column) sum += expf(read_as<T>(head.classes, row, column) - top);
    return sum;
  }
};

template <typename T, typename Classes>
SACCADE_PORTABLE BestClass best_class_as(const Head& head, int row, Classes classes) {
  const auto [best, top] = classes.template highest<T>(head, row);
  if (head.class_coding == ClassCoding::Probability) return {best, top};
  if (head.class_coding == ClassCoding::Sigmoid) return {best, logistic(top)};
  return {best, 1 / classes.template exp_sum<T>(head, row, top)};
}

SACCADE_PORTABLE bool is_no_class_index(float value) { return fabsf(value - rintf(value)) > kProbabilitySlack; }

template <typename Classes>
SACCADE_PORTABLE BestClass best_class(const Head& head, int row, Classes classes) {
  if (head.class_coding == ClassCoding::Index) {
    const float index = head.classes.output < 0 ? 0 : read(head.classes, row, 0);
    if (!(index > -0.5F && index < widen(head.class_count))) return {0, not_a_number()};
    return {is_no_class_index(index) ? -1 : static_cast<int>(rintf(index)), 1};
  }
  return head.classes.type == Stored::Float16 ? best_class_as<Half>(head, row, classes)
                                              : best_class_as<float>(head, row, classes);
}

struct GridCell {
  float x;
  float y;
  float stride;
};

SACCADE_PORTABLE GridCell grid_cell(const Head& head, int row) {
  for (int stride = head.stride;; stride *= 2) {
    const int columns = (head.input_width + stride - 1) / stride;
    const int cells = columns * ((head.input_height + stride - 1) / stride);
    const int y = row / columns;
    if (row < cells) return {widen(row - y * columns), widen(y), widen(stride)};
    row -= cells;
  }
}

/// The mean of the bins' numbers, weighed by the softmax of their logits.
SACCADE_PORTABLE float expected_bin(const Field& field, int row, int first_column, int bins) {
  float logits[kMostDistanceBins];
  float top = -infinity();
  for (int bin = 0; bin < kMostDistanceBins; ++bin) {
    logits[bin] = bin < bins ? read(field, row, first_column + bin) : -infinity();
    top = larger(top, logits[bin]);
  }
  float total = 0;
  float moment = 0;
  for (int bin = 0; bin < kMostDistanceBins; ++bin) {
    const float weight = expf(logits[bin] - top);
    total += weight;
    moment += product(weight, widen(bin));
  }
  return moment / total;
}

SACCADE_PORTABLE void decode_distances(const Head& head, int row, float* box) {
  const GridCell cell = grid_cell(head, row);
  for (int side = 0; side < 4; ++side) {
    const float middle = (side % 2 == 0 ? cell.x : cell.y) + 0.5F;
    const float distance = expected_bin(head.boxes, row, side * head.distance_bins, head.distance_bins);
    box[side] = (side < 2 ? middle - distance : middle + distance) * cell.stride;
  }
}

SACCADE_PORTABLE void decode_box(const Head& head, int row, float* box) {
  if (head.box_coding == BoxCoding::Distances) return decode_distances(head, row, box);
  float x = read(head.boxes, row, 0);
  float y = read(head.boxes, row, 1);
  float width = read(head.boxes, row, 2);
  float height = read(head.boxes, row, 3);
  if (head.in_fractions) {
    x = product(x, widen(head.input_width));
    y = product(y, widen(head.input_height));
    width *= widen(head.input_width);
    height *= widen(head.input_height);
  } else if (head.box_coding == BoxCoding::GridExp || head.box_coding == BoxCoding::GridTanh) {
    const GridCell cell = grid_cell(head, row);
    const bool squashed = head.box_coding == BoxCoding::GridTanh;
    x = (cell.x + (squashed ? tanhf(x) : x)) * cell.stride;
    y = (cell.y + (squashed ? tanhf(y) : y)) * cell.stride;
    width = squashed ? logistic(width) * widen(head.input_width) : expf(width) * cell.stride;
    height = squashed ? logistic(height) * widen(head.input_height) : expf(height) * cell.stride;
  } else if (head.box_coding == BoxCoding::Anchored || head.box_coding == BoxCoding::AnchoredLogits) {
    const GridCell cell = grid_cell(head, row);
    const auto doubled = [&](float t) { return 2 * (head.box_coding == BoxCoding::Anchored ? t : logistic(t)); };
    x = (cell.x + doubled(x) - 0.5F) * cell.stride;
    y = (cell.y + doubled(y) - 0.5F) * cell.stride;
    width = doubled(width) * doubled(width) * head.anchor_width;
    height = doubled(height) * doubled(height) * head.anchor_height;
  }
  const bool corners = head.box_coding == BoxCoding::Corners;
  box[0] = corners ? x : x - width / 2;
  box[1] = corners ? y : y - height / 2;
  box[2] = corners ? width : x + width / 2;
  box[3] = corners ? height : y + height / 2;
}

SACCADE_PORTABLE float raised(float value, float power) { return power == 1 ? value : powf(value, power); }

SACCADE_PORTABLE float objectness_of(const Head& head, int row) {
  if (head.objectness.output < 0) return 1;
  const float value = read(head.objectness, row, 0);
  return raised(head.objectness_is_logit ? logistic(value) : value, head.objectness_power);
}

/// Turns a box about its centre, and leaves in its place the upright box around the result.
SACCADE_PORTABLE TurnedRectangle turn_box(float angle, float* box) {
  const TurnedRectangle turned{(box[0] + box[2]) / 2,      (box[1] + box[3]) / 2, fabsf(box[2] - box[0]) / 2,
                               fabsf(box[3] - box[1]) / 2, cosf(angle),           sinf(angle)};
  const float reach_x = turned.half_width * fabsf(turned.cosine) + turned.half_height * fabsf(turned.sine);
  const float reach_y = turned.half_width * fabsf(turned.sine) + turned.half_height * fabsf(turned.cosine);
  box[0] = turned.x - reach_x;
  box[1] = turned.y - reach_y;
  box[2] = turned.x + reach_x;
  box[3] = turned.y + reach_y;
  return turned;
}

/// Gives a candidate's score, or NaN if it is dropped, and sets the rest of its entry. Where threads share a candidate,
/// that holds only for the one that `writes`.
template <typename Classes>
SACCADE_PORTABLE float decode_candidate(const DecodeArguments& job, int index, Classes classes, bool writes) {
  const Head& head = job.head;
  const int row = head.ranks_every_class ? index / head.class_count : index;
  const float objectness = objectness_of(head, row);
  if (!(objectness > job.threshold)) return not_a_number();
  const int column = index - row * head.candidates_per_row();
  const BestClass best = head.ranks_every_class ? BestClass{column, logistic(read(head.classes, row, column))}
                                                : best_class(head, row, classes);
  const float score = objectness * raised(best.probability, head.class_power);
  if (!(score > job.threshold && writes && job.filter.keeps(best.index))) return not_a_number();
  float box[4];
  decode_box(head, row, box);
  if (head.angle.output >= 0) job.candidates.turned[index] = turn_box(read(head.angle, row, 0), box);
  if (score * 0 + box[0] * 0 + box[1] * 0 + box[2] * 0 + box[3] * 0 != 0) return not_a_number();  // Not finite.
  for (int k = 0; k < 4; ++k) job.candidates.boxes[4 * static_cast<i64>(index) + k] = box[k];
  job.candidates.classes[index] = best.index;
  return score;
}

}  // namespace saccade::ops

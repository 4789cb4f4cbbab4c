#include "tasks/families/yolo_rows.hpp"

#include <algorithm>

#include "tasks/families/grids.hpp"

namespace saccade::tasks {
namespace {

ops::Head with_box_unit(const Signature& signature, ops::Head head) {
  head.in_fractions = holds_fractions(signature, head, head.boxes, 4);
  return head;
}

std::optional<ops::Head> centre_head(const Signature& signature, const Table& table, int first_class,
                                     std::int64_t extra) {
  const std::int64_t classes = table.columns - first_class - extra;
  if (table.rows < 2 || classes < 1 || classes > kMostClasses) return std::nullopt;
  ops::Head head = table.head(signature, ops::BoxCoding::Centre);
  head.classes = table.from_column(first_class);
  head.class_count = static_cast<int>(classes);
  return with_box_unit(signature, head);
}

bool is_all_ones(const Signature& signature, const ops::Head& head, const ops::Field& column) {
  return !any_sampled(signature, head, column, 1, [](float x) { return std::abs(x - 1) > ops::kProbabilitySlack; });
}

}  // namespace

std::optional<ops::Head> yolov5_head(const Signature& signature, const Table& table, std::int64_t extra) {
  std::optional<ops::Head> head = centre_head(signature, table, 5, extra);
  if (head) head->objectness = table.from_column(4);
  return head;
}

bool has_anchor_rows(const Signature& signature, const ops::Head& head) {
  constexpr int kAnchors = 3;
  return head.rows % kAnchors == 0 && pyramid_stride(signature.input, head.rows / kAnchors) != 0;
}

Table yolov8_table(const Signature& signature, const Table& output) {
  const bool by_row =
      pyramid_stride(signature.input, output.rows) != 0 && pyramid_stride(signature.input, output.columns) == 0;
  return by_row ? output : output.flipped();
}

std::optional<ops::Head> yolov8_head(const Signature& signature, const Table& table, std::int64_t extra) {
  return centre_head(signature, table, 4, extra);
}

bool has_yolov8_rows(const Signature& signature, const ops::Head& head) {
  if (pyramid_stride(signature.input, head.rows) == 0) return false;
  if (head.boxes.row_stride == 1) return true;
  return (head.in_fractions || has_pixel_boxes(signature, head)) && !is_all_ones(signature, head, head.classes);
}

std::optional<ops::Head> end_to_end_head(const Signature& signature, const Table& table, std::int64_t extra,
                                         ops::BoxCoding coding) {
  if (table.columns != 6 + extra) return std::nullopt;
  return with_box_unit(signature, table.listing_head(signature, coding, table.from_column(4), table.from_column(5)));
}

bool has_pixel_boxes(const Signature& signature, const ops::Head& head) {
  const float far = static_cast<float>(std::max(signature.input.width, signature.input.height)) / 4;
  return any_sampled(signature, head, head.boxes, 4, [far](float value) { return value > far; });
}

bool is_from_yolov6(const Signature& signature, const ops::Head& head) {
  return is_all_ones(signature, head, head.objectness) ||
         (signature.named("outputs") != nullptr && has_pixel_boxes(signature, head));
}

bool holds_angles(const Signature& signature, const ops::Head& head, const ops::Field& column) {
  // In a blank picture nearly all scores are below this, and most angles are not.
  constexpr float kIdleScore = 0.1F;
  return any_sampled(signature, head, column, 1, is_no_probability) ||
         sampled_share(signature, head, column, 1, [](float value) { return value > kIdleScore; }) > 0.5;
}

}  // namespace saccade::tasks

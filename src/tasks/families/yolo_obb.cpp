// Ultralytics' exports for turned boxes: a detector's rows with centre and size, and last the angle.
#include "tasks/families/yolo_rows.hpp"

namespace saccade::tasks {
namespace {

/// Ultralytics suppresses at 0.7 of a likeness of Gaussians. Two equal boxes reach that, side by side, at this exact
/// IoU.
constexpr float kTurnedIou = 0.6F;

std::optional<Reading> with_angle(std::optional<ops::Head> head, const Table& table) {
  if (head) head->angle = table.from_column(table.columns - 1);
  return reading_of(head);
}

std::optional<Reading> read_yolov8_obb(const Signature& signature) {
  const std::optional<Table> output = Table::only(signature);
  if (!output) return std::nullopt;
  const Table table = yolov8_table(signature, *output);
  return with_angle(yolov8_head(signature, table, 1), table);
}

bool is_yolov8_obb(const Signature& signature, const Reading& reading) {
  const ops::Head& head = reading.heads[0];
  const std::optional<models::Labels>& labels = signature.card.labels;
  if (!has_yolov8_rows(signature, head)) return false;
  // Transposed, it has as many columns as a YOLOX with the same labels.
  const bool labels_tell = labels && head.boxes.row_stride == 1;
  return labels_tell ? labels->for_classes(head.class_count).has_value() : holds_angles(signature, head, head.angle);
}

std::optional<Reading> read_end_to_end_obb(const Signature& signature) {
  const std::optional<Table> table = Table::only(signature);
  return table ? with_angle(end_to_end_head(signature, *table, 1, ops::BoxCoding::Centre), *table) : std::nullopt;
}

/// Other exports list seven columns too, and end in a score.
bool is_end_to_end_obb(const Signature& signature, const Reading& reading) {
  const ops::Head& head = reading.heads[0];
  return any_sampled(signature, head, head.angle, 1, is_no_probability);
}

}  // namespace

extern constexpr Family kYolov8Obb{.name = "yolov8-obb",
                                   .task = Task::Detect,
                                   .read = read_yolov8_obb,
                                   .is_typical = is_yolov8_obb,
                                   .size = {1024, 1024},
                                   .fit = ops::Fit::Letterbox,
                                   .normalisation = kUnitRange,
                                   .iou = kTurnedIou};

extern constexpr Family kEndToEndObb{.name = "end-to-end-obb",
                                     .task = Task::Detect,
                                     .read = read_end_to_end_obb,
                                     .is_typical = is_end_to_end_obb,
                                     .size = {1024, 1024},
                                     .fit = ops::Fit::Letterbox,
                                     .normalisation = kUnitRange};

}  // namespace saccade::tasks

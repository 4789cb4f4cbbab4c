// Ultralytics' pose exports: a detector's rows that end in keypoints, whole or cut at the head convolutions.
#include "core/numeric.hpp"
#include "tasks/families/grids.hpp"
#include "tasks/families/keypoints.hpp"
#include "tasks/families/yolo_rows.hpp"

namespace saccade::tasks {
namespace {

int pose_class_count(const Card& card) { return card.labels ? static_cast<int>(card.labels->named().size()) : 1; }

/// False where so many columns are not the keypoints.
bool settle_yolo_keypoints(const Card& card, std::int64_t columns, Reading& reading) {
  constexpr int kCocoParts = 17;
  // Any detector with the right number of classes would pass for some number of parts, so that is never guessed.
  models::KeypointShape shape{card.family ? static_cast<int>(columns / 3) : kCocoParts, 3};
  if (card.skeleton) shape.parts = static_cast<int>(card.skeleton->skeleton.parts.size());
  shape = card.keypoint_shape.value_or(shape);
  return columns == std::int64_t{shape.parts} * shape.values && settle_keypoints(card, shape, reading);
}

/// For a table whose columns from `first` on are keypoints.
std::optional<Reading> with_keypoints(const Signature& signature, const Table& table, std::int64_t first,
                                      const std::optional<ops::Head>& head) {
  std::optional<Reading> reading = reading_of(head);
  if (!reading || !settle_yolo_keypoints(signature.card, table.columns - first, *reading)) return std::nullopt;
  ops::Keypoints& keypoints = *reading->keypoints;
  keypoints.heads[0].values = table.from_column(first);
  if (!holds_fractions(signature, *head, keypoints.heads[0].values, 2)) return reading;
  // Some converters scale the boxes to 0..1 and leave the keypoints in pixels, but none does the reverse.
  if (!head->in_fractions) reading->flaw = "its keypoints would all lie within a pixel";
  keypoints.unit_x = static_cast<float>(signature.input.width);
  keypoints.unit_y = static_cast<float>(signature.input.height);
  return reading;
}

std::optional<Reading> read_yolov8_pose(const Signature& signature) {
  const std::optional<Table> output = Table::only(signature);
  if (!output) return std::nullopt;
  const Table table = yolov8_table(signature, *output);
  if (pyramid_stride(signature.input, table.rows) == 0) return std::nullopt;
  const int first = 4 + pose_class_count(signature.card);
  if (table.columns <= first) return std::nullopt;
  return with_keypoints(signature, table, first, yolov8_head(signature, table, table.columns - first));
}

std::optional<Reading> read_end_to_end_pose(const Signature& signature) {
  constexpr int kFirst = 6;
  const std::optional<Table> table = Table::only(signature);
  if (!table || table->columns <= kFirst) return std::nullopt;
  return with_keypoints(signature, *table, kFirst, end_to_end_head(signature, *table, table->columns - kFirst));
}

std::optional<Reading> read_cut_yolov8_pose(const Signature& signature) {
  std::vector<Level> levels = levels_of(signature);
  if (levels.empty() || levels.size() > ops::kMostKeypointHeads) return std::nullopt;
  Reading reading{.is_cut = true};
  for (Level& level : levels) {
    const Level whole = level;
    const std::optional<ops::Head> head = take_distance_head(signature, level, pose_class_count(signature.card));
    if (!head || level.grids.size() != 1) return std::nullopt;
    const Grid& points = level.grids[0];
    if (reading.heads.empty() && !settle_yolo_keypoints(signature.card, points.channels, reading)) return std::nullopt;
    reading.keypoints->unit_x = reading.keypoints->unit_y = 2;
    reading.keypoints->heads[reading.heads.size()] = {
        .values = points.from_channel(0),
        .stride = level.stride,
        .grid_width = static_cast<int>(ceil_div(signature.input.width, level.stride))};
    reading.heads.push_back(*head);
    reading.doubt = doubt_about_order(signature, whole, points.channels, "boxes, then classes, then keypoints");
  }
  settle_score_codings(signature, reading);
  return reading;
}

}  // namespace

extern constexpr Family kYolov8Pose{.name = "yolov8-pose",
                                    .task = Task::Pose,
                                    .read = read_yolov8_pose,
                                    .read_cut = read_cut_yolov8_pose,
                                    .fit = ops::Fit::Letterbox,
                                    .normalisation = kUnitRange,
                                    .iou = kUltralyticsIou,
                                    .trims_padding = true};

extern constexpr Family kEndToEndPose{.name = "end-to-end-pose",
                                      .task = Task::Pose,
                                      .read = read_end_to_end_pose,
                                      .fit = ops::Fit::Letterbox,
                                      .normalisation = kUnitRange,
                                      .trims_padding = true};

}  // namespace saccade::tasks

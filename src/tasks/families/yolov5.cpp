// YOLOv5 and YOLOv7, whole or cut at their head convolutions.
#include <fmt/format.h>

#include "tasks/families/grids.hpp"
#include "tasks/families/yolo_rows.hpp"
#include "tasks/inputs.hpp"

namespace saccade::tasks {
namespace {

constexpr int kUsualAnchorCount = 3;

std::optional<Reading> read_yolov5(const Signature& signature) {
  const std::optional<Table> table = Table::only(signature);
  return table ? reading_of(yolov5_head(signature, *table)) : std::nullopt;
}

bool is_yolov5(const Signature& signature, const Reading& reading) {
  return reading.is_cut || has_anchor_rows(signature, reading.heads[0]);
}

/// Training on other data may fit other anchors. YOLOv7 has its own, and a first convolution that does not stride.
/// YOLOv7-tiny has YOLOv5's.
bool has_usual_anchors(const Signature& signature, const Reading& reading, const std::vector<int>& strides) {
  if (strides != std::vector{8, 16, 32} || reading.class_count() != kCocoClasses) return false;
  if (const engine::ModelFile& file = signature.inputs.file(); file.compiled() != nullptr) {
    // It shows no layers. The smallest YOLOv7 has 37 million weights, and the largest YOLOv5 below that 21 million.
    constexpr std::uintmax_t kTooSmallForYolov7 = 30'000'000;
    return std::filesystem::file_size(file.path()) < kTooSmallForYolov7;
  }
  const Anatomy anatomy = signature.anatomy();
  return !anatomy.is_deep() || anatomy.stem_stride != 1;
}

std::optional<Reading> read_cut_yolov5(const Signature& signature) {
  const std::vector<Level> levels = levels_of(signature);
  if (levels.empty() || levels[0].grids.size() != 1) return std::nullopt;
  const std::optional<std::vector<float>>& given = signature.card.anchors;
  const std::span<const float> sizes = given ? std::span<const float>(*given) : kYolov5Anchors;
  const int channels = levels[0].grids[0].channels;
  const auto each = static_cast<int>(sizes.size() / 2 / levels.size());
  const bool divides = given && sizes.size() % (2 * levels.size()) == 0 && channels % each == 0;
  const int anchors = divides ? each : kUsualAnchorCount;
  const int values = channels / anchors;
  if (channels % anchors != 0 || values <= kBoxAndObjectness) return std::nullopt;

  Reading reading{.is_cut = true};
  std::vector<int> strides;
  for (const Level& level : levels) {
    if (!level.grids[0].is_plain() && level.grids[0].group != values) return std::nullopt;
    strides.push_back(level.stride);
    for (int anchor = 0; anchor < anchors; ++anchor) {
      const std::size_t pair = 2 * reading.heads.size() % sizes.size();
      ops::Head head = level.head(signature, ops::BoxCoding::Anchored);
      head.anchor_width = sizes[pair];
      head.anchor_height = sizes[pair + 1];
      reading.heads.push_back(with_joined_fields(head, level.grids[0], anchor * values, values));
    }
  }
  settle_score_codings(signature, reading);
  for (ops::Head& head : reading.heads) {
    if (head.objectness_is_logit) head.box_coding = ops::BoxCoding::AnchoredLogits;
  }
  if (given ? !divides : !has_usual_anchors(signature, reading, strides)) {
    reading.doubt = fmt::format(
        "it needs its anchors for each of the strides {}, as widths and heights in pixels, or as yolov5 or yolov7 for "
        "those that these have for COCO: give them with --anchors, or as \"anchors\" in its card",
        fmt::join(strides, ", "));
  } else if (!given) {
    reading.assumed = "YOLOv5's anchors for COCO (--anchors)";
  }
  return reading;
}

}  // namespace

extern constexpr Family kYolov5{.name = "yolov5",
                                .task = Task::Detect,
                                .read = read_yolov5,
                                .is_typical = is_yolov5,
                                .read_cut = read_cut_yolov5,
                                .fit = ops::Fit::Letterbox,
                                .normalisation = kUnitRange,
                                .iou = kYoloDemoIou};

}  // namespace saccade::tasks

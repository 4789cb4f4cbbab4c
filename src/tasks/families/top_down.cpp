// Pose models that look at one person at a time: with heat maps (PP-TinyPose, HRNet, ViTPose), or with SimCC's two rows
// of scores for each part (RTMPose, DWPose, RTMW).
#include <algorithm>

#include "tasks/decoders/keypoints.hpp"
#include "tasks/families/table.hpp"

namespace saccade::tasks {
namespace {

/// Lower than MMPose's 0.3 for drawing, under which small models lose knees and ankles that they place rightly.
constexpr float kLeastConfidence = 0.2F;

std::optional<Reading> top_down_reading(const Signature& signature, const ops::CropHead& head) {
  const std::optional<models::PafSkeleton>& given = signature.card.skeleton;
  if (head.parts < 1 || head.parts > models::kMostYoloParts ||
      (given && std::ssize(given->skeleton.parts) != head.parts)) {
    return std::nullopt;
  }
  return Reading{.has_classes = false,
                 .skeleton = given ? given->skeleton : models::usual_skeleton(head.parts),
                 .decoder = make_crop_decoder(head, kLeastConfidence)};
}

/// How many pixels of the input a cell spans, if that is the same whole number both ways. Else 0.
std::int64_t stride_of(ops::Size input, std::int64_t width, std::int64_t height) {
  const std::int64_t stride = width > 0 ? input.width / width : 0;
  return stride * width == input.width && stride * height == input.height ? stride : 0;
}

std::optional<Reading> read_heat_maps(const Signature& signature) {
  // PaddleDetection's exports also give the place of each maximum, as integers.
  const auto has_maps = [&](const Output& output) { return Table::of(signature, &output, 3).has_value(); };
  if (std::ranges::count_if(signature.outputs, has_maps) != 1) return std::nullopt;
  const Output& output = *std::ranges::find_if(signature.outputs, has_maps);
  const std::optional<Table> table = Table::of(signature, &output, 3);
  const std::optional<Shape> shape = signature.item_shape(output, 3);
  if (!table || !shape) return std::nullopt;
  for (const bool channels_last : {signature.channels_last, !signature.channels_last}) {
    const auto sides = std::span(*shape).subspan(channels_last ? 0 : 1);
    const std::int64_t parts = (*shape)[channels_last ? 2 : 0];
    const auto stride = static_cast<float>(stride_of(signature.input, sides[1], sides[0]));
    if (stride == 0) continue;
    return top_down_reading(signature, {.first = {output.index, table->type, 0, channels_last ? 1 : sides[0] * sides[1],
                                                  channels_last ? parts : 1},
                                        .parts = static_cast<int>(parts),
                                        .width = static_cast<int>(sides[1]),
                                        .height = static_cast<int>(sides[0]),
                                        .cell = {stride, stride}});
  }
  return std::nullopt;
}

/// Models of whole pictures have such maps too: OpenPose's are coarser or hold its fields as well, and a
/// segmentation's hold logits, or fill some map where nobody is.
bool are_heat_maps(const Signature& signature, const Reading& reading) {
  constexpr std::int64_t kCoarsestStride = 4;
  constexpr int kLongestCropSide = 512;
  const auto is_maps = [&](const Output& output) { return output.shape.size() >= 3; };
  const Output& maps = *std::ranges::find_if(signature.outputs, is_maps);
  const std::span<const float> values = signature.sample(maps);
  const ops::Size input = signature.input;
  const std::int64_t cells = std::ssize(values) / signature.batch / std::ssize(reading.skeleton.parts);
  const auto is_openpose = [&](const models::PafSkeleton& known) {
    const std::int64_t spare = std::ssize(reading.skeleton.parts) - std::ssize(known.skeleton.parts);
    return spare == known.affinity_channels() || spare == known.affinity_channels() + 1;
  };
  const auto filled = std::ranges::count_if(values, [](float value) { return std::abs(value) > 0.5F; });
  return std::int64_t{input.width} * input.height <= cells * kCoarsestStride * kCoarsestStride &&
         std::max(input.width, input.height) <= kLongestCropSide && filled < cells / 2 &&
         std::ranges::none_of(models::known_skeletons(), is_openpose);
}

std::optional<Reading> read_simcc(const Signature& signature) {
  if (signature.outputs.size() != 2) return std::nullopt;
  const bool y_is_first = &signature.outputs[0] == signature.named("simcc_y");
  for (const bool swapped : {y_is_first, !y_is_first}) {
    const std::optional<Table> across = Table::of(signature, &signature.outputs[swapped ? 1 : 0]);
    const std::optional<Table> down = Table::of(signature, &signature.outputs[swapped ? 0 : 1]);
    if (!across || !down || across->rows != down->rows) return std::nullopt;
    const ops::Size input = signature.input;
    if (across->columns < input.width || across->columns * input.height != down->columns * input.width) continue;
    const float cell = static_cast<float>(input.width) / static_cast<float>(across->columns);
    return top_down_reading(signature, {.first = across->from_column(0),
                                        .second = down->from_column(0),
                                        .coding = ops::CropCoding::Simcc,
                                        .parts = static_cast<int>(across->rows),
                                        .width = static_cast<int>(across->columns),
                                        .height = static_cast<int>(down->columns),
                                        .cell = {cell, cell}});
  }
  return std::nullopt;
}

}  // namespace

/// As MMPose and PaddleDetection crop. A person's score is the box's times the mean confidence, so the threshold lies
/// below a detector's.
extern constexpr Family kHeatMaps{.name = "heat-maps",
                                  .task = Task::Pose,
                                  .read = read_heat_maps,
                                  .is_typical = are_heat_maps,
                                  .size = {192, 256},
                                  .pad_value = 0,
                                  .normalisation = kImageNet,
                                  .score = 0.15F,
                                  .crop = ops::BoxCrop{.margin = 1.25F, .centres_on_pixels = true}};
extern constexpr Family kSimcc = kHeatMaps.variant("simcc", read_simcc, nullptr);

}  // namespace saccade::tasks

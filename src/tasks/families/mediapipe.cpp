// Google's models of hands and faces. For each there is a detector, and a network that places landmarks in a turned
// crop.
#include <numbers>

#include "tasks/decoders/keypoints.hpp"
#include "tasks/families/table.hpp"

namespace saccade::tasks {
namespace {

/// MediaPipe's own.
constexpr float kBlendingIou = 0.3F;
constexpr int kPalmParts = 7;
constexpr int kFaceParts = 6;

template <int Parts>
std::optional<Reading> read_blaze(const Signature& signature) {
  if (signature.outputs.size() != 2) return std::nullopt;
  std::optional<Table> boxes = Table::of(signature, &signature.outputs[0]);
  std::optional<Table> logits = Table::of(signature, &signature.outputs[1]);
  if (!boxes || !logits) return std::nullopt;
  if (boxes->columns == 1) std::swap(boxes, logits);
  const ops::BlazeHead head{boxes->from_column(0), logits->from_column(0), Parts, signature.input.width,
                            signature.input.height};
  if (boxes->columns != 4 + 2 * Parts || logits->columns != 1) return std::nullopt;
  if (boxes->rows != head.anchors() || logits->rows != head.anchors()) return std::nullopt;
  return Reading{.likely_classes = 1,
                 .skeleton = models::usual_skeleton(Parts),
                 .decoder = make_blaze_decoder(head, kBlendingIou)};
}

template <bool PresenceIsLogit>
std::optional<Reading> read_landmarks(const Signature& signature) {
  if (signature.outputs.size() < 2) return std::nullopt;
  const std::optional<Table> points = Table::of(signature, &signature.outputs[0], 1);
  const std::optional<Table> presence = Table::of(signature, &signature.outputs[1], 1);
  if (!points || !presence || points->rows < 3 || points->rows % 3 != 0 || presence->rows != 1) return std::nullopt;
  const ops::CropHead head{.first = {points->output->index, points->type},
                           .second = {presence->output->index, presence->type},
                           .coding = ops::CropCoding::Coordinates,
                           .parts = static_cast<int>(points->rows / 3),
                           .presence_is_logit = PresenceIsLogit};
  return Reading{
      .has_classes = false, .skeleton = models::usual_skeleton(head.parts), .decoder = make_crop_decoder(head)};
}

}  // namespace

extern constexpr Family kPalms{.name = "mediapipe-palms",
                               .task = Task::Detect,
                               .read = read_blaze<kPalmParts>,
                               .size = {192, 192},
                               .fit = ops::Fit::Letterbox,
                               .pad_value = 0,
                               .normalisation = kUnitRange,
                               .score = 0.5F,
                               .only_label = "palm"};

extern constexpr Family kFaces{.name = "mediapipe-faces",
                               .task = Task::Detect,
                               .read = read_blaze<kFaceParts>,
                               .size = {128, 128},
                               .fit = ops::Fit::Letterbox,
                               .pad_value = 0,
                               .normalisation = {kUnitRange.scale, {0.5, 0.5, 0.5}, {0.5, 0.5, 0.5}},
                               .score = 0.5F,
                               .only_label = "face"};

/// The line from the wrist to the middle finger's root points up.
extern constexpr Family kHands{
    .name = "mediapipe-hands",
    .task = Task::Landmarks,
    .read = read_landmarks<false>,
    .size = {224, 224},
    .pad_value = 0,
    .normalisation = kUnitRange,
    .score = 0.5F,
    .crop = ops::BoxCrop{.margin = 2.6F, .from = 0, .to = 2, .angle = -std::numbers::pi_v<float> / 2, .rise = 0.5F}};

/// The eyes are level.
extern constexpr Family kFaceMesh{.name = "mediapipe-face-mesh",
                                  .task = Task::Landmarks,
                                  .read = read_landmarks<true>,
                                  .size = {192, 192},
                                  .pad_value = 0,
                                  .normalisation = kUnitRange,
                                  .score = 0.5F,
                                  .crop = ops::BoxCrop{.margin = 1.5F, .from = 0, .to = 1}};

}  // namespace saccade::tasks

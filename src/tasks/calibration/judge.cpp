#include "tasks/calibration/judge.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/box_overlap.hpp"
#include "core/mask_overlap.hpp"
#include "ops/preprocess/frame.hpp"
#include "tasks/results.hpp"

namespace saccade::tasks {
namespace {

/// Weaker results add little to AP. Their counterparts may be weaker still.
constexpr float kLeastScore = 0.1F;
constexpr float kLeastScoreOfCounterpart = 0.03F;
constexpr int kMostResults = 50;
constexpr int kMostCounterparts = 1000;
/// A keypoint that moves by a hundredth of its person's size then costs as much as a box that does.
constexpr double kKeypointReach = 0.25;

/// At these, trained models have kept their AP and their best class: see docs/performance.md.
constexpr double kAgreementOfPlaces = 0.93;
constexpr double kAgreementOfClasses = 0.9;
constexpr double kAgreementOfTensors = 0.95;

double likeness_of_values(const std::vector<float>& exact, const std::vector<float>& rounded) {
  if (exact == rounded) return 1;
  const double mean = std::accumulate(exact.begin(), exact.end(), 0.0) / static_cast<double>(exact.size());
  double spread = 0;
  double error = 0;
  for (std::size_t i = 0; i < exact.size(); ++i) {
    // A single number has no deviation, and is its own measure.
    const double deviation = exact.size() > 1 ? exact[i] - mean : mean;
    spread += deviation * deviation;
    error += double{rounded[i] - exact[i]} * (rounded[i] - exact[i]);
  }
  return error < spread ? 1 - std::sqrt(error / spread) : 0;
}

double likeness_of_tensors(const Tensor& exact, const Tensor& rounded) {
  if (exact.shape != rounded.shape) return 0;
  if (exact.bytes == rounded.bytes) return 1;
  if (is_float(exact.dtype)) return likeness_of_values(exact.floats(), rounded.floats());
  double equal = 0;
  for (std::int64_t i = 0; i < exact.size(); ++i) equal += exact.integer_at(i) == rounded.integer_at(i) ? 1 : 0;
  return equal / static_cast<double>(exact.size());
}

double likeness_of_points(std::span<const Keypoint> a, std::span<const Keypoint> b, const Box& box) {
  const double reach = kKeypointReach * longer_side(box);
  Agreement all;
  for (std::size_t k = 0; k < a.size(); ++k) {
    const double distance = std::hypot(a[k].x - b[k].x, a[k].y - b[k].y);
    all.add(std::exp(-distance / reach), std::max(a[k].confidence, b[k].confidence));
  }
  return all.value();
}

/// Of two masks of one picture.
double iou_of_masks(const Mask& a, const Mask& b) {
  const std::int64_t common = shared_area(a, b);
  const std::int64_t either = a.area() + b.area() - common;
  return either > 0 ? static_cast<double>(common) / static_cast<double>(either) : 1;
}

double likeness_of_rows(const Results& a, std::size_t row, const Results& b, std::size_t other) {
  if (a.class_indices && a.class_indices[row] != b.class_indices[other]) return 0;
  double likeness = std::min(a.scores[row], b.scores[other]) / std::max(a.scores[row], b.scores[other]);
  if (a.keypoints) return likeness * likeness_of_points(a.keypoints.row(row), b.keypoints.row(other), a.boxes[row]);
  if (a.boxes && a.boxes[row] != b.boxes[other]) likeness *= iou_of(a.boxes[row], b.boxes[other]);
  return a.masks && likeness > 0 ? likeness * iou_of_masks(a.masks[row], b.masks[other]) : likeness;
}

void add_best_matches(const Results& found, const Results& counterparts, Agreement& agreement) {
  for (std::size_t row = 0; row < found.size(); ++row) {
    double best = 0;
    for (std::size_t other = 0; other < counterparts.size(); ++other) {
      best = std::max(best, likeness_of_rows(found, row, counterparts, other));
    }
    agreement.add(best, found.scores[row]);
  }
}

}  // namespace

Judge::Judge(const Model& model, const SizedModel& sized) : found_(model.thresholds()) {
  const ops::RowLayout layout = sized.decoder->layout();
  if (layout.embedding != ops::RowLayout::kAbsent) return;
  decoder_ = sized.decoder;
  const int width = sized.format.width;
  const int height = sized.format.height;
  canvas_ =
      std::make_shared<const Image>(Image{width, height, std::vector<std::uint8_t>(std::size_t{3} * width * height)});
  const bool classifies = model.family().task == Task::Classify;
  found_.score = classifies ? 0 : kLeastScore;
  found_.max_results = classifies ? 5 : kMostResults;
  if (decoder_->places_hidden_keypoints()) found_.peak = 0;
  counterparts_ = found_;
  counterparts_.score = classifies ? 0 : kLeastScoreOfCounterpart;
  counterparts_.max_results = 2 * kMostResults;
  // Which of two close candidates NMS keeps is chance, so counterparts are not suppressed. Masks cost too much for
  // that.
  if (layout.has_masks || classifies) return;
  counterparts_.iou = 1;
  counterparts_.max_results = kMostCounterparts;
}

Results Judge::decode(const Tensors& outputs, const Thresholds& thresholds) const {
  std::vector<TensorView> views;
  for (const Tensor& output : outputs) views.push_back(const_cast<Tensor&>(output).view());
  const ops::Placement whole{0, 0, canvas_->width, canvas_->height};
  const ops::Region region = ops::region_of(canvas_->view(), whole);
  Results results;
  add_columns(decoder_->layout(), results);
  const std::unique_ptr<HostDecoding> decoding = decoder_->on_host();
  append_rows(decoding->decode(views, region, thresholds), decoder_->layout(), region.to_picture, whole, thresholds,
              results);
  return results;
}

Agreement Judge::compare(const Tensors& exact, const Tensors& rounded) const {
  Agreement agreement;
  if (decoder_) {
    add_best_matches(decode(exact, found_), decode(rounded, counterparts_), agreement);
    add_best_matches(decode(rounded, found_), decode(exact, counterparts_), agreement);
    return agreement;
  }
  double worst = 1;
  for (std::size_t i = 0; i < exact.size(); ++i) worst = std::min(worst, likeness_of_tensors(exact[i], rounded[i]));
  agreement.add(worst, 1);
  return agreement;
}

double Judge::usual_agreement() const {
  if (!decoder_) return kAgreementOfTensors;
  return found_.score == 0 ? kAgreementOfClasses : kAgreementOfPlaces;
}

}  // namespace saccade::tasks

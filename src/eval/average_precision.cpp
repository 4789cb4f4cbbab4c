#include <algorithm>
#include <bitset>
#include <cmath>
#include <limits>
#include <map>

#include "core/mask_overlap.hpp"
#include "eval/coco.hpp"
#include "eval/masks.hpp"

// COCO's protocol (cocodataset.org/#detection-eval, #keypoints-eval). Where a value may lie exactly on a threshold, it
// is computed in the order that gives pycocotools' rounding.

namespace saccade::eval {
namespace {

constexpr std::size_t kThresholds = 10;  // Overlaps of 0.50, 0.55, ... 0.95.
constexpr int kRecallSteps = 100;
constexpr double kEpsilon = std::numeric_limits<double>::epsilon();

double overlap_threshold(std::size_t index) {
  return index + 1 == kThresholds ? 0.95 : static_cast<double>(index) * ((0.95 - 0.5) / (kThresholds - 1)) + 0.5;
}

enum SizeClass : std::uint8_t { kAnySize, kSmall, kMedium, kLarge, kSizeClasses };

bool has_size(double area, std::size_t size) {
  constexpr double kBounds[kSizeClasses][2] = {{0, 1e10}, {0, 32 * 32}, {32 * 32, 96 * 96}, {96 * 96, 1e10}};
  return area >= kBounds[size][0] && area <= kBounds[size][1];
}

struct Curve {
  double precision = 0;  ///< Its mean over the steps of recall.
  double recall = 0;     ///< Its last value.
};

struct MetricRule {
  const char* name;
  double Curve::*value;
  SizeClass size;
  std::size_t limit;                     ///< Of results for one image and category.
  std::optional<std::size_t> threshold;  ///< All of them by default.
};

constexpr auto kAp = &Curve::precision;
constexpr auto kAr = &Curve::recall;
constexpr MetricRule kBoxRules[] = {
    {"AP", kAp, kAnySize, 100},     {"AP50", kAp, kAnySize, 100, 0},  {"AP75", kAp, kAnySize, 100, 5},
    {"AP_small", kAp, kSmall, 100}, {"AP_medium", kAp, kMedium, 100}, {"AP_large", kAp, kLarge, 100},
    {"AR1", kAr, kAnySize, 1},      {"AR10", kAr, kAnySize, 10},      {"AR", kAr, kAnySize, 100},
    {"AR_small", kAr, kSmall, 100}, {"AR_medium", kAr, kMedium, 100}, {"AR_large", kAr, kLarge, 100}};
constexpr MetricRule kKeypointRules[] = {{"AP", kAp, kAnySize, 20},       {"AP50", kAp, kAnySize, 20, 0},
                                         {"AP75", kAp, kAnySize, 20, 5},  {"AP_medium", kAp, kMedium, 20},
                                         {"AP_large", kAp, kLarge, 20},   {"AR", kAr, kAnySize, 20},
                                         {"AR50", kAr, kAnySize, 20, 0},  {"AR75", kAr, kAnySize, 20, 5},
                                         {"AR_medium", kAr, kMedium, 20}, {"AR_large", kAr, kLarge, 20}};

/// Intersection over union; for a crowd, over the result alone.
double box_overlap(const Box& found, const Truth& truth) {
  const Box& box = truth.box;
  const double width = std::min(found[0] + found[2], box[0] + box[2]) - std::max(found[0], box[0]);
  const double height = std::min(found[1] + found[3], box[1] + box[3]) - std::max(found[1], box[1]);
  if (width <= 0 || height <= 0) return 0;
  const double shared = width * height;
  const double area = found[2] * found[3];
  return shared / (truth.crowd ? area : area + box[2] * box[3] - shared);
}

double mask_overlap(const Mask& found, const Truth& truth) {
  const std::int64_t shared = shared_area(found, truth.mask);
  if (shared == 0) return 0;
  return static_cast<double>(shared) /
         static_cast<double>(found.area() + (truth.crowd ? 0 : truth.mask.area() - shared));
}

/// Object keypoint similarity. For a person with no labelled keypoint, distances are to the surroundings of the box.
double keypoint_similarity(const std::vector<double>& found, const Truth& truth) {
  constexpr double kSigmas[kCocoKeypoints] = {.026, .025, .025, .035, .035, .079, .079, .072, .072,
                                              .062, .062, .107, .107, .087, .087, .089, .089};
  std::bitset<kCocoKeypoints> labelled;
  for (std::size_t k = 0; k < kCocoKeypoints; ++k) labelled[k] = truth.keypoints[3 * k + 2] > 0;
  const auto distance = [&](std::size_t k, std::size_t axis) {
    const double position = found[3 * k + axis];
    if (labelled.any()) return position - truth.keypoints[3 * k + axis];
    const double start = truth.box[axis];
    const double length = truth.box[axis + 2];
    return std::max(0.0, start - length - position) + std::max(0.0, position - (start + 2 * length));
  };
  double sum = 0;
  for (std::size_t k = 0; k < kCocoKeypoints; ++k) {
    if (labelled.any() && !labelled[k]) continue;
    const double squared = distance(k, 0) * distance(k, 0) + distance(k, 1) * distance(k, 1);
    sum += std::exp(-squared / (8 * kSigmas[k] * kSigmas[k] * (truth.area + kEpsilon)));
  }
  return sum / static_cast<double>(labelled.any() ? labelled.count() : kCocoKeypoints);
}

double overlap_of(const Result& result, const Truth& truth, Task task) {
  if (task == Task::Boxes) return box_overlap(result.box, truth);
  return task == Task::Masks ? mask_overlap(result.mask, truth) : keypoint_similarity(result.keypoints, truth);
}

/// For keypoints, that of the box around all 17, found or not.
double area_of(const Result& result, Task task) {
  if (task == Task::Boxes) return result.box[2] * result.box[3];
  if (task == Task::Masks) return static_cast<double>(result.mask.area());
  const auto extent = [&](std::size_t axis) {
    double low = result.keypoints[axis];
    double high = low;
    for (std::size_t i = axis; i < result.keypoints.size(); i += 3) {
      low = std::min(low, result.keypoints[i]);
      high = std::max(high, result.keypoints[i]);
    }
    return high - low;
  };
  return extent(0) * extent(1);
}

/// What is labelled and found of one category in one image.
struct Scene {
  std::vector<const Truth*> truths;
  std::vector<const Result*> results;
};

/// How a result fares, by size class and threshold. Where neither bit is set it does not count.
struct Verdict {
  double score = 0;
  std::size_t rank = 0;  ///< Within its scene.
  std::array<std::bitset<kThresholds>, kSizeClasses> right;
  std::array<std::bitset<kThresholds>, kSizeClasses> wrong;
};

bool counts(const Truth& truth, std::size_t size) { return !truth.ignored && has_size(truth.area, size); }

/// The free truth that overlaps most, the last of equals, among those that count or else among those that do not.
std::optional<std::size_t> best_match(const Scene& scene, std::span<const double> overlaps, std::span<const char> taken,
                                      std::size_t size, double least) {
  std::optional<std::size_t> best;
  for (const bool counting : {true, false}) {
    for (std::size_t i = 0; i < overlaps.size(); ++i) {
      if (overlaps[i] < least || taken[i] != 0 || counts(*scene.truths[i], size) != counting) continue;
      least = overlaps[i];
      best = i;
    }
    if (best) break;
  }
  return best;
}

/// Matches the scene's results to its truths greedily, best score first.
void judge(Scene& scene, Task task, std::size_t limit, std::vector<Verdict>& verdicts) {
  std::ranges::stable_sort(scene.results, std::greater(), &Result::score);
  const std::size_t truths = scene.truths.size();
  std::vector<double> overlaps(truths);
  std::vector<char> taken(kSizeClasses * kThresholds * truths);
  for (std::size_t rank = 0; rank < std::min(limit, scene.results.size()); ++rank) {
    const Result& result = *scene.results[rank];
    std::ranges::transform(scene.truths, overlaps.begin(),
                           [&](const Truth* truth) { return overlap_of(result, *truth, task); });
    const double area = area_of(result, task);
    Verdict verdict{result.score, rank};
    for (std::size_t size = 0; size < kSizeClasses; ++size) {
      for (std::size_t threshold = 0; threshold < kThresholds; ++threshold) {
        const auto taken_here = std::span(taken).subspan((size * kThresholds + threshold) * truths, truths);
        if (const auto match = best_match(scene, overlaps, taken_here, size, overlap_threshold(threshold))) {
          taken_here[*match] = static_cast<char>(!scene.truths[*match]->crowd);
          verdict.right[size][threshold] = counts(*scene.truths[*match], size);
        } else {
          verdict.wrong[size][threshold] = has_size(area, size);
        }
      }
    }
    verdicts.push_back(verdict);
  }
}

/// `verdicts` are a category's, best score first.
Curve trace_curve(std::span<const Verdict> verdicts, const MetricRule& rule, std::size_t threshold, double truths) {
  std::vector<double> precision_at_hit;
  double counted = 0;
  for (const Verdict& verdict : verdicts) {
    if (verdict.rank >= rule.limit) continue;
    if (verdict.wrong[rule.size][threshold]) {
      ++counted;
    } else if (verdict.right[rule.size][threshold]) {
      precision_at_hit.push_back(static_cast<double>(precision_at_hit.size() + 1) / ++counted);
    }
  }
  // A step's precision is the best one at that recall or any higher.
  Curve curve{0, static_cast<double>(precision_at_hit.size()) / truths};
  double best = 0;
  std::size_t hits = precision_at_hit.size();
  for (int step = kRecallSteps; step >= 0; --step) {
    while (hits > 0 && static_cast<double>(hits) / truths >= step * (1.0 / kRecallSteps)) {
      best = std::max(best, precision_at_hit[--hits]);
    }
    curve.precision += best / (kRecallSteps + 1);
  }
  return curve;
}

}  // namespace

std::vector<Metric> evaluate(const Annotations& annotations, std::span<const Result> results) {
  const auto rules = annotations.task == Task::Keypoints ? std::span<const MetricRule>(kKeypointRules) : kBoxRules;

  // By category, then by image: the order of ids breaks ties in score.
  std::map<std::size_t, std::map<std::size_t, Scene>> scenes;
  for (const Truth& truth : annotations.truths) scenes[truth.category][truth.image].truths.push_back(&truth);
  for (const Result& result : results) scenes[result.category][result.image].results.push_back(&result);

  std::vector<double> sums(rules.size());
  std::vector<double> terms(rules.size());
  for (auto& [category, by_image] : scenes) {
    std::vector<Verdict> verdicts;
    std::array<double, kSizeClasses> truths{};
    for (auto& [image, scene] : by_image) {
      judge(scene, annotations.task, rules.front().limit, verdicts);
      for (const Truth* truth : scene.truths) {
        for (std::size_t size = 0; size < kSizeClasses; ++size) truths[size] += counts(*truth, size) ? 1 : 0;
      }
    }
    std::ranges::stable_sort(verdicts, std::greater(), &Verdict::score);
    for (std::size_t i = 0; i < rules.size(); ++i) {
      const MetricRule& rule = rules[i];
      for (std::size_t threshold = 0; threshold < kThresholds; ++threshold) {
        if (truths[rule.size] == 0 || rule.threshold.value_or(threshold) != threshold) continue;
        sums[i] += trace_curve(verdicts, rule, threshold, truths[rule.size]).*rule.value;
        ++terms[i];
      }
    }
  }

  std::vector<Metric> metrics;
  for (std::size_t i = 0; i < rules.size(); ++i) {
    metrics.push_back({rules[i].name, terms[i] > 0 ? std::optional(sums[i] / terms[i]) : std::nullopt});
  }
  return metrics;
}

}  // namespace saccade::eval

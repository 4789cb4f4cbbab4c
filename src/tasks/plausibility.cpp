#include "tasks/plausibility.hpp"

#include <algorithm>
#include <cmath>

#include "tasks/families/table.hpp"

namespace saccade::tasks {
namespace {

constexpr const char* kScoresOutOfRange = "its scores would not lie within 0 to 1";
constexpr const char* kClassesNotWhole = "its class indices would not be whole numbers";

/// How many of a reading's boxes are of each wrong kind. Rows that only fill a list up do not count.
struct BoxCensus {
  int boxes = 0;
  int inside_out = 0;
  int under_a_pixel = 0;
  int far_too_large = 0;
  int far_outside = 0;
  int at_the_origin = 0;

  void add(const ops::Head& head, int row) {
    // An object may reach out of the picture, but a box scaled twice by its stride is larger still.
    constexpr float kLargestInInputs = 8;
    constexpr float kReachOfRawOffsets = 4;  // A centre that is still in cells stays within a few of its own.
    bool is_filler = true;
    for (int column = 0; column < 4; ++column) is_filler &= ops::read(head.boxes, row, column) == 0;
    if (is_filler || (head.class_coding == ops::ClassCoding::Index && !(ops::objectness_of(head, row) > 0))) return;
    float box[4];
    ops::decode_box(head, row, box);
    const auto side = static_cast<float>(std::max(head.input_width, head.input_height));
    const float longer = std::max(box[2] - box[0], box[3] - box[1]);
    const float reach = std::max(std::abs(box[0] + box[2]), std::abs(box[1] + box[3])) / 2;
    boxes += 1;
    inside_out += box[2] < box[0] || box[3] < box[1] ? 1 : 0;
    under_a_pixel += longer < 1 ? 1 : 0;
    far_too_large += longer > kLargestInInputs * side ? 1 : 0;
    far_outside += reach > 2 * side ? 1 : 0;
    at_the_origin += reach < kReachOfRawOffsets ? 1 : 0;
  }

  /// A real network gives a few bad boxes where it sees nothing. Centres and sizes taken for corners turn out half.
  [[nodiscard]] std::string flaw() const {
    // The few rows of a list may well lie in one corner.
    constexpr int kFewestOfAGrid = 64;
    if (4 * inside_out > boxes) return "many of its boxes would be inside out";
    if (2 * under_a_pixel > boxes) return "most of its boxes would be under a pixel";
    if (2 * far_too_large > boxes) return "most of its boxes would be far larger than its input";
    if (2 * far_outside > boxes) return "most of its boxes would lie far outside its input";
    if (boxes >= kFewestOfAGrid && 10 * at_the_origin > 9 * boxes) return "its boxes would all lie in one corner";
    return {};
  }
};

/// In a blank picture nearly all of a DETR's queries say "no object": by their last column if that is its meaning, and
/// else by low logits in all.
std::string flaw_of_queries(const Signature& signature, const ops::Head& head) {
  const bool has_background = head.class_coding == ops::ClassCoding::SoftmaxWithBackground;
  const int columns = head.class_count + (has_background ? 1 : 0);
  if (!any_sampled(signature, head, head.classes, columns, is_no_probability)) {
    return "its scores are probabilities, and not logits";
  }
  // As a sigmoid's logit this scores a quarter. The logarithm of a probability near 1 is above it too.
  constexpr float kLowLogit = -1;
  ops::Head others = head;
  others.class_count = columns - 1;
  int objects = 0;
  for (int row = 0; row < head.rows; ++row) {
    const float last = ops::read(head.classes, row, columns - 1);
    const float best = ops::AllClasses().highest<float>(others, row).probability;
    objects += (has_background ? best > last : columns > 1 && last > std::max(best, kLowLogit)) ? 1 : 0;
  }
  return 2 * objects > head.rows ? "most of its queries would find an object in a blank picture" : "";
}

std::string flaw_of_scores(const Signature& signature, const ops::Head& head) {
  const auto any = [&](const ops::Field& field, int columns, const std::function<bool(float)>& test) {
    return field.output >= 0 && any_sampled(signature, head, field, columns, test);
  };
  if (head.class_coding == ops::ClassCoding::Index) {
    // Lists are filled up with -1 as well as with 0.
    if (any(head.objectness, 1, [](float score) { return score != -1 && is_no_probability(score); })) {
      return kScoresOutOfRange;
    }
    return any(head.classes, 1, ops::is_no_class_index) ? kClassesNotWhole : "";
  }
  if (!head.objectness_is_logit && any(head.objectness, 1, is_no_probability)) return kScoresOutOfRange;
  if (head.class_coding == ops::ClassCoding::Probability) {
    return any(head.classes, head.class_count, is_no_probability) ? kScoresOutOfRange : "";
  }
  return head.stride == 0 ? flaw_of_queries(signature, head) : "";
}

}  // namespace

std::string flaw_of(const Signature& signature, const Reading& reading) {
  if (!reading.flaw.empty() || reading.activation) return reading.flaw;
  BoxCensus census;
  for (const ops::Head& unbound : reading.heads) {
    const ops::Head head = sampled(signature, unbound);
    if (std::string flaw = flaw_of_scores(signature, head); !flaw.empty()) return flaw;
    for (int row = 0; row < head.rows; ++row) census.add(head, row);
  }
  return census.flaw();
}

std::string flaw_of_rows(const ops::RowLayout& layout, std::span<const float> rows) {
  if (layout.box == ops::RowLayout::kAbsent || rows.empty()) return {};
  bool all_in_fractions = true;
  for (; !rows.empty(); rows = rows.subspan(layout.width)) {
    if (is_no_probability(rows[layout.score] * layout.score_unit)) return kScoresOutOfRange;
    if (layout.class_index != ops::RowLayout::kAbsent && rows[layout.class_index] < 0) return kClassesNotWhole;
    const std::span box = rows.subspan(layout.box, 4);
    all_in_fractions &= std::ranges::all_of(box, [](float x) { return std::abs(x) <= ops::kLargestFraction; }) &&
                        std::ranges::any_of(box, [](float x) { return x != std::floor(x); });
  }
  return all_in_fractions ? "its boxes are normalised to 0..1, and would all lie within a pixel" : "";
}

}  // namespace saccade::tasks

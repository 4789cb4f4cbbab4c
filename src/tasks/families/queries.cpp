#include "tasks/families/queries.hpp"

namespace saccade::tasks {
namespace {

const Output* first_named(const Signature& signature, std::initializer_list<std::string_view> names) {
  const auto* const name = std::ranges::find_if(names, [&](auto one) { return signature.named(one) != nullptr; });
  return name != names.end() ? signature.named(*name) : nullptr;
}

}  // namespace

std::optional<Reading> read_queries(const Signature& signature, ops::ClassCoding coding) {
  const Output* logits_output = first_named(signature, {"pred_logits", "logits", "labels"});
  const Output* boxes_output = first_named(signature, {"pred_boxes", "boxes", "dets"});
  const bool unnamed = (logits_output == nullptr || boxes_output == nullptr) && signature.outputs.size() == 2;
  std::optional<Table> logits = Table::of(signature, unnamed ? &signature.outputs[0] : logits_output);
  std::optional<Table> boxes = Table::of(signature, unnamed ? &signature.outputs[1] : boxes_output);
  if (!logits || !boxes || logits->output->shape.size() != boxes->output->shape.size()) return std::nullopt;
  if (unnamed && (boxes->columns != 4 || logits->output == boxes_output)) std::swap(logits, boxes);

  ops::Head head = boxes->head(signature, ops::BoxCoding::Centre);
  head.in_fractions = true;
  head.classes = logits->from_column(0);
  head.class_coding = coding;
  head.class_count = static_cast<int>(logits->columns) - (coding == ops::ClassCoding::SoftmaxWithBackground ? 1 : 0);
  head.ranks_every_class = coding == ops::ClassCoding::Sigmoid;
  // Each pair may be a candidate, and those are counted in 32 bits.
  constexpr std::int64_t kMostPairs = 1 << 26;
  if (boxes->columns != 4 || boxes->rows < 1 || boxes->rows != logits->rows || head.class_count < 1 ||
      logits->rows * logits->columns > kMostPairs) {
    return std::nullopt;
  }
  // Two outputs of one shape, with nothing else to go by: the boxes are the one within 0..1.
  if (unnamed && logits->columns == 4 && any_sampled(signature, head, head.boxes, 4, is_no_probability)) {
    std::swap(head.boxes, head.classes);
  }
  return Reading{{head}};
}

bool has_rf_detr_names(const Signature& signature) {
  return signature.named("dets") != nullptr && signature.named("labels") != nullptr;
}

}  // namespace saccade::tasks

// RF-DETR, and Deformable and Conditional DETR: a sigmoid for each class, on ImageNet's normalisation.
#include "tasks/families/grids.hpp"
#include "tasks/families/queries.hpp"

namespace saccade::tasks {
namespace {

std::optional<Reading> read_rf_detr(const Signature& signature) {
  std::optional<Reading> reading = read_queries(signature, ops::ClassCoding::Sigmoid);
  if (!reading) return std::nullopt;
  ops::Head& head = reading->heads[0];
  // Trained on other data than COCO, it has a spare last column.
  const std::optional<models::Labels>& labels = signature.card.labels;
  if (labels && !labels->for_classes(head.class_count) && labels->for_classes(head.class_count - 1)) --head.class_count;
  if (const Output* output = signature.named("masks")) {
    reading->masks = prototypes_in(signature, *output);
    if (!reading->masks || reading->masks->prototype_count != head.rows) return std::nullopt;
    reading->masks->cut_to_box = false;
  }
  return reading;
}

/// Under Hugging Face's names, only those that number COCO's classes by id can be told from RT-DETR.
bool is_rf_detr(const Signature& signature, const Reading& reading) {
  return has_rf_detr_names(signature) || reading.class_count() == kCocoIds;
}

}  // namespace

extern constexpr Family kRfDetr{.name = "rf-detr",
                                .task = Task::Detect,
                                .read = read_rf_detr,
                                .is_typical = is_rf_detr,
                                .size = {384, 384},
                                .normalisation = kImageNet,
                                .score = 0.5F,
                                .coco_classes = kCocoIds};

}  // namespace saccade::tasks

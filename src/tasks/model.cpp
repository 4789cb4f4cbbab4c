#include "tasks/model.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/error.hpp"
#include "core/parse_whole.hpp"
#include "engine/profile.hpp"
#include "engine/program.hpp"
#include "models/cards/card_value.hpp"
#include "tasks/decoders/heads.hpp"
#include "tasks/kernel_preload.hpp"
#include "tasks/plausibility.hpp"
#include "tasks/signature.hpp"

namespace saccade::tasks {
namespace {

/// Operators by which padding would reach every pixel of a result, and not only those beside it.
constexpr std::array kGlobalOperators{"Attention",
                                      "Einsum",
                                      "Gemm",
                                      "GlobalAveragePool",
                                      "GlobalMaxPool",
                                      "GroupNormalization",
                                      "InstanceNormalization",
                                      "LayerNormalization",
                                      "MatMul",
                                      "ReduceMax",
                                      "ReduceMean",
                                      "ReduceSum"};

}  // namespace

Model::Model(Task task, const std::filesystem::path& path, const ModelOptions& options)
    : file_(path),
      name_(file_.path().string()),
      options_(options.engine),
      aim_(options.aim),
      card_(read_card(file_.path(), file_.metadata(), options.card)),
      inputs_(file_, card_),
      family_(&presumed_family(task, card_, name_)),
      feed_(inputs_, card_, *family_, name_) {
  if (!options_.shapes.empty()) fail("a task sets its inputs' shapes itself: give the card's \"size\" instead");
  if (inputs_.is_axmodel()) options_.quantisation.insert(card_.quantisation.begin(), card_.quantisation.end());
  KernelPreload preload(options_.device);
  preload.add_preprocessing(feed_.format({}).sampling);
  // Without a card the family is a guess, which a fixed size speaks against.
  const bool has_own_kernels = family_->preload_kernels != nullptr && (card_.family || feed_.follows_aspect());
  has_own_kernels ? preload.add(family_->preload_kernels) : preload.add_heads();
  auto [size, loaded] = first_network(options.likely_picture);
  options_.device = loaded.program->description().device;

  const Signature signature = signature_of(loaded, inputs_, card_, size, name_);
  family_ = &identify_family(task, signature, name_);
  check_against_model(options);
  feed_ = Feed(inputs_, card_, *family_, name_);
  reading_ = read_outputs(*family_, signature, name_);
  if (const ops::Size own_size = feed_.input_size(options.likely_picture); own_size != size) {
    size = own_size;
    loaded = network(size, 0);
    reading_ = read_outputs(*family_, signature_of(loaded, inputs_, card_, size, name_), name_);
  }
  skeleton_ = reading_.skeleton;
  settle_labels();
  settle_classes(options.classes);
  tell_assumptions();
  first_ = {feed_.format(size), std::move(loaded), decoder_of(reading_)};
  if (options.shares_sizes && gains_from_canvases()) feed_.use_canvases(size);
}

/// A dynamic network takes only some sizes, and until it is recognised the size is a guess: it may be for another task.
std::pair<ops::Size, Network> Model::first_network(ops::Size likely_picture) const {
  const ops::Size guess = feed_.input_size(likely_picture);
  try {
    return {guess, network(guess, 0)};
  } catch (const Error&) {
    const bool may_choose = !card_.family && !card_.size && inputs_.fixed_size() == ops::Size{};
    // The strides of all detectors divide the first, and the second is that of most classifiers.
    for (const ops::Size size : {ops::Size{640, 640}, ops::Size{224, 224}}) {
      try {
        if (may_choose && size != guess) return {size, network(size, 0)};
      } catch (const Error&) {
        continue;
      }
    }
    throw;
  }
}

/// On the CPU a new size is cheap, and padding is not.
bool Model::gains_from_canvases() const {
  if (!feed_.follows_aspect() || file_.compiled() != nullptr || first_.network.program->gpu() == nullptr) return false;
  const std::map<std::string, int> operators = file_.model().operator_counts();
  return std::ranges::none_of(kGlobalOperators, [&](const char* type) { return operators.contains(type); });
}

std::shared_ptr<const Model> Model::only_classes(const std::vector<std::string>& classes) const {
  auto copy = std::make_shared<Model>(*this);
  copy->settle_classes(classes);
  copy->first_.decoder = copy->decoder_of(reading_);
  return copy;
}

SizedModel Model::at_size(ops::Size input) const {
  if (input == ops::Size{first_.format.width, first_.format.height}) return first_;
  Network loaded = network(input, 0);
  const Reading reading = read_outputs(*family_, signature_of(loaded, inputs_, card_, input, name_), name_);
  return {feed_.format(input), std::move(loaded), decoder_of(reading)};
}

Network Model::network(ops::Size input, int batch) const {
  EngineOptions options = options_;
  if (batch != 0) options.max_batch = batch;
  options.shapes = inputs_.shapes(input);
  return {engine::load_program(file_, options, aim_), inputs_.tensors(input), inputs_.picture_index()};
}

Thresholds Model::thresholds() const {
  return {card_.score.value_or(family_->score), card_.iou, card_.part_score, card_.peak,
          card_.max_results.value_or(family_->max_results)};
}

void Model::check_rows(const ops::RowLayout& layout, std::span<const float> rows) const {
  if (const std::string flaw = flaw_of_rows(layout, rows); !flaw.empty()) {
    fail("{} is not of the family {}, or is not fed as it needs: {}", name_, family_->name, flaw);
  }
}

void Model::check_against_model(const ModelOptions& options) const {
  const ops::Size fixed = inputs_.fixed_size();
  const auto clash = [](int given, int side) { return given != 0 && side != 0 && given != side; };
  // An engine may have been built for another size than its model's card has.
  const bool binding = options.card.contains("size") || (file_.engine() == nullptr && file_.compiled() == nullptr);
  if (card_.size && binding && (clash(card_.size->width, fixed.width) || clash(card_.size->height, fixed.height))) {
    // Commands that were written for a model of whole pictures name a size, and should run with one of crops too.
    if (family_->crop) {
      return engine::notify(
          options_, fmt::format("{} takes crops of {}x{}, so --size does not apply", name_, fixed.width, fixed.height));
    }
    fail("{} has a fixed input size of {}x{}, so its \"size\" (--size) cannot be {}x{}", name_, fixed.width,
         fixed.height, card_.size->width, card_.size->height);
  }
}

bool Model::is_taken_for_coco() const {
  const int classes = reading_.class_count() != 0 ? reading_.class_count() : reading_.likely_classes;
  return !card_.labels && reading_.has_classes && classes != 0 && classes == family_->coco_classes;
}

void Model::settle_labels() {
  if (!reading_.gives_classes()) return;
  const int classes = reading_.class_count();
  if (const std::optional<models::Labels>& given = card_.labels) {
    const auto fitting = given->for_classes(classes != 0 ? classes : reading_.likely_classes);
    if (classes != 0 && !fitting) {
      fail("{}, read as {}, has {} classes, but there are {} labels: check --labels and --family, or its card", name_,
           family_->name, classes, given->names.size());
    }
    labels_ = fitting.value_or(given->numbered_by_id ? given->named() : given->names);
  } else if (!family_->only_label.empty()) {
    labels_.emplace_back(family_->only_label);
  } else if (is_taken_for_coco()) {
    labels_ = models::coco_labels(family_->coco_classes == kCocoIds);
  } else {
    labels_.resize(classes != 0 ? classes : std::max(reading_.likely_classes, family_->coco_classes));
  }
  for (std::size_t k = 0; k < labels_.size(); ++k) {
    if (labels_[k].empty()) labels_[k] = std::to_string(k);
  }
}

void Model::settle_classes(const std::vector<std::string>& classes) {
  constexpr std::size_t kMostShown = 12;
  const bool is_open_ended = reading_.class_count() == 0 && !card_.labels && family_->only_label.empty();
  wanted_classes_.clear();
  for (const std::string& wanted : classes) {
    const std::string name = models::lower_case(std::string(models::trimmed(wanted)));
    std::vector<std::size_t> indices;
    for (std::size_t k = 0; k < labels_.size(); ++k) {
      if (models::lower_case(labels_[k]) == name) indices.push_back(k);
    }
    std::size_t number = 0;
    if (indices.empty() && parse_whole(name, number) && number < (is_open_ended ? kMostClasses : labels_.size())) {
      indices = {number};
    }
    if (indices.empty()) {
      fail("{} has no class '{:.80}'; it has {}{}", name_, wanted,
           fmt::join(std::span(labels_).first(std::min(kMostShown, labels_.size())), ", "),
           labels_.size() > kMostShown ? fmt::format(" and {} more", labels_.size() - kMostShown) : "");
    }
    wanted_classes_.resize(std::max(wanted_classes_.size(), indices.back() + 1));
    for (const std::size_t index : indices) wanted_classes_[index] = 1;
  }
}

void Model::tell_assumptions() const {
  std::vector<std::string> assumed;
  if (!card_.family && std::ranges::count(families(), family_->task, &Family::task) > 1)
    assumed.push_back(fmt::format("the family {} (--family)", family_->name));
  if (!feed_.assumed().empty()) assumed.push_back(feed_.assumed());
  if (!reading_.assumed.empty()) assumed.push_back(reading_.assumed);
  if (!card_.size && inputs_.fixed_size() == ops::Size{} && family_->size.width != 0) {
    assumed.push_back(fmt::format("an input of {}{}x{} (--size)", family_->trims_padding ? "up to " : "",
                                  family_->size.width, family_->size.height));
  }
  if (is_taken_for_coco()) assumed.emplace_back("COCO's classes (--labels)");
  if (!assumed.empty()) {
    engine::notify(options_, fmt::format("with no card to say otherwise, assuming {}", fmt::join(assumed, "; ")));
  }
  if (!feed_.note().empty()) engine::notify(options_, feed_.note());
  if (!reading_.note.empty()) engine::notify(options_, reading_.note);
}

std::shared_ptr<const Decoder> Model::decoder_of(const Reading& reading) const {
  if (reading.decoder) return reading.decoder;
  return make_heads_decoder({.heads = reading.heads,
                             .activation = reading.activation,
                             .iou_threshold = family_->iou,
                             .keypoints = reading.keypoints,
                             .masks = reading.masks,
                             .has_classes = reading.has_classes,
                             .wanted_classes = wanted_classes_});
}

}  // namespace saccade::tasks

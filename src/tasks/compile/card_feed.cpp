#include "tasks/compile/card_feed.hpp"

#include <algorithm>

#include "backends/table.hpp"
#include "core/error.hpp"
#include "engine/profile.hpp"
#include "tasks/model.hpp"

namespace saccade::tasks {
namespace {

/// The CPU loads a model far sooner than a GPU builds its engine.
std::string quickest_to_load(const std::string& fallback) {
  try {
    backends::require(backends::parse_device("cpu"));
    return "cpu";
  } catch (const Error&) {
    return fallback;
  }
}

/// The family that the first task to accept the model takes it for.
std::optional<std::string> recognise_family(const engine::ModelFile& file, const std::string& device) {
  const ModelOptions options{{.device = quickest_to_load(device), .precision = Precision::Fp32}};
  for (const Task task : {Task::Pose, Task::Detect, Task::Classify}) {
    try {
      return std::string(Model(task, file.path(), options).family().name);
    } catch (const Error&) {
      continue;
    }
  }
  return std::nullopt;
}

}  // namespace

Family family_of(const Card& card) {
  return card.family ? *std::ranges::find(families(), *card.family, &Family::name) : Family{};
}

bool lacks_sizes(const engine::ModelFile& file, const EngineOptions& options) {
  return options.shapes.empty() && !std::ranges::all_of(file.inputs(), [](const graph::Port& port) {
           const Shape& shape = port.shape;
           return port.has_shape && (shape.empty() || std::find(shape.begin() + 1, shape.end(), -1) == shape.end());
         });
}

void take_sizes_from_card(const engine::ModelFile& file, EngineOptions& options) {
  if (!lacks_sizes(file, options)) return;
  if (const auto feed = CardFeed::of(file, options)) feed->settle_sizes(options);
}

std::optional<CardFeed> CardFeed::of(const engine::ModelFile& file, const EngineOptions& options) {
  Card card = read_card(file.path(), file.metadata(), {});
  const bool is_guessed = !card.family;
  if (is_guessed) {
    card.family = recognise_family(file, options.device);
    if (card.family)
      engine::notify(options, fmt::format("with no card to say otherwise, assuming the family {}", *card.family));
  }
  if (!card.family && !card.size && !card.says_normalisation()) return std::nullopt;
  CardFeed feed(file, card);
  feed.is_guessed_to_classify_ = is_guessed && card.family && family_of(card).task == Task::Classify;
  return feed;
}

CardFeed::CardFeed(const engine::ModelFile& file, const Card& card)
    : card_(card),
      inputs_(file, card),
      feed_(inputs_, card, family_of(card), file.path().string()),
      knows_size_(card.family || card.size),
      knows_pixels_(card.family || card.says_normalisation()) {}

void CardFeed::settle_sizes(EngineOptions& options) const {
  if (!knows_size_) return;
  const TaskOptions usual;
  // A letterboxed network that keeps one size serves upright pictures as well only if it is square.
  const int height = feed_.fit() == ops::Fit::Letterbox ? usual.likely_width : usual.likely_height;
  options.shapes = inputs_.shapes(feed_.input_size({usual.likely_width, height}));
  for (const auto& [name, shape] : options.shapes) {
    engine::notify(options, fmt::format("taking {} for '{}' (--shape)", to_string(shape), name));
  }
}

std::vector<Tensor> CardFeed::tensors(const ImageView& picture, const std::vector<Shape>& shapes) const {
  const ops::Size size = inputs_.size_in(shapes[inputs_.picture_index()]);
  std::vector<Tensor> tensors = inputs_.tensors(size);
  const ops::Region frame = ops::region_of(picture, feed_.place({picture.width, picture.height}, size));
  ops::CpuPreprocess(feed_.format(size), inputs_.dtype()).run(frame, tensors[inputs_.picture_index()].bytes.data());
  return tensors;
}

}  // namespace saccade::tasks

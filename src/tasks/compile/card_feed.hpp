#pragma once

#include <optional>
#include <vector>

#include "engine/model_file.hpp"
#include "saccade/image.hpp"
#include "tasks/feed.hpp"

namespace saccade::tasks {

/// The one that the card names, or one with no conventions.
Family family_of(const Card& card);

/// Whether the model has dynamic sizes, beside a batch, and the options fix none.
bool lacks_sizes(const engine::ModelFile& file, const EngineOptions& options);

/// Where the model has dynamic sizes that the options do not fix, takes those that its card or family gives for a
/// 640x480 picture.
void take_sizes_from_card(const engine::ModelFile& file, EngineOptions& options);

/// How a task would feed a model, for the commands that name no task.
class CardFeed {
 public:
  /// Nothing where no task knows the model's outputs, and no card says its family, its size or how pixels are scaled.
  /// To see the outputs it may load the model on the options' device.
  static std::optional<CardFeed> of(const engine::ModelFile& file, const EngineOptions& options);

  CardFeed(const engine::ModelFile& file, const Card& card);

  /// With the family that was recognised.
  [[nodiscard]] const Card& card() const { return card_; }

  /// Any model that gives one list of numbers looks like a classifier.
  [[nodiscard]] bool is_guessed_to_classify() const { return is_guessed_to_classify_; }

  /// Sets the inputs' shapes to those for a likely picture, if they are known.
  void settle_sizes(EngineOptions& options) const;

  [[nodiscard]] bool knows_pixels() const { return knows_pixels_; }
  [[nodiscard]] std::string describe_pixels() const { return feed_.describe_pixels(); }

  /// The model's inputs for a picture, with `shapes` as they were planned.
  [[nodiscard]] std::vector<Tensor> tensors(const ImageView& picture, const std::vector<Shape>& shapes) const;

 private:
  Card card_;
  Inputs inputs_;
  Feed feed_;
  bool knows_size_;
  bool knows_pixels_;
  bool is_guessed_to_classify_ = false;
};

}  // namespace saccade::tasks

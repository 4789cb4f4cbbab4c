#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tasks/inputs.hpp"

namespace saccade::tasks {

/// How pictures become a network's input: what the model fixes, then the card, then the family.
class Feed {
 public:
  Feed(const Inputs& inputs, const Card& card, const Family& family, const std::string& model);

  /// Whether one side of the input is given, and the other follows the picture's aspect.
  [[nodiscard]] bool follows_aspect() const { return (size_.width == 0) != (size_.height == 0); }
  /// Such an input is then padded to one of a few wide canvases, so that few engines serve all pictures, unless it has
  /// the size `exact`. The picture keeps its scale.
  void use_canvases(ops::Size exact);

  [[nodiscard]] ops::Size input_size(ops::Size picture) const;
  [[nodiscard]] ops::Placement place(ops::Size picture, ops::Size input) const;
  [[nodiscard]] ops::InputFormat format(ops::Size input) const;
  [[nodiscard]] ops::Fit fit() const { return fit_; }
  [[nodiscard]] const Normalisation& normalisation() const { return normalisation_; }
  /// Such as "BGR 0..255".
  [[nodiscard]] std::string describe_pixels() const;
  /// What had to be taken for granted about the pixels, with the flags that say otherwise. Empty if nothing.
  [[nodiscard]] const std::string& assumed() const { return assumed_; }
  /// For the user, where the model and its card or family disagree.
  [[nodiscard]] const std::string& note() const { return note_; }

 private:
  [[nodiscard]] ops::Size own_size(ops::Size picture) const;
  [[nodiscard]] int rounded_side(double side) const;
  [[nodiscard]] int canvas_side(int side, int across) const;
  void settle_colour(const Inputs& inputs, const Card& card, const Family& family, const std::string& model);
  void settle_normalisation(const Inputs& inputs, const Card& card, const Family& family, const std::string& model);

  ops::Size size_;
  int size_multiple_;
  ops::Fit fit_;
  double crop_fraction_;
  Normalisation normalisation_;
  ops::InputFormat format_;
  bool trims_padding_ = false;
  std::optional<ops::Size> exact_size_;  ///< Set where other sizes get a canvas.
  std::string assumed_;
  std::string note_;
};

}  // namespace saccade::tasks

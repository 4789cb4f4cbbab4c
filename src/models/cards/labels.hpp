#pragma once

#include <optional>
#include <string>
#include <vector>

namespace saccade::models {

constexpr int kCocoClasses = 80;
constexpr int kCocoIds = 91;

/// The names of a model's classes, as a user gave them.
struct Labels {
  std::vector<std::string> names;  ///< Empty for a number that has none.
  /// The numbers are a data set's ids, which a model may give as they are, or count through from 0.
  bool numbered_by_id = false;

  /// Without the numbers that have no name.
  [[nodiscard]] std::vector<std::string> named() const;
  /// One for each of so many classes, if they can be those.
  [[nodiscard]] std::optional<std::vector<std::string>> for_classes(int count) const;
};

/// COCO's 80 classes, or with `by_id` its 91 category ids, of which the unused are "N/A".
std::vector<std::string> coco_labels(bool by_id);

}  // namespace saccade::models

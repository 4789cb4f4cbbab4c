#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ops/detect/detect.hpp"
#include "ops/regions/crop_rule.hpp"
#include "saccade/engine.hpp"
#include "tasks/anatomy.hpp"
#include "tasks/card.hpp"
#include "tasks/decoder.hpp"

// A family is a convention for feeding a model and reading its outputs. To add one, define it in a file under
// families/, and give it a row in family.cpp.
namespace saccade::tasks {

class Inputs;

struct Output : TensorInfo {
  int index = 0;  ///< Among all of the network's outputs.
};

/// A network at one input size.
struct Signature {
  const Card& card;
  const Inputs& inputs;
  ops::Size input;
  bool channels_last = false;
  std::int64_t batch = 1;  ///< Above 1 where the model insists. Only the first item is used.
  std::vector<Output> outputs;
  /// What an output holds when the input is blank, which tells some families apart where shapes do not.
  std::function<std::span<const float>(const Output&)> sample;
  /// The same when it is stripes of all grey levels from 0 to 255.
  std::function<std::span<const float>(const Output&)> sample_of_pattern;
  std::function<Anatomy()> anatomy;

  /// The shape of one item of a batch, if it has this rank with or without the batch.
  [[nodiscard]] std::optional<Shape> item_shape(const Output& output, std::size_t rank) const;
  [[nodiscard]] const Output* named(std::string_view name) const;
  [[nodiscard]] bool knows_pixel_scale() const;
};

/// Where a family finds what in the outputs. Most describe heads, and so share one decoder; others bring their own.
struct Reading {
  std::vector<ops::Head> heads;
  std::optional<ops::Keypoints> keypoints;
  std::optional<ops::MaskHead> masks;
  std::optional<ops::Activation> activation;  ///< Set for a classifier.
  bool has_classes = true;
  int likely_classes = 0;  ///< Of a model that lists class indices, as far as its graph shows.

  Skeleton skeleton;
  std::shared_ptr<const Decoder> decoder;  ///< In place of all the above but the skeleton.

  bool is_cut = false;  ///< The model ends at its head convolutions.
  std::string note;     ///< For the user, where there was a choice.
  std::string assumed;  ///< What the card did not say, and the flag for it.
  std::string doubt;    ///< What the user must say before it can be used.
  std::string flaw;     ///< Why the values do not bear it out, beyond what plausibility.hpp finds.

  /// 0 where the outputs do not tell.
  [[nodiscard]] int class_count() const;
  [[nodiscard]] bool gives_classes() const;
};

inline std::optional<Reading> reading_of(const std::optional<ops::Head>& head) {
  return head ? std::optional(Reading{{*head}}) : std::nullopt;
}

/// For outputs that a toolkit gives to many networks, of which this is not the family's. Empty if the card settles it.
std::string doubt_about_pixels(const Signature& signature, std::string_view toolkit);

struct Normalisation {
  PerChannel scale{1, 1, 1};
  PerChannel mean{0, 0, 0};
  PerChannel deviation{1, 1, 1};

  bool operator==(const Normalisation&) const = default;
};

constexpr Normalisation kUnitRange{{1.0 / 255, 1.0 / 255, 1.0 / 255}};
constexpr Normalisation kImageNet{kUnitRange.scale, {0.485, 0.456, 0.406}, {0.229, 0.224, 0.225}};

struct Family {
  using Reader = std::optional<Reading>(const Signature& signature);
  using Likeness = bool(const Signature& signature, const Reading& reading);

  std::string_view name;
  Task task;
  /// None where the outputs cannot be this family's.
  Reader* read;
  /// Whether outputs that can be read so also look as this family's do, and may be taken for it unasked. Null: always.
  Likeness* is_typical = nullptr;
  /// For the family's models that end at their head convolutions. May be null.
  Reader* read_cut = nullptr;

  // What holds unless the card says otherwise.
  ops::Size size{640, 640};
  int size_multiple = 32;
  ops::Fit fit = ops::Fit::Stretch;
  int pad_value = 114;
  bool bgr = false;
  Normalisation normalisation;
  float score = 0.25F;
  std::optional<float> iou;         ///< None where the family needs no NMS.
  int coco_classes = kCocoClasses;  ///< So many classes without labels are taken for COCO's.
  std::string_view only_label;
  bool trims_padding = false;  ///< A dynamic input shrinks to the picture's aspect, unless the user gave its size.
  /// Set for a model that looks at one thing at a time: how that is cut out of the picture, given its box.
  std::optional<ops::BoxCrop> crop;
  bool antialias = false;
  int max_results = 0;
  std::string_view hint;  ///< For a user whose model fits no family, if a flag could make it fit this one.
  /// For a family that has no use for the kernels of heads: loads its own.
  void (*preload_kernels)(const gpu::Device& device) = nullptr;

  /// Another with the same defaults.
  [[nodiscard]] constexpr Family variant(std::string_view own_name, Reader* reader, Likeness* likeness) const {
    Family family = *this;
    family.name = own_name;
    family.read = reader;
    family.is_typical = likeness;
    return family;
  }
};

std::span<const Family> families();

/// The family that the card names, or else the task's first. Throws where the named one is for another task.
const Family& presumed_family(Task task, const Card& card, const std::string& model);

/// The family that the card names, or else the only one that the outputs look like. Otherwise the error says what was
/// found, and which flag settles it.
const Family& identify_family(Task task, const Signature& signature, const std::string& model);

/// Throws where the outputs are not the family's, or make no sense when they are read so.
Reading read_outputs(const Family& family, const Signature& signature, const std::string& model);

}  // namespace saccade::tasks

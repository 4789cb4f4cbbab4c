#pragma once

#include <array>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "models/cards/keys.hpp"
#include "models/cards/labels.hpp"
#include "models/cards/skeletons.hpp"
#include "ops/detect/classes.hpp"
#include "ops/preprocess/preprocess.hpp"
#include "saccade/engine.hpp"

namespace saccade::models {

constexpr int kLongestInputSide = 16384;
constexpr int kMostClasses = 1 << 20;
constexpr int kMostYoloParts = 1024;

/// For COCO, in pixels: three widths and heights for each of the strides 8, 16 and 32.
constexpr std::array<float, 18> kYolov5Anchors{10, 13, 16,  30,  33, 23,  30,  61,  62,
                                               45, 59, 119, 116, 90, 156, 198, 373, 326};
constexpr std::array<float, 18> kYolov7Anchors{12, 16, 19,  36,  40,  28,  36,  75,  76,
                                               55, 72, 146, 142, 110, 192, 243, 459, 401};

using PerChannel = std::array<double, 3>;

struct KeypointShape {
  int parts;
  int values;  ///< For each part: 3, or 2 without a confidence.
};

enum class Yuv : std::uint8_t { None, Nv12, Nv21 };

/// What flags, a card file and metadata say about a model (docs/model-cards.md). The rest is left to its family.
struct Card {
  std::optional<std::string> family;
  std::optional<std::vector<std::string>> outputs;
  std::optional<ops::Size> size;  ///< A side of 0 follows the picture.
  std::optional<int> size_multiple;
  std::optional<ops::Fit> fit;
  std::optional<double> crop_fraction;
  std::optional<bool> antialias;
  std::optional<int> pad_value;
  std::optional<bool> bgr;
  std::optional<Yuv> yuv;
  std::optional<YuvCoding> yuv_coding;
  std::optional<bool> normalises_inside;
  std::optional<PerChannel> scale;
  std::optional<PerChannel> mean;
  std::optional<PerChannel> deviation;
  std::optional<Labels> labels;
  std::optional<PafSkeleton> skeleton;
  std::optional<std::string> keypoints;  ///< The skeleton that results are given in, unless a task asks for another.
  std::optional<KeypointShape> keypoint_shape;
  std::optional<std::vector<float>> anchors;  ///< Widths and heights in turn, finest stride first.
  std::map<std::string, Quantisation> quantisation;
  std::optional<float> score;
  std::optional<float> iou;
  std::optional<float> peak;
  std::optional<float> part_score;
  std::optional<int> max_results;
  std::optional<ops::Activation> activation;

  bool size_is_from_training = false;  ///< Only Ultralytics' metadata says this.

  [[nodiscard]] bool says_normalisation() const { return scale || mean || deviation; }
};

Card read_card(const std::filesystem::path& model, const std::map<std::string, std::string>& metadata,
               const std::map<std::string, std::string>& overrides, FamilyNames families);

/// All that read_card() would find, as JSON that refers to no other file.
std::string whole_card(const std::filesystem::path& model, const std::map<std::string, std::string>& metadata,
                       FamilyNames families);

// As a card has them.
std::string_view fit_name(ops::Fit fit);
std::string_view yuv_name(Yuv yuv);

/// The keys that Ultralytics' metadata implies, with values as flags have them. Empty for other models.
std::map<std::string, std::string> ultralytics_card(const std::map<std::string, std::string>& metadata);

/// From Python's text form of a list of strings, or of a dict from numbers to strings.
std::string python_names_as_json(std::string_view text);

}  // namespace saccade::models

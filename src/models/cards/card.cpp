#include "models/cards/card.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/error.hpp"
#include "models/cards/card_value.hpp"

namespace saccade::models {
namespace {

constexpr int kCardVersion = 1;

constexpr std::array<std::string_view, 5> kFitNames{"stretch", "letterbox", "top-left", "pad", "crop"};
constexpr std::array<std::string_view, 3> kYuvNames{"none", "nv12", "nv21"};

constexpr std::array<std::string_view, 3> kTasksWithKeys{"pose", "detect", "classify"};
constexpr unsigned bit_of(std::string_view task) {
  return 1U << (std::ranges::find(kTasksWithKeys, task) - kTasksWithKeys.begin());
}
constexpr unsigned kPose = bit_of("pose");
constexpr unsigned kDetect = bit_of("detect");
constexpr unsigned kClassify = bit_of("classify");
constexpr unsigned kEveryTask = kPose | kDetect | kClassify;

struct KeyDefinition {
  std::string_view name;
  unsigned tasks;
  std::string_view value;
  std::string_view help;
  void (*read)(Card& card, const CardValue& value);
};

KeypointShape keypoint_shape_of(const CardValue& value) {
  const std::vector<CardValue> numbers = value.items();
  if (numbers.size() != 2) value.refuse("the number of keypoints and the values of each, such as 17,3");
  return {numbers[0].integer(1, kMostYoloParts), numbers[1].integer(2, 3)};
}

/// One list, or as YOLOv5 writes them, one for each stride.
std::vector<float> anchors_of(const CardValue& value) {
  constexpr std::size_t kMostSizes = 256;
  if (value.json == "yolov5") return {kYolov5Anchors.begin(), kYolov5Anchors.end()};
  if (value.json == "yolov7") return {kYolov7Anchors.begin(), kYolov7Anchors.end()};
  std::vector<float> sizes;
  for (const CardValue& level : value.items()) {
    for (const CardValue& size : level.items())
      sizes.push_back(static_cast<float>(size.number(0.01, kLongestInputSide)));
  }
  if (sizes.empty() || sizes.size() % 2 != 0 || sizes.size() > kMostSizes) {
    value.refuse(fmt::format("up to {} pairs of a width and a height", kMostSizes / 2));
  }
  return sizes;
}

constexpr std::string_view kQuantisationForms =
    R"(NAME=SCALE,ZERO_POINT for each output, or JSON such as {"NAME": {"scale": 0.1, "zero_point": 128}})";

/// From NAME=SCALE,ZERO_POINT,NAME=SCALE,ZERO_POINT and so on.
nlohmann::json typed_quantisation(const CardValue& value) {
  const std::vector<std::string> pieces = value.texts();
  nlohmann::json outputs = nlohmann::json::object();
  for (std::size_t k = 0; k < pieces.size(); k += 2) {
    const std::size_t equals = pieces[k].rfind('=');
    const std::string name = pieces[k].substr(0, equals);
    if (equals == std::string::npos || k + 1 == pieces.size()) value.refuse(kQuantisationForms);
    if (outputs.contains(name)) fail("{} names '{:.80}' twice", value.origin, name);
    outputs[name] = {{"scale", pieces[k].substr(equals + 1)}, {"zero_point", pieces[k + 1]}};
  }
  return outputs;
}

std::map<std::string, Quantisation> quantisation_of(const CardValue& value) {
  nlohmann::json outputs = value.json;
  if (outputs.is_string()) {
    outputs = value.text().starts_with('{') ? parse_card_json(value.text(), value.origin) : typed_quantisation(value);
  }
  if (!outputs.is_object()) value.refuse(kQuantisationForms);
  std::map<std::string, Quantisation> result;
  for (const auto& [name, entry] : outputs.items()) {
    if (!entry.contains("scale") || entry.size() != (entry.contains("zero_point") ? 2U : 1U)) {
      value.refuse(kQuantisationForms);
    }
    const std::string origin = fmt::format("{}, for '{:.80}',", value.origin, name);
    const CardValue zero_point{entry.value("zero_point", nlohmann::json(0)), origin};
    const double zero = zero_point.number(INT32_MIN, UINT32_MAX);
    if (zero != std::floor(zero)) zero_point.refuse("a whole number as its zero point");
    result[name] = {static_cast<float>(CardValue{entry.at("scale"), origin}.number(1e-30, 1e30)),
                    static_cast<std::int64_t>(zero)};
  }
  return result;
}

// clang-format off
const KeyDefinition kKeys[] = {
    {"family", kEveryTask, "NAME", "How to read the outputs, where their shapes do not tell",
     [](Card&, const CardValue&) {}},  // card_of() knows the choices.
    {"outputs", kEveryTask, "A,B", "The outputs to read",
     [](Card& card, const CardValue& value) { card.outputs = value.texts(); }},
    {"size", kEveryTask, "WxH", "The network's input size, where it is dynamic; a side of 0 follows the picture",
     [](Card& card, const CardValue& value) { card.size = value.size(); }},
    {"size_multiple", kEveryTask, "N", "What a side that follows the picture is a multiple of",
     [](Card& card, const CardValue& value) { card.size_multiple = value.integer(1, 1024); }},
    {"fit", kEveryTask, "FIT", "stretch, letterbox, top-left, pad or crop",
     [](Card& card, const CardValue& value) {
       card.fit = static_cast<ops::Fit>(value.choice({kFitNames.begin(), kFitNames.end()}));
     }},
    {"crop_fraction", kEveryTask, "X", "The share of the shorter side that --fit crop keeps",
     [](Card& card, const CardValue& value) { card.crop_fraction = value.number(0.1, 1); }},
    {"antialias", kEveryTask, "YES|NO", "Whether shrinking averages all pixels, as Pillow does, or blends the nearest four, as OpenCV does",
     [](Card& card, const CardValue& value) { card.antialias = value.boolean(); }},
    {"pad_value", kEveryTask, "N", "The grey level of padding",
     [](Card& card, const CardValue& value) { card.pad_value = value.integer(0, 255); }},
    {"channel_order", kEveryTask, "ORDER", "rgb or bgr",
     [](Card& card, const CardValue& value) { card.bgr = value.choice({"rgb", "bgr"}) == 1; }},
    {"yuv", kEveryTask, "FORMAT", "nv12 or nv21 where the input is that; none where it is grey",
     [](Card& card, const CardValue& value) { card.yuv = static_cast<Yuv>(value.choice({kYuvNames.begin(), kYuvNames.end()})); }},
    {"yuv_coding", kEveryTask, "CODING", "Of such an input: bt601, bt601-full, bt709 or bt709-full",
     [](Card& card, const CardValue& value) {
       card.yuv_coding = static_cast<YuvCoding>(value.choice({"bt601", "bt601-full", "bt709", "bt709-full"}));
     }},
    {"normalisation", kEveryTask, "WHERE", "inside where the model applies scale, mean and std itself, or outside",
     [](Card& card, const CardValue& value) { card.normalises_inside = value.choice({"outside", "inside"}) == 1; }},
    {"scale", kEveryTask, "X", "The network gets (pixel * scale - mean) / std; 1/255 is a number",
     [](Card& card, const CardValue& value) { card.scale = value.per_channel(true); }},
    {"mean", kEveryTask, "X[,X,X]", "In the network's channel order",
     [](Card& card, const CardValue& value) { card.mean = value.per_channel(false); }},
    {"std", kEveryTask, "X[,X,X]", "In the network's channel order",
     [](Card& card, const CardValue& value) { card.deviation = value.per_channel(true); }},
    {"labels", kDetect | kClassify, "LABELS", "A text, JSON or YAML file of names; names with commas; coco or coco91",
     [](Card& card, const CardValue& value) { card.labels = value.labels(); }},
    {"skeleton", kPose, "NAME", "coco18, body25 or a JSON file",
     [](Card& card, const CardValue& value) { card.skeleton = value.skeleton(); }},
    {"keypoints", 0, "NAME", "",  // Its flag is the task's own.
     [](Card& card, const CardValue& value) { card.keypoints = skeleton_named(value.text()).name; }},
    {"keypoint_shape", kPose, "N,V", "YOLO: N keypoints of 3 values, or of 2 without a confidence",
     [](Card& card, const CardValue& value) { card.keypoint_shape = keypoint_shape_of(value); }},
    {"anchors", kDetect, "W,H,...", "Of a YOLOv5 that ends at its convolutions: in pixels, finest stride first; or yolov5 or yolov7",
     [](Card& card, const CardValue& value) { card.anchors = anchors_of(value); }},
    {"quantisation", kEveryTask, "NAME=SCALE,ZERO_POINT,...", "For each integer output of an .axmodel",
     [](Card& card, const CardValue& value) { card.quantisation = quantisation_of(value); }},
    {"score", kEveryTask, "X", "Results must score above this",
     [](Card& card, const CardValue& value) { card.score = value.number(0, 1); }},
    {"iou", kDetect | kPose, "X", "NMS drops a box that overlaps a better one of its class by more than this",
     [](Card& card, const CardValue& value) { card.iou = value.number(0, 1); }},
    {"peak", kPose, "X", "A keypoint's confidence must be above this",
     [](Card& card, const CardValue& value) { card.peak = value.number(0, 1); }},
    {"part_score", kPose, "X", "A person's confidences and limb scores must add up to more than this for each part found",
     [](Card& card, const CardValue& value) { card.part_score = value.number(0, 2); }},
    {"max_results", kEveryTask, "N", "The most results for one picture; 0 means all",
     [](Card& card, const CardValue& value) { card.max_results = value.integer(0, 1'000'000'000); }},
    {"activation", kClassify, "NAME", "softmax, sigmoid or none; by default, softmax where the outputs are logits",
     [](Card& card, const CardValue& value) {
       card.activation = static_cast<ops::Activation>(value.choice({"auto", "softmax", "sigmoid", "none"}));
     }},
};
// clang-format on

std::string flag_of(std::string_view key) {
  std::string flag = fmt::format("--{}", key);
  std::ranges::replace(flag, '_', '-');
  return flag;
}

const KeyDefinition& definition_of(const std::string& key, const std::string& origin) {
  std::vector<std::string_view> names;
  for (const KeyDefinition& definition : kKeys) {
    if (definition.name == key) return definition;
    names.push_back(definition.name);
  }
  fail("{} has the unknown key \"{:.80}\"; a model card's keys are {}", origin, key, fmt::join(names, ", "));
}

/// Values by key. Adding never replaces, so the source that is added first wins.
using CardValues = std::map<std::string, CardValue>;

void add_overrides(const std::map<std::string, std::string>& overrides, CardValues& values) {
  for (const auto& [key, text] : overrides) {
    values.emplace(key,
                   CardValue{text, flag_of(definition_of(key, "TaskOptions::card").name), std::filesystem::path()});
  }
}

void add_card(std::string_view text, const std::string& origin, const std::optional<std::filesystem::path>& folder,
              CardValues& values) {
  nlohmann::json card = parse_card_json(text, origin);
  if (!card.is_object()) fail("{} is not a model card, which is one JSON object", origin);
  if (const auto version = card.find("version"); version != card.end()) {
    const int number = CardValue{*version, origin + ": \"version\""}.integer(1, 1'000'000);
    if (number != kCardVersion) fail("{} is a card of version {}, which needs a newer Saccade", origin, number);
    card.erase(version);
  }
  for (const auto& [key, value] : card.items()) {
    values.emplace(key, CardValue{value, fmt::format("{}: \"{}\"", origin, definition_of(key, origin).name), folder});
  }
}

void add_card_beside(const std::filesystem::path& model, CardValues& values) {
  for (const std::filesystem::path& path : card_paths(model)) {
    std::error_code ignored;
    if (path == model || !std::filesystem::exists(std::filesystem::symlink_status(path, ignored))) continue;
    add_card(read_card_text(path), path.string(), path.parent_path(), values);
  }
}

CardValues said_values(const std::filesystem::path& model, const std::map<std::string, std::string>& metadata,
                       const std::map<std::string, std::string>& overrides) {
  CardValues values;
  add_overrides(overrides, values);
  add_card_beside(model, values);
  if (const auto stored = metadata.find(std::string(kCardMetadataKey)); stored != metadata.end()) {
    add_card(stored->second, "the card in " + model.string(), std::nullopt, values);
  }
  return values;
}

void add_implied(const std::filesystem::path& model, const std::map<std::string, std::string>& metadata,
                 CardValues& values) {
  for (const auto& [key, text] : ultralytics_card(metadata)) {
    values.emplace(key, CardValue{text, fmt::format("the metadata of {}, as {},", model.string(), flag_of(key))});
  }
}

Card card_of(const CardValues& values, FamilyNames families) {
  Card card;
  if (const auto family = values.find("family"); family != values.end()) {
    card.family = families[family->second.choice({families.begin(), families.end()})];
  }
  for (const auto& [key, value] : values) definition_of(key, value.origin).read(card, value);
  return card;
}

nlohmann::json json_of(const Labels& labels) {
  if (!labels.numbered_by_id) return labels.names;
  nlohmann::json records = nlohmann::json::array();
  for (std::size_t id = 0; id < labels.names.size(); ++id) {
    if (!labels.names[id].empty()) records.push_back({{"id", id}, {"name", labels.names[id]}});
  }
  return records;
}

std::string self_contained(const CardValues& values, FamilyNames families) {
  const Card checked = card_of(values, families);
  nlohmann::json card{{"version", kCardVersion}};
  for (const auto& [key, value] : values) card[key] = key == "skeleton" ? value.skeleton_in_place().json : value.json;
  if (checked.labels) card["labels"] = json_of(*checked.labels);
  return card.dump();
}

}  // namespace

std::vector<std::filesystem::path> card_paths(const std::filesystem::path& model) {
  const std::filesystem::path shared = std::filesystem::path(model).replace_extension(".json");
  // That name is also the card of the ONNX file which it was compiled from, and whose outputs may be others.
  if (model.extension() == ".axmodel") return {model.string() + ".json", shared};
  return {shared};
}

std::vector<CardKey> card_keys(std::string_view task) {
  std::vector<CardKey> keys;
  for (const KeyDefinition& key : kKeys) {
    if ((key.tasks & bit_of(task)) == 0) continue;
    keys.push_back({std::string(key.name), flag_of(key.name), std::string(key.value), std::string(key.help)});
  }
  return keys;
}

void check_card_overrides(const std::map<std::string, std::string>& overrides, FamilyNames families) {
  CardValues values;
  add_overrides(overrides, values);
  // These may name files, and a bad file is not wrong usage.
  values.erase("labels");
  values.erase("skeleton");
  card_of(values, families);
}

std::string portable_card(const std::filesystem::path& model, FamilyNames families) {
  CardValues values;
  add_card_beside(model, values);
  return values.empty() ? std::string() : self_contained(values, families);
}

Card read_card(const std::filesystem::path& model, const std::map<std::string, std::string>& metadata,
               const std::map<std::string, std::string>& overrides, FamilyNames families) {
  CardValues values = said_values(model, metadata, overrides);
  const bool sized = values.contains("size");
  add_implied(model, metadata, values);
  Card card = card_of(values, families);
  card.size_is_from_training = card.size && !sized;
  return card;
}

std::string whole_card(const std::filesystem::path& model, const std::map<std::string, std::string>& metadata,
                       FamilyNames families) {
  CardValues values = said_values(model, metadata, {});
  add_implied(model, metadata, values);
  return self_contained(values, families);
}

std::string_view fit_name(ops::Fit fit) { return kFitNames[static_cast<int>(fit)]; }

std::string_view yuv_name(Yuv yuv) { return kYuvNames[static_cast<int>(yuv)]; }

}  // namespace saccade::models

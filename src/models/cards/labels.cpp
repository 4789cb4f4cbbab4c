// Labels in the forms in which people keep them.
#include "models/cards/labels.hpp"

#include <fmt/format.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <set>

#include "core/error.hpp"
#include "models/cards/card_value.hpp"

namespace saccade::models {
namespace {

using Json = nlohmann::json;

/// Where Ultralytics, COCO, Hugging Face, PaddleDetection and a card keep labels in a larger document.
constexpr std::array kLabelKeys{"names", "categories", "id2label", "label_list", "labels", "classes"};

bool is_json(std::string_view text) { return Json::accept(text, true); }

void name_class(Labels& labels, const CardValue& number, std::string name) {
  const auto index = static_cast<std::size_t>(number.integer(0, kMostClasses - 1));
  labels.names.resize(std::max(labels.names.size(), index + 1));
  if (!labels.names[index].empty()) fail("{} has class {} twice", number.origin, index);
  labels.names[index] = std::move(name);
}

Labels labels_of_records(const CardValue& list) {
  Labels labels{.numbered_by_id = true};
  for (const CardValue& record : list.items()) {
    if (!record.json.contains("id") || !record.json.contains("name")) record.refuse(R"(objects with "id" and "name")");
    name_class(labels, {record.json["id"], list.origin + ", an id,"},
               CardValue{record.json["name"], list.origin}.text());
  }
  return labels;
}

Labels labels_of_object(const CardValue& object) {
  Labels labels;
  const std::string origin = object.origin + ", a class index,";
  for (const auto& [key, value] : object.json.items()) {
    if (value.is_number()) {  // As torchvision's class_to_idx.
      name_class(labels, {value, origin}, key);
    } else {  // Keras has a synset before each name.
      const Json& name = value.is_array() && !value.empty() ? value.back() : value;
      name_class(labels, {key, origin}, CardValue{name, object.origin}.text());
    }
  }
  return labels;
}

Labels labels_of_document(const CardValue& document) {
  const Json& json = document.json;
  for (const char* key : kLabelKeys) {
    if (json.contains(key) && json[key].is_structured()) return labels_of_document({json[key], document.origin});
  }
  if (json.is_object()) return labels_of_object(document);
  if (json.is_array() && !json.empty() && json[0].is_object()) return labels_of_records(document);
  return {document.texts()};
}

/// Scalars stay text, so `no` and `007` are names. Aliases can repeat a node without end, so its size is counted.
Json json_of_yaml(const YAML::Node& node, int depth, std::size_t& size, const std::string& origin) {
  constexpr int kDeepestLabel = 2;
  constexpr std::size_t kLargestLabels = 64 << 20;
  size += sizeof(Json) + node.Scalar().size();
  if (size > kLargestLabels) fail("{} holds too many labels", origin);
  if (node.IsScalar() || node.IsNull() || depth == kDeepestLabel) return node.Scalar();
  Json json = node.IsMap() ? Json::object() : Json::array();
  for (const auto& item : node) {
    if (node.IsSequence()) {
      json.push_back(json_of_yaml(item, depth + 1, size, origin));
      continue;
    }
    const std::string key = json_of_yaml(item.first, kDeepestLabel, size, origin);
    if (json.contains(key)) fail("{} has the key \"{:.80}\" twice", origin, key);
    json[key] = json_of_yaml(item.second, depth + 1, size, origin);
  }
  return json;
}

Labels labels_of_yaml(const std::string& text, const std::string& origin) try {
  const YAML::Node document = YAML::Load(text);
  const auto has = [&](const char* key) { return document.IsMap() && document[key].IsDefined(); };
  const auto key = std::ranges::find_if(kLabelKeys, has);
  const bool is_bare = document.IsSequence() || has("0");
  const YAML::Node names = key != kLabelKeys.end() ? document[*key] : is_bare ? document : YAML::Node();
  if (!names.IsMap() && !names.IsSequence()) fail("{} has no list of \"names\"", origin);
  std::size_t size = 0;
  return labels_of_document({json_of_yaml(names, 0, size, origin), origin});
} catch (const YAML::Exception& error) {
  fail("{} is not valid YAML: line {}: {:.200}", origin, error.mark.line + 1, error.msg);
}

/// The lines of a text without its comments. "#" alone and "C#" are names.
std::vector<std::string> lines_of(std::string_view text) {
  std::vector<std::string> lines = pieces_of(text, text.find('\n') == std::string::npos ? '\r' : '\n');
  std::erase_if(lines, [](const std::string& line) { return line.size() > 1 && line.starts_with('#'); });
  for (std::string& line : lines) line = trimmed(line.substr(0, std::min(line.find(" # "), line.find("\t# "))));
  const auto has_text = [](const std::string& line) { return !line.empty(); };
  lines.erase(std::find_if(lines.rbegin(), lines.rend(), has_text).base(), lines.end());
  return lines;
}

/// Lines such as "0 cat", "0: cat" or "1,cat", maybe under a heading. Names such as "1 euro" and "2 euro" are not.
std::optional<Labels> labels_of_numbered_lines(std::span<const std::string> lines, const std::string& origin) {
  constexpr std::string_view kSeparators = ":,;\t ";
  const std::string heading = lower_case(lines.front());
  if (heading.size() > 2 && heading.starts_with("id") && kSeparators.find(heading[2]) != std::string::npos) {
    lines = lines.subspan(1);
  }
  Labels labels{.numbered_by_id = true};
  std::set<std::string_view> distinct;
  for (const std::string_view line : lines) {
    if (line.empty()) continue;
    const std::size_t digits = line.find_first_not_of("0123456789");
    const std::size_t name = line.find_first_not_of(kSeparators, digits);
    if (digits == 0 || digits > 6 || name == digits || name == std::string::npos) return std::nullopt;
    const std::size_t number = std::stoul(std::string(line.substr(0, digits)));
    const std::size_t latest_start = line[digits] == ' ' ? 0 : 1;
    if (labels.names.empty() ? number > latest_start : number < labels.names.size()) return std::nullopt;
    distinct.insert(line.substr(name));
    name_class(labels, {number, origin}, std::string(line.substr(name)));
  }
  const bool are_units = distinct.size() == 1 && labels.named().size() > 1;
  return distinct.empty() || are_units ? std::nullopt : std::optional(labels);
}

Labels labels_of_line(const std::string& line, const std::string& origin) {
  const std::string quoted = python_names_as_json('[' + line + ']');
  if (line.find_first_of("'\"") == 0 && is_json(quoted)) return {CardValue{quoted, origin}.texts()};
  const std::size_t separator = line.find_first_of(",;\t");
  return {separator == std::string::npos ? std::vector{line} : pieces_of(line, line[separator])};
}

Labels labels_of_file(const std::filesystem::path& path) {
  std::string text = read_card_text(path);
  const std::string origin = path.string();
  const std::string extension = lower_case(path.extension());
  const bool has_names = text.starts_with("names:") || text.find("\nnames:") != std::string::npos;
  if (extension == ".yaml" || extension == ".yml" || has_names) return labels_of_yaml(text, origin);
  // Lists of ImageNet's classes often come as Python prints them. And a plain first label may start with a bracket.
  if (looks_like_json(text) && !is_json(text) && is_json(python_names_as_json(text))) text = python_names_as_json(text);
  if (looks_like_json(text) && (extension == ".json" || is_json(text))) {
    return labels_of_document({parse_card_json(text, origin), origin});
  }
  std::vector<std::string> lines = lines_of(text);
  if (lines.empty()) fail("{} is empty, and should hold a label on each line", origin);
  if (std::optional<Labels> numbered = labels_of_numbered_lines(lines, origin)) return *std::move(numbered);
  Labels labels{std::move(lines)};
  const std::vector<std::string> named = labels.named();
  return named.size() == 1 ? labels_of_line(named[0], origin) : labels;
}

Labels labels_of_text(const CardValue& value) {
  const std::string text = value.text();
  if (looks_like_json(text)) return labels_of_document({parse_card_json(text, value.origin), value.origin});
  if (lower_case(text) == "coco" || lower_case(text) == "coco91") return {coco_labels(text.ends_with("91"))};
  const std::filesystem::path path = value.folder.value_or("") / text;
  std::error_code ignored;
  if (value.folder && std::filesystem::is_regular_file(path, ignored)) return labels_of_file(path);
  if (text.find(',') != std::string::npos) return {value.texts()};
  if (!value.folder) value.refuse("coco, coco91 or a list of names, and cannot name a file");
  fail("{}: there is no file {}; other labels are coco, coco91, or names with a comma after each", value.origin,
       path.string());
}

}  // namespace

Labels CardValue::labels() const {
  Labels labels = json.is_string() ? labels_of_text(*this) : labels_of_document(*this);
  if (labels.names.empty()) refuse("at least one name");
  return labels;
}

std::vector<std::string> Labels::named() const {
  std::vector<std::string> result = names;
  std::erase(result, "");
  return result;
}

std::optional<std::vector<std::string>> Labels::for_classes(int count) const {
  if (std::ssize(names) == count) return names;
  std::vector<std::string> in_order = named();
  return std::ssize(in_order) == count ? std::optional(std::move(in_order)) : std::nullopt;
}

}  // namespace saccade::models

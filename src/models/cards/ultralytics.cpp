#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "models/cards/card.hpp"

namespace saccade::models {
namespace {

/// JSON's escape for a character beyond the first 65536.
std::string as_surrogates(std::string_view hex_digits) {
  unsigned code = 0;
  std::from_chars(hex_digits.data(), hex_digits.data() + hex_digits.size(), code, 16);
  return fmt::format("\\u{:04x}\\u{:04x}", 0xd7c0 + (code >> 10), 0xdc00 + (code & 0x3ff));
}

/// Appends the Python string that starts at `at` as JSON, and returns where it ends.
std::size_t append_python_string(std::string_view text, std::size_t at, std::string& json) {
  const char quote = text[at++];
  json += '"';
  for (; at < text.size() && text[at] != quote; ++at) {
    if (text[at] != '\\' || at + 1 == text.size()) {
      json += text[at] == '"' ? "\\\"" : text.substr(at, 1);
    } else if (const char escaped = text[++at]; escaped == '\'') {
      json += escaped;
    } else if (escaped == 'U') {
      const std::string_view digits = text.substr(at + 1, 8);
      json += as_surrogates(digits);
      at += digits.size();
    } else {
      json += escaped == 'x' ? "\\u00" : text.substr(at - 1, 2);
    }
  }
  json += '"';
  return at + 1;
}

/// Of a list or a tuple.
std::string without_brackets(std::string text) {
  std::erase_if(text, [](char c) { return std::string_view("[]()").find(c) != std::string_view::npos; });
  return text;
}

}  // namespace

std::string python_names_as_json(std::string_view text) {
  std::string json;
  for (std::size_t at = 0; at < text.size();) {
    const std::size_t digits = std::min(text.find_first_not_of("0123456789", at), text.size()) - at;
    if (text[at] == '\'' || text[at] == '"') {
      at = append_python_string(text, at, json);
    } else if (digits > 0) {
      json += fmt::format("\"{}\"", text.substr(at, digits));
      at += digits;
    } else {
      json += text[at++];
    }
  }
  return json;
}

std::map<std::string, std::string> ultralytics_card(const std::map<std::string, std::string>& metadata) {
  const auto entry = [&](const char* key) { return metadata.contains(key) ? metadata.at(key) : ""; };
  std::map<std::string, std::string> card;
  if (!entry("names").empty()) card["labels"] = python_names_as_json(entry("names"));
  if (!entry("kpt_shape").empty()) card["keypoint_shape"] = without_brackets(entry("kpt_shape"));

  const std::string task = entry("task");
  const bool is_finished = entry("end2end") == "True" || entry("args").find("'nms': True") != std::string::npos;
  if (entry("head") == "RTDETRDecoder") card["family"] = "rt-detr";
  // Older exports of RT-DETR do not name their head, and are told from YOLO by their outputs.
  if (task == "pose" || task == "segment" || task == "obb") {
    card["family"] = fmt::format("{}-{}", is_finished ? "end-to-end" : "yolov8", task == "segment" ? "seg" : task);
  }
  if (entry("names").empty()) return card;
  if (task == "detect") card["score"] = "0.25";  // That of `predict`, for RT-DETR too.
  if (entry("stride").empty()) return card;
  if (task == "classify") card.insert({{"family", "classifier"}, {"scale", "1/255"}});
  card.insert({{"channel_order", "rgb"}, {"size_multiple", entry("stride")}, {"crop_fraction", "1"}});
  // The older YOLOv5 repository names no task. Its classifiers keep ImageNet's normalisation, and resize with OpenCV.
  if (task.empty()) card["antialias"] = "no";
  const std::string size = entry("imgsz");
  const std::size_t comma = size.find(',');
  if (size.starts_with('[') && size.ends_with(']') && comma != std::string::npos) {
    card["size"] = size.substr(comma + 1, size.size() - comma - 2) + 'x' + size.substr(1, comma - 1);
  }
  return card;
}

}  // namespace saccade::models

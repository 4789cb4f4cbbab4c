#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "models/cards/card.hpp"

// Reading one value of a card. A flag's value is a JSON string, so a string may stand for a number or a list.
namespace saccade::models {

std::string_view trimmed(std::string_view text);
/// Of ASCII letters alone.
std::string lower_case(std::string text);
/// Each is trimmed. A separator at the end adds no piece.
std::vector<std::string> pieces_of(std::string_view text, char separator);
bool looks_like_json(std::string_view text);

/// A text file of a card, without a byte order mark.
std::string read_card_text(const std::filesystem::path& path);

/// Refuses repeated keys. `origin` names the text in messages.
nlohmann::json parse_card_json(std::string_view text, const std::string& origin);

struct CardValue {
  nlohmann::json json;
  std::string origin;  ///< Such as `--mean` or `yolo.json: "mean"`.
  /// What the name of a file is relative to. None in a model's metadata, which has no business reading files.
  std::optional<std::filesystem::path> folder;

  [[noreturn]] void refuse(std::string_view wanted) const;

  [[nodiscard]] std::string text() const;
  /// The position of the value among `words`, whatever its case.
  [[nodiscard]] std::size_t choice(const std::vector<std::string_view>& words) const;
  [[nodiscard]] bool boolean() const;
  [[nodiscard]] double number(double least, double most) const;
  [[nodiscard]] int integer(int least, int most) const;
  [[nodiscard]] std::vector<CardValue> items() const;
  [[nodiscard]] std::vector<std::string> texts() const;
  [[nodiscard]] PerChannel per_channel(bool positive) const;
  [[nodiscard]] ops::Size size() const;
  [[nodiscard]] Labels labels() const;
  /// With the contents of a skeleton's file in place of its name.
  [[nodiscard]] CardValue skeleton_in_place() const;
  [[nodiscard]] PafSkeleton skeleton() const;
};

}  // namespace saccade::models

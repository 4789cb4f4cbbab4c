#pragma once

#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// What a program that offers cards to its users needs to know about them.
namespace saccade::models {

/// What a card's "family" may be.
using FamilyNames = std::span<const std::string_view>;

struct CardKey {
  std::string name;   ///< As in a card file and in TaskOptions::card.
  std::string flag;   ///< Such as "--channel-order".
  std::string value;  ///< Stands for the value in help text.
  std::string help;
};

/// The keys that mean something for the task of this name.
std::vector<CardKey> card_keys(std::string_view task);

/// Throws where a key or value of TaskOptions::card is wrong whatever the model.
void check_card_overrides(const std::map<std::string, std::string>& overrides, FamilyNames families);

/// The metadata entry under which a model or an engine file may carry its card, as JSON.
constexpr std::string_view kCardMetadataKey = "saccade.card";

/// The files that are taken for a model's cards, whether or not they exist. The first has the last word.
std::vector<std::filesystem::path> card_paths(const std::filesystem::path& model);

/// The checked card that lies beside a model, as JSON that refers to no other file. Empty where there is none.
std::string portable_card(const std::filesystem::path& model, FamilyNames families);

}  // namespace saccade::models

#pragma once

#include "models/cards/keys.hpp"
#include "tasks/task.hpp"

// As models/cards/keys.hpp has them, for the families that there are.
namespace saccade::tasks {

using models::card_paths;
using models::CardKey;
using models::kCardMetadataKey;

std::vector<CardKey> card_keys(Task task);
void check_card_overrides(const std::map<std::string, std::string>& overrides);
std::string portable_card(const std::filesystem::path& model);

}  // namespace saccade::tasks

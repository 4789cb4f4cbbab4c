#pragma once

#include "models/cards/card.hpp"
#include "tasks/card_keys.hpp"

// As models/cards/card.hpp has them, for the families that there are.
namespace saccade::tasks {

using models::Card;
using models::kCocoClasses;
using models::kCocoIds;
using models::kLongestInputSide;
using models::kMostClasses;
using models::kYolov5Anchors;
using models::kYolov7Anchors;
using models::PerChannel;
using models::Yuv;

Card read_card(const std::filesystem::path& model, const std::map<std::string, std::string>& metadata,
               const std::map<std::string, std::string>& overrides);
std::string whole_card(const std::filesystem::path& model, const std::map<std::string, std::string>& metadata);

}  // namespace saccade::tasks

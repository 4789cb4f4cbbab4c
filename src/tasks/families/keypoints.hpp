#pragma once

#include "tasks/family.hpp"

namespace saccade::tasks {

/// For a one-stage pose model: gives the reading its skeleton, and keypoints that lack only their fields. False where
/// the card has another number of parts.
bool settle_keypoints(const Card& card, models::KeypointShape shape, Reading& reading);

}  // namespace saccade::tasks

#include "tasks/families/keypoints.hpp"

namespace saccade::tasks {

bool settle_keypoints(const Card& card, models::KeypointShape shape, Reading& reading) {
  // These models place every part, seen or not, and the confidence is the probability that it is seen.
  constexpr float kLikelySeen = 0.5F;
  if (shape.parts < 1 || shape.parts > models::kMostYoloParts) return false;
  reading.has_classes = false;
  reading.keypoints =
      ops::Keypoints{.parts = shape.parts, .has_confidence = shape.values == 3, .threshold = kLikelySeen};
  reading.skeleton = card.skeleton ? card.skeleton->skeleton : models::coco17_skeleton();
  if (!card.skeleton && std::ssize(reading.skeleton.parts) != shape.parts) {
    reading.skeleton = {"numbered"};
    for (int part = 0; part < shape.parts; ++part) reading.skeleton.parts.push_back(std::to_string(part));
  }
  return std::ssize(reading.skeleton.parts) == shape.parts;
}

}  // namespace saccade::tasks

#pragma once

#include <array>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "models/cards/skeletons.hpp"

// From the keypoints that a model gives to those that a user asks for.
namespace saccade::tasks {

using models::coco17_skeleton;

/// Without bones.
Skeleton parts_with_prefix(const Skeleton& skeleton, std::string_view prefix);

/// From one skeleton's keypoints to another's, by name. A missing neck or mid-hip lies between its two sides.
class PartMapping {
 public:
  PartMapping(const Skeleton& from, const Skeleton& to);

  Column<Keypoint> operator()(const Column<Keypoint>& keypoints) const;
  [[nodiscard]] const std::vector<std::string>& lacking() const { return lacking_; }

 private:
  std::vector<std::array<int, 2>> sources_;  ///< Each part is the mean of two, which are mostly the same one.
  std::vector<std::string> lacking_;
};

/// OpenPose's 70 points, from the 468 of MediaPipe's mesh or the 68 of a whole-body model.
std::vector<Keypoint> openpose_face(std::span<const Keypoint> face);

}  // namespace saccade::tasks

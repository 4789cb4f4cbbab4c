#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "saccade/paf.hpp"
#include "saccade/results.hpp"

namespace saccade::models {

/// Of a face, in iBUG's scheme and in a whole-body model.
constexpr int kFaceParts = 68;

/// A skeleton, and where a model's affinity fields hold its limbs.
struct PafSkeleton {
  Skeleton skeleton;
  std::vector<ops::Limb> limbs;  ///< In the order of assembly.

  /// A limb that starts people is a bone too.
  void add(const ops::Limb& limb);
  [[nodiscard]] int affinity_channels() const;
};

std::span<const PafSkeleton> known_skeletons();
/// The keypoints of the COCO data set, which YOLO pose models give.
Skeleton coco17_skeleton();
/// Case and punctuation do not count: "BODY_25" is "body25". Null where none has the name.
const PafSkeleton* find_skeleton(std::string_view name);

/// That of a model with so many keypoints and no card: COCO's 17, Halpe's 26, COCO-WholeBody's 133 or a hand's 21. Any
/// other number of parts is numbered, and has no bones.
Skeleton usual_skeleton(int parts);
/// "coco17", "coco18" or "body25". Throws for any other.
Skeleton skeleton_named(std::string_view name);

}  // namespace saccade::models

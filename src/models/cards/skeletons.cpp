#include "models/cards/skeletons.hpp"

#include <algorithm>
#include <array>
#include <cctype>

#include "core/error.hpp"
#include "ops/paf/paf.hpp"

namespace saccade::models {
namespace {

PafSkeleton skeleton_of(std::string name, std::vector<std::string> parts, std::span<const ops::Limb> limbs) {
  PafSkeleton result{{std::move(name), std::move(parts)}};
  for (const ops::Limb& limb : limbs) result.add(limb);
  return result;
}

/// The wrist, then four parts for each finger from the thumb on, root to tip.
void add_hand(Skeleton& skeleton, const std::string& prefix) {
  const auto wrist = static_cast<int>(skeleton.parts.size());
  skeleton.parts.push_back(prefix + "wrist");
  for (const char* finger : {"thumb", "index", "middle", "ring", "little"}) {
    for (int joint = 1; joint <= 4; ++joint) {
      const auto part = static_cast<int>(skeleton.parts.size());
      skeleton.bones.emplace_back(joint == 1 ? wrist : part - 1, part);
      skeleton.parts.push_back(fmt::format("{}{}_{}", prefix, finger, joint));
    }
  }
}

/// Each is joined to the ankle of its side.
void add_feet(Skeleton& skeleton, std::initializer_list<std::string_view> parts) {
  for (const std::string_view part : parts) {
    const auto ankle = std::ranges::find(skeleton.parts, part.starts_with("left") ? "left_ankle" : "right_ankle");
    skeleton.bones.emplace_back(ankle - skeleton.parts.begin(), skeleton.parts.size());
    skeleton.parts.emplace_back(part);
  }
}

void add_numbered(Skeleton& skeleton, std::string_view prefix, int count) {
  for (int k = 0; k < count; ++k) skeleton.parts.push_back(fmt::format("{}{}", prefix, k));
}

Skeleton halpe26_skeleton() {
  Skeleton skeleton = coco17_skeleton();
  skeleton.name = "halpe26";
  skeleton.parts.insert(skeleton.parts.end(), {"head", "neck", "mid_hip"});
  skeleton.bones.insert(skeleton.bones.end(), {{17, 18}, {18, 19}});
  add_feet(skeleton, {"left_big_toe", "right_big_toe", "left_small_toe", "right_small_toe", "left_heel", "right_heel"});
  return skeleton;
}

Skeleton whole_body_skeleton() {
  Skeleton skeleton = coco17_skeleton();
  skeleton.name = "wholebody133";
  add_feet(skeleton, {"left_big_toe", "left_small_toe", "left_heel", "right_big_toe", "right_small_toe", "right_heel"});
  add_numbered(skeleton, "face_", kFaceParts);
  add_hand(skeleton, "left_hand_");
  add_hand(skeleton, "right_hand_");
  return skeleton;
}

std::string plain_name(std::string_view name) {
  std::string plain;
  for (const unsigned char c : name) {
    if (c != '_' && c != '-') plain += static_cast<char>(std::tolower(c));
  }
  return plain;
}

}  // namespace

void PafSkeleton::add(const ops::Limb& limb) {
  limbs.push_back(limb);
  if (limb.starts_person) skeleton.bones.emplace_back(limb.from, limb.to);
}

int PafSkeleton::affinity_channels() const {
  int last = 0;
  for (const ops::Limb& limb : limbs) last = std::max({last, limb.x_channel, limb.y_channel});
  return last + 1;
}

std::span<const PafSkeleton> known_skeletons() {
  // clang-format off
  static const std::array skeletons{
      skeleton_of("coco18",
                  {"nose", "neck", "right_shoulder", "right_elbow", "right_wrist", "left_shoulder", "left_elbow",
                   "left_wrist", "right_hip", "right_knee", "right_ankle", "left_hip", "left_knee", "left_ankle",
                   "right_eye", "left_eye", "right_ear", "left_ear"},
                  ops::paf::coco18_limbs()),
      skeleton_of("body25",
                  {"nose", "neck", "right_shoulder", "right_elbow", "right_wrist", "left_shoulder", "left_elbow",
                   "left_wrist", "mid_hip", "right_hip", "right_knee", "right_ankle", "left_hip", "left_knee",
                   "left_ankle", "right_eye", "left_eye", "right_ear", "left_ear", "left_big_toe", "left_small_toe",
                   "left_heel", "right_big_toe", "right_small_toe", "right_heel"},
                  ops::paf::body25_limbs())};
  // clang-format on
  return skeletons;
}

Skeleton coco17_skeleton() {
  // clang-format off
  return {"coco17",
          {"nose", "left_eye", "right_eye", "left_ear", "right_ear", "left_shoulder", "right_shoulder", "left_elbow",
           "right_elbow", "left_wrist", "right_wrist", "left_hip", "right_hip", "left_knee", "right_knee",
           "left_ankle", "right_ankle"},
          {{0, 1}, {0, 2}, {1, 3}, {2, 4}, {3, 5}, {4, 6}, {5, 6}, {5, 7}, {7, 9}, {6, 8}, {8, 10}, {5, 11}, {6, 12},
           {11, 12}, {11, 13}, {13, 15}, {12, 14}, {14, 16}}};
  // clang-format on
}

const PafSkeleton* find_skeleton(std::string_view name) {
  const std::string plain = plain_name(name);
  for (const PafSkeleton& known : known_skeletons()) {
    if (known.skeleton.name == plain) return &known;
  }
  return nullptr;
}

Skeleton usual_skeleton(int parts) {
  Skeleton hand{"hand21"};
  add_hand(hand, "");
  for (const Skeleton& known : {coco17_skeleton(), halpe26_skeleton(), whole_body_skeleton(), hand}) {
    if (std::ssize(known.parts) == parts) return known;
  }
  Skeleton numbered{"numbered"};
  add_numbered(numbered, "", parts);
  return numbered;
}

Skeleton skeleton_named(std::string_view name) {
  if (const PafSkeleton* known = find_skeleton(name)) return known->skeleton;
  if (plain_name(name) != "coco17") fail("keypoints are coco17, coco18 or body25, not '{:.80}'", name);
  return coco17_skeleton();
}

}  // namespace saccade::models

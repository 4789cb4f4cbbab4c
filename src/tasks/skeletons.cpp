#include "tasks/skeletons.hpp"

#include <algorithm>

namespace saccade::tasks {
namespace {

/// Missing unless all are there.
Keypoint mean_of(std::span<const Keypoint> keypoints, std::span<const int> parts) {
  Keypoint mean{0, 0, keypoints[parts[0]].confidence};
  for (const int part : parts) {
    mean = {mean.x + keypoints[part].x, mean.y + keypoints[part].y,
            std::min(mean.confidence, keypoints[part].confidence)};
  }
  const auto count = static_cast<float>(parts.size());
  return mean.confidence > 0 ? Keypoint{mean.x / count, mean.y / count, mean.confidence} : Keypoint{};
}

}  // namespace

Skeleton parts_with_prefix(const Skeleton& skeleton, std::string_view prefix) {
  Skeleton some;
  std::ranges::copy_if(skeleton.parts, std::back_inserter(some.parts),
                       [&](const std::string& part) { return part.starts_with(prefix); });
  return some;
}

PartMapping::PartMapping(const Skeleton& from, const Skeleton& to) {
  const auto index_of = [&](const std::string& name) {
    const auto found = std::ranges::find(from.parts, name);
    return found != from.parts.end() ? static_cast<int>(found - from.parts.begin()) : -1;
  };
  for (const std::string& part : to.parts) {
    std::array source{index_of(part), index_of(part)};
    if (source[0] < 0 && part == "neck") source = {index_of("left_shoulder"), index_of("right_shoulder")};
    if (source[0] < 0 && part == "mid_hip") source = {index_of("left_hip"), index_of("right_hip")};
    if (std::ranges::min(source) < 0) lacking_.push_back(part);
    sources_.push_back(source);
  }
}

Column<Keypoint> PartMapping::operator()(const Column<Keypoint>& keypoints) const {
  const std::size_t rows = keypoints.values.size() / keypoints.width;
  Column<Keypoint> mapped{sources_.size()};
  mapped.values.reserve(rows * mapped.width);
  for (std::size_t row = 0; row < rows; ++row) {
    for (const std::array<int, 2>& source : sources_) {
      mapped.values.push_back(std::ranges::min(source) >= 0 ? mean_of(keypoints.row(row), source) : Keypoint{});
    }
  }
  return mapped;
}

std::vector<Keypoint> openpose_face(std::span<const Keypoint> face) {
  // The vertices of the mesh that lie nearest to iBUG's 68 points: the jaw, the brows, the nose, the eyes and the lips.
  // clang-format off
  constexpr std::array<int, models::kFaceParts> kVertices{
      127, 234, 93, 132, 58, 136, 150, 176, 152, 400, 379, 365, 288, 361, 323, 454, 356,
      70, 63, 105, 66, 107, 336, 296, 334, 293, 300,
      168, 197, 5, 4, 75, 97, 2, 326, 305,
      33, 160, 158, 133, 153, 144, 362, 385, 387, 263, 373, 380,
      61, 39, 37, 0, 267, 269, 291, 405, 314, 17, 84, 181, 78, 82, 13, 312, 308, 317, 14, 87};
  // clang-format on
  std::vector<Keypoint> points(face.begin(), face.end());
  if (face.size() != models::kFaceParts) {
    points.clear();
    for (const int vertex : kVertices) points.push_back(vertex < std::ssize(face) ? face[vertex] : Keypoint{});
  }
  // Neither has pupils: they are put amid the eyelids.
  points.push_back(mean_of(points, std::array{37, 38, 40, 41}));
  points.push_back(mean_of(points, std::array{43, 44, 46, 47}));
  return points;
}

}  // namespace saccade::tasks

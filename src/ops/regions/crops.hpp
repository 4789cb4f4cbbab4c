// The geometry of crops. The CPU and the GPU share it.
#pragma once

#include "ops/regions/crop_rule.hpp"

namespace saccade::ops {

/// A turned rectangle of the picture. One of no width stands for none.
struct Patch {
  Spot centre;
  float width;
  float height;
  Spot across{1, 0};  ///< The direction of its rows, of length 1.
};

SACCADE_PORTABLE Spot difference(Spot to, Spot from) { return {to.x - from.x, to.y - from.y}; }
SACCADE_PORTABLE float length_of(Spot v) { return sqrtf(v.x * v.x + v.y * v.y); }
SACCADE_PORTABLE Spot moved(Spot from, Spot by, float times) { return {from.x + by.x * times, from.y + by.y * times}; }

/// The direction of a crop's rows, if `line` is to point along `angle` in it.
SACCADE_PORTABLE Spot across_for(Spot line, float angle) {
  const float length = length_of(line);
  if (!(length > 0)) return {1, 0};
  const float cosine = cosf(angle) / length;
  const float sine = sinf(angle) / length;
  return {line.x * cosine + line.y * sine, line.y * cosine - line.x * sine};
}

constexpr float kUpwards = -1.5707963F;

/// One row of a region, in pixels of the picture.
struct PlacedRow {
  const RowLayout& layout;
  const Region& region;
  const float* row;

  [[nodiscard]] bool has(int part) const { return part >= 0 && row[layout.keypoints + 3 * part + 2] > 0; }

  [[nodiscard]] Spot keypoint(int part) const {
    const float* values = row + layout.keypoints + 3 * part;
    return region.to_picture(values[0] * layout.keypoint_unit, values[1] * layout.keypoint_unit);
  }

  /// 0 unless both were found.
  [[nodiscard]] float distance(int from, int to) const {
    return has(from) && has(to) ? length_of(difference(keypoint(to), keypoint(from))) : 0;
  }

  /// For an upright region.
  [[nodiscard]] Patch clipped_box() const {
    const auto corner = [&](int at) {
      const Spot spot = region.to_picture(row[layout.box + at], row[layout.box + at + 1]);
      return Spot{clamped(spot.x, 0.0F, widen(region.picture_width)),
                  clamped(spot.y, 0.0F, widen(region.picture_height))};
    };
    const Spot size = difference(corner(2), corner(0));
    return {moved(corner(0), size, 0.5F), size.y > 0 ? size.x : 0, size.y};
  }

  [[nodiscard]] Patch box() const {
    const float* box = row + layout.box;
    return {region.to_picture((box[0] + box[2]) / 2, (box[1] + box[3]) / 2),
            (box[2] - box[0]) * length_of(region.to_picture.across),
            (box[3] - box[1]) * length_of(region.to_picture.down)};
  }
};

SACCADE_PORTABLE Patch around_box(const CropRule& rule, const PlacedRow& row, Patch box) {
  const BoxCrop& crop = rule.box;
  if (!(box.width > 0)) return {};
  if (crop.from != crop.to)
    box.across = across_for(difference(row.keypoint(crop.to), row.keypoint(crop.from)), crop.angle);
  box.centre = moved(box.centre, {box.across.y, -box.across.x}, crop.rise * box.height);
  if (crop.keeps_aspect) {
    const float aspect = widen(rule.input_width) / widen(rule.input_height);
    box.width = larger(box.width, box.height * aspect);
    box.height = box.width / aspect;
  }
  return {box.centre, box.width * crop.margin, box.height * crop.margin, box.across};
}

/// A search for a palm or a face looks at this many times the side that its landmarks are likely to need, since the
/// body's keypoints are coarse, and detectors have learnt from pictures with surroundings.
constexpr float kSearchMargin = 1.5F;

SACCADE_PORTABLE Patch around_hand(const CropRule& rule, const PlacedRow& row, int side) {
  // A hand is about 0.7 of a forearm long, and its middle lies half of that beyond the wrist. An arm that points at the
  // camera looks short, so the longest of three measures counts.
  constexpr float kBeyondWrist = 0.3F;
  constexpr float kSideInForearms = 1.3F;
  constexpr float kForearmInUpperArms = 0.9F;
  constexpr float kForearmInShoulders = 0.7F;
  const int wrist = rule.parts[3 * side];
  const int elbow = rule.parts[3 * side + 1];
  const int shoulder = rule.parts[3 * side + 2];
  if (!row.has(wrist)) return {};
  const float forearm = larger(larger(row.distance(wrist, elbow), kForearmInUpperArms * row.distance(elbow, shoulder)),
                               kForearmInShoulders * row.distance(rule.parts[2], rule.parts[5]));
  const Spot line = row.has(elbow) ? difference(row.keypoint(wrist), row.keypoint(elbow)) : Spot{};
  const float size = forearm * kSideInForearms * kSearchMargin;
  return {moved(row.keypoint(wrist), line, kBeyondWrist), size, size, across_for(line, kUpwards)};
}

SACCADE_PORTABLE Patch around_head(const CropRule& rule, const PlacedRow& row) {
  // From ear to ear is a face's width, and from eye to eye 0.42 of it. Landmarks need about 1.6 widths.
  constexpr float kWidthInEyeDistances = 2.4F;
  constexpr float kSideInWidths = 1.6F;
  constexpr int kHeadParts = 5;
  constexpr int kFrontParts = 3;
  const int right_eye = rule.parts[0];
  const int left_eye = rule.parts[1];
  float width = kWidthInEyeDistances * row.distance(right_eye, left_eye);
  Spot sum{};
  int found = 0;
  for (int k = 0; k < kFrontParts; ++k) {
    if (!row.has(rule.parts[k])) continue;
    sum = moved(sum, row.keypoint(rule.parts[k]), 1);
    ++found;
  }
  if (found == 0) return {};
  for (int k = 0; k < kHeadParts; ++k) {
    for (int other = 0; other < k; ++other) width = larger(width, row.distance(rule.parts[k], rule.parts[other]));
  }
  // In profile the eyes nearly cover each other, and their line says little.
  const bool faces_us = row.distance(right_eye, left_eye) > width / (2 * kWidthInEyeDistances);
  const Spot line = faces_us ? difference(row.keypoint(left_eye), row.keypoint(right_eye)) : Spot{};
  const float size = width * kSideInWidths * kSearchMargin;
  return {moved({}, sum, 1 / widen(found)), size, size, across_for(line, 0)};
}

/// The middle of a region that was searched in vain.
SACCADE_PORTABLE Patch middle_of(const Region& region) {
  const Affine& map = region.to_picture;
  const float size = length_of(map.across) * widen(region.columns.size) / kSearchMargin;
  return {map(widen(region.columns.size) / 2, widen(region.rows.size) / 2), size, size, across_for(map.across, 0)};
}

SACCADE_PORTABLE CropOrigin origin_of(const CropRule& rule, int region, int candidate) {
  const int sides = rule.source == CropSource::Hands ? 2 : 1;
  return {region, candidate / sides, candidate % sides};
}

/// For one of the rule's candidates among a region's `count` rows. False where it shows nothing.
SACCADE_PORTABLE bool make_crop(const CropRule& rule, const Region& parent, const float* rows, int count,
                                const CropOrigin& origin, Region& crop) {
  if (parent.is_spare()) return false;
  const PlacedRow row{rule.layout, parent, rows + static_cast<i64>(origin.row) * rule.layout.width};
  Patch patch{};
  if (rule.source == CropSource::Boxes) patch = around_box(rule, row, row.clipped_box());
  if (rule.source == CropSource::Hands) patch = around_hand(rule, row, origin.side);
  if (rule.source == CropSource::Heads) patch = around_head(rule, row);
  if (rule.source == CropSource::Searches) patch = count > 0 ? around_box(rule, row, row.box()) : middle_of(parent);
  if (!(patch.width > 0 && patch.width + patch.height < infinity())) return false;

  const Spot across = moved({}, patch.across, patch.width / widen(rule.input_width));
  const Spot down = moved({}, {-patch.across.y, patch.across.x}, patch.height / widen(rule.input_height));
  crop = parent;
  crop.columns = {parent.picture_width, 0, rule.input_width, 0};
  crop.rows = {parent.picture_height, 0, rule.input_height, 0};
  const float shift = rule.box.centres_on_pixels ? 0.5F : 0;
  const Spot left_middle = moved(moved(patch.centre, {1, 1}, shift), across, -widen(rule.input_width) / 2 - shift);
  crop.to_picture = {moved(left_middle, down, -widen(rule.input_height) / 2 - shift), across, down};
  return true;
}

}  // namespace saccade::ops

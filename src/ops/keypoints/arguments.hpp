#pragma once

#include "ops/keypoints/blaze_head.hpp"
#include "ops/regions/rows.hpp"

namespace saccade::ops {

/// A block works on an item of the batch.
constexpr int kKeypointThreads = 576;

template <typename AnyHead>
SACCADE_PORTABLE AnyHead head_of_item(AnyHead head, int item) {
  head.first = head.first.of_item(item);
  head.second = head.second.of_item(item);
  return head;
}

struct CropHeadArguments {
  CropHead head;
  CropThresholds thresholds;
  RowBuffer results;
};

struct BlazeHeadArguments {
  BlazeHead head;
  BlazeThresholds thresholds;
  RowBuffer results;
  const Region* regions;
  float* scores;  ///< For each anchor of each item.
};

}  // namespace saccade::ops

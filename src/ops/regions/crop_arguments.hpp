// What the kernels take that feed a stage with crops. Only they know how many there are.
#pragma once

#include "ops/regions/crop_rule.hpp"

namespace saccade::ops {

/// One pass then lists the crops of a crowded batch.
constexpr int kCropThreads = 256;
constexpr int kMostBatchSizes = 8;

/// A stage's regions, with the rows that it found in each.
struct FoundRows {
  const Region* regions;
  RowBuffer rows;
  int count;  ///< Of regions. With `counted`, the room for them.
  const int* counted = nullptr;
};

/// All the crops of one run.
struct CropList {
  int capacity;
  int* count;  ///< It may be above the capacity: then the rest are left out.
  int* done;   ///< How many the network has seen.
  Region* regions;
  RowBuffer rows;
  // For the host, in pinned memory.
  int* host_count;
  Affine* host_maps;
  CropOrigin* host_origins;
  RowBuffer host_rows;
};

struct ListCropsArguments {
  CropRule rule;
  FoundRows parent;
  CropList list;
  Region* batch;  ///< Gets the first crops.
  /// The graph has a branch for each of these rising sizes of batch. The first that holds all crops runs, or else the
  /// last, again and again.
  int size_count;
  int sizes[kMostBatchSizes];
  u64 conditions[kMostBatchSizes];
};

struct CollectCropsArguments {
  CropList list;
  Region* batch;  ///< Gets the next crops.
  RowBuffer batch_rows;
  int size;
  bool loops;
  u64 condition;
};

}  // namespace saccade::ops

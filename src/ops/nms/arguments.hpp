// What the host and the NMS kernels agree on.
#pragma once

#include "ops/nms/problem.hpp"

namespace saccade::ops {

/// What NMS kept.
struct NmsSelection {
  Rank* ranks;  ///< [segments, count], best first.
  int* counts;  ///< [segments]: how many ranks mean anything.
};

/// Every kernel takes this, and uses the part that it needs.
struct NmsArguments {
  NmsProblem problem;
  NmsSelection selection;
  NmsRows rows;
  Rank* spare;         ///< As large as the selection's ranks. Sorting goes back and forth between the two.
  u64* progress;       ///< For each segment: chunks settled << 32 | boxes kept.
  u32* tickets;        ///< How many chunks have been handed out.
  float* best_scores;  ///< [images, count]
  int* best_classes;   ///< [images, count]
  int run;             ///< The length of the sorted runs that a merge starts from.
  bool in_spare;       ///< Where those runs, or the sorted whole, are.
  bool writes_rows;    ///< There is one segment, so the block that selects knows where its rows go.
};

constexpr int kNmsMostThreads = 1024;
constexpr int kNmsPlainThreads = 256;  ///< For the kernels without dynamic shared memory.
/// Two merges then sort 262,144 boxes.
constexpr int kNmsMergeWays = 16;
constexpr int kNmsEntryBytes = 48;
constexpr int kNmsKeptTile = 256;  ///< Kept boxes are read this many at a time.

}  // namespace saccade::ops

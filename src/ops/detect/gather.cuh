#pragma once

#include "ops/detect/gather.hpp"

namespace saccade::ops {

SACCADE_DEVICE void gather_in_block(const GatherArguments& arguments, int item) {
  const int kept = arguments.kept[item];
  const int pieces = 1 + arguments.keypoints.parts;
  for (i64 k = threadIdx.x; k < i64{kept} * pieces; k += blockDim.x) {
    write_piece(arguments, item, static_cast<int>(k / pieces), static_cast<int>(k % pieces));
  }
  if (threadIdx.x == 0) arguments.results.counts[item] = kept;
}

}  // namespace saccade::ops

#include "ops/keypoints/arguments.hpp"

namespace saccade::ops {

extern "C" __global__ void __launch_bounds__(kKeypointThreads)
    decode_crops(const __grid_constant__ CropHeadArguments arguments) {
  wait_for_inputs();
  release_dependents();
  const CropHead head = head_of_item(arguments.head, blockIdx.x);
  float* row = arguments.results.row(blockIdx.x);
  decode_share(head, threadIdx.x / kTeamSize, kKeypointThreads / kTeamSize, row);
  __syncthreads();
  if (threadIdx.x >= kTeamSize) return;
  const int count = finish_row(head, arguments.thresholds, row);
  if (threadIdx.x == 0) arguments.results.counts[blockIdx.x] = count;
}

extern "C" __global__ void __launch_bounds__(kKeypointThreads)
    decode_anchors(const __grid_constant__ BlazeHeadArguments arguments) {
  wait_for_inputs();
  release_dependents();
  const BlazeHead head = head_of_item(arguments.head, blockIdx.x);
  float* scores = arguments.scores + static_cast<i64>(blockIdx.x) * head.anchors();
  score_anchors(head, arguments.thresholds.score, threadIdx.x, kKeypointThreads, scores);
  __syncthreads();
  if (threadIdx.x >= kTeamSize) return;
  const int count = blend_anchors(head, arguments.thresholds, arguments.regions[blockIdx.x].is_crop(), scores,
                                  arguments.results.row(blockIdx.x));
  if (threadIdx.x == 0) arguments.results.counts[blockIdx.x] = count;
}

}  // namespace saccade::ops

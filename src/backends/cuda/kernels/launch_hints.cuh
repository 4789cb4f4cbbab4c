// What a GEMM does for the layers after it. tuning/ decides the hints.
#pragma once

#include "gpu/prelude.cuh"
#include "kernels/arguments.cuh"

/// For the first `threads` of every block, which share out the lines to prefetch.
SACCADE_DEVICE void prefetch_weights(const saccade::kernels::LaunchHints& hints, u32 thread, u32 threads) {
  using saccade::kernels::kCacheLineBytes, saccade::kernels::kMostPrefetchedRuns;
#pragma unroll 1
  for (int i = 0; i < kMostPrefetchedRuns && hints.prefetches[i].lines != 0; ++i) {
    const auto [first, lines] = hints.prefetches[i];
    // A warp takes 32 lines at a time, and the blocks take turns.
#pragma unroll 1
    for (u32 line = (thread / 32 * gridDim.x + blockIdx.x) * 32 + thread % 32; line < lines;
         line += gridDim.x * threads) {
      prefetch_to_l2(static_cast<const u8*>(hints.weights) + u64{first + line} * kCacheLineBytes);
    }
  }
}

// Brings weights to the L2 cache before they are needed. tuning/weight_prefetch.cpp decides which.
#pragma once

#include "gpu/prelude.cuh"
#include "kernels/arguments.cuh"

/// The first `threads` of every block share out the lines.
SACCADE_DEVICE void prefetch_weights(const saccade::kernels::GemmArguments& arguments, u32 thread, u32 threads) {
  using saccade::kernels::kCacheLineBytes, saccade::kernels::kMostPrefetchedRuns;
  const saccade::kernels::WeightPrefetch& prefetch = arguments.prefetch;
#pragma unroll 1
  for (int run = 0; run < kMostPrefetchedRuns && prefetch.runs[run].lines != 0; ++run) {
    const u8* first = static_cast<const u8*>(prefetch.weights) + u64{prefetch.runs[run].first_line} * kCacheLineBytes;
#pragma unroll 1
    for (u32 line = blockIdx.x * threads + thread; line < prefetch.runs[run].lines; line += gridDim.x * threads) {
      prefetch_to_l2(first + u64{line} * kCacheLineBytes);
    }
  }
}

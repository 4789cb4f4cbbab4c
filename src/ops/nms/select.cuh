// All that most detectors need of NMS. Alone, it compiles in half the time of nms.cuh.
#pragma once

#include "ops/nms/arguments.hpp"
#include "ops/nms/chunk.cuh"
#include "ops/nms/sort.cuh"

namespace saccade::ops {

/// Puts the ranks of the candidates into `sorter`, in any order, and counts them.
template <typename T, int kLoadsInFlight = 12>
SACCADE_DEVICE void gather_candidates(const NmsProblem& problem, i64 segment, BlockSorter& sorter, u32* count) {
  const T* scores = static_cast<const T*>(problem.scores) + segment * problem.count;
  for (u32 first = threadIdx.x; first < problem.count; first += kLoadsInFlight * blockDim.x) {
    T loaded[kLoadsInFlight];
#pragma unroll
    for (int k = 0; k < kLoadsInFlight; ++k) {
      loaded[k] = scores[smaller<u32>(first + k * blockDim.x, problem.count - 1)];
    }
#pragma unroll
    for (int k = 0; k < kLoadsInFlight; ++k) {
      const u32 index = first + k * blockDim.x;
      const float score = widen(loaded[k]);
      if (index < problem.count && is_candidate(problem, score)) sorter.put(atomicAdd(count, 1), rank_of(score, index));
    }
  }
}

/// A block for each segment.
extern "C" __global__ void __launch_bounds__(kNmsMostThreads) nms_select(const NmsArguments arguments) {
  __shared__ u32 candidates;
  const NmsProblem& problem = arguments.problem;
  const i64 segment = blockIdx.x;
  const int image = blockIdx.x / problem.classes;
  const int thread = threadIdx.x;
  Rank* const kept = arguments.selection.ranks + segment * problem.count;
  BlockSorter sorter(kept, arguments.spare + segment * problem.count);
  if (thread == 0) candidates = 0;
  __syncthreads();
  wait_for_inputs();
  release_dependents();

  if (problem.half_scores) {
    gather_candidates<Half>(problem, segment, sorter, &candidates);
  } else if (problem.count <= blockDim.x) {
    gather_candidates<float, 1>(problem, segment, sorter, &candidates);
  } else {
    gather_candidates<float>(problem, segment, sorter, &candidates);
  }
  __syncthreads();
  const int count = candidates;
  sorter.sort(count);

  // The kept may overwrite the sorted, but only those that have been read.
  int kept_count = 0;
  for (int start = 0; start < count && kept_count < problem.limit; start += blockDim.x) {
    const int size = smaller<int>(count - start, blockDim.x);
    Chunk chunk(problem, image, thread < size ? sorter.sorted(start + thread) : 0, size);
    chunk.face(kept, 0, kept_count);
    kept_count = chunk.settle(kept, kept_count);
  }
  if (thread == 0) arguments.selection.counts[segment] = kept_count;
  if (!arguments.writes_rows) return;
  finish_rows(arguments.rows, kept_count, thread, blockDim.x);
  for (int k = thread; k < kept_count; k += blockDim.x) write_row(problem, arguments.rows, k, 0, 0, index_in(kept[k]));
}

}  // namespace saccade::ops

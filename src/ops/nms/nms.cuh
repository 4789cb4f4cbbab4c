// Either one block does all the work of a segment (nms_select), or many share it (nms_sort_runs, nms_merge_runs and
// nms_relay). Atomics decide only who does what, never the result.
#include "ops/nms/chunk.cuh"
#include "ops/nms/rows.cuh"
#include "ops/nms/select.cuh"
#include "ops/nms/sort.cuh"

namespace saccade::ops {

/// A box that is no candidate is sorted with the rest, under a rank that has no score and so comes last.
SACCADE_DEVICE bool has_score(Rank rank) { return rank >> 32 != 0; }

/// A block for each run, along x, of each segment, along y.
extern "C" __global__ void __launch_bounds__(kNmsMostThreads) nms_sort_runs(const NmsArguments arguments) {
  const NmsProblem& problem = arguments.problem;
  const int start = blockIdx.x * blockDim.x;
  const int index = start + threadIdx.x;
  const i64 position = i64{blockIdx.y} * problem.count + index;
  wait_for_inputs();
  release_dependents();
  if (index == 0) {
    arguments.selection.counts[blockIdx.y] = 0;
    arguments.progress[blockIdx.y] = 0;
    if (blockIdx.y == 0) *arguments.tickets = 0;
  }
  Rank rank = 0;
  if (index < problem.count) {
    const float score = load_real(problem.scores, problem.half_scores, position);
    rank = is_candidate(problem, score) ? rank_of(score, index) : ~static_cast<u32>(index);
  }
  rank = sort_in_block(rank, smaller<int>(problem.count - start, blockDim.x));
  if (index < problem.count) arguments.selection.ranks[position] = rank;
}

/// A thread for each box, along x, of each segment, along y.
extern "C" __global__ void __launch_bounds__(kNmsPlainThreads, 4) nms_merge_runs(const NmsArguments arguments) {
  const u32 count = arguments.problem.count;
  const Rank* from = (arguments.in_spare ? arguments.spare : arguments.selection.ranks) + i64{blockIdx.y} * count;
  Rank* to = (arguments.in_spare ? arguments.selection.ranks : arguments.spare) + i64{blockIdx.y} * count;
  const u32 position = blockIdx.x * blockDim.x + threadIdx.x;
  wait_for_inputs();
  release_dependents();
  if (position < count) to[merged_place<kNmsMergeWays>(from, count, arguments.run, position)] = from[position];
}

/// A block for each chunk of each sorted segment. All test their candidates against the kept boxes as those appear, so
/// that little is left to do when a chunk's turn comes. Chunks go out in the order in which blocks start, so a block
/// waits only for blocks that are running.
extern "C" __global__ void __launch_bounds__(kNmsMostThreads) nms_relay(const NmsArguments arguments) {
  __shared__ u32 ticket;
  __shared__ u64 news;
  const NmsProblem& problem = arguments.problem;
  wait_for_inputs();
  release_dependents();
  if (threadIdx.x == 0) ticket = atomicAdd(arguments.tickets, 1);
  __syncthreads();
  const u32 segment = ticket % gridDim.y;
  const u32 turn = ticket / gridDim.y;
  const u32 position = turn * blockDim.x + threadIdx.x;
  Rank* const kept = arguments.selection.ranks + i64{segment} * problem.count;
  const Rank* sorted = arguments.in_spare ? arguments.spare + i64{segment} * problem.count : kept;
  const Rank rank = position < problem.count ? sorted[position] : 0;
  const int size = __syncthreads_count(has_score(rank));
  // Whichever way a block leaves without passing the turn on, all later ones leave the same way.
  if (size == 0) return;

  Chunk chunk(problem, segment / problem.classes, rank, size);
  volatile u64* const progress = arguments.progress + segment;
  int faced = 0;
  for (bool waiting = true; waiting;) {
    if (threadIdx.x == 0) {
      u64 state = *progress;
      for (; state >> 32 != turn && static_cast<int>(state) == faced; state = *progress) __nanosleep(20);
      __threadfence();
      news = state;
    }
    __syncthreads();
    const int kept_count = static_cast<int>(news);
    waiting = news >> 32 != turn;
    __syncthreads();
    if (kept_count == problem.limit) return;
    chunk.face(kept, faced, kept_count);
    faced = kept_count;
  }
  const int kept_count = chunk.settle(kept, faced);
  if (threadIdx.x == 0) {
    arguments.selection.counts[segment] = kept_count;
    __threadfence();
    *progress = u64{turn + 1} << 32 | kept_count;
  }
}

/// A thread for each box of each image. NaN is the best score only of a box that has no other.
extern "C" __global__ void __launch_bounds__(kNmsPlainThreads, 1) nms_best_class(const NmsArguments arguments) {
  constexpr int kLoadsInFlight = 16;
  const NmsProblem& problem = arguments.problem;
  const i64 position = i64{blockIdx.x} * blockDim.x + threadIdx.x;
  const i64 image = position / problem.count;
  const i64 first_score = position + image * (problem.classes - 1) * problem.count;
  wait_for_inputs();
  release_dependents();
  if (image >= problem.images) return;
  float best = not_a_number();
  int best_class = 0;
  for (int first = 0; first < problem.classes; first += kLoadsInFlight) {
    float loaded[kLoadsInFlight];
#pragma unroll
    for (int k = 0; k < kLoadsInFlight; ++k) {
      const i64 class_index = smaller(first + k, problem.classes - 1);
      loaded[k] = load_real(problem.scores, problem.half_scores, first_score + class_index * problem.count);
    }
#pragma unroll
    for (int k = 0; k < kLoadsInFlight; ++k) {
      if (!(loaded[k] > best || best != best)) continue;
      best = loaded[k];
      best_class = first + k;
    }
  }
  arguments.best_scores[position] = best;
  arguments.best_classes[position] = best_class;
}

}  // namespace saccade::ops

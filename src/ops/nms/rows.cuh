// The kernels that turn a selection into rows.
#pragma once

#include "ops/nms/arguments.hpp"
#include "ops/nms/sort.cuh"

namespace saccade::ops {

struct RowCounts {
  u64 before;  ///< Rows that come before this block's.
  u64 all;
};

SACCADE_DEVICE RowCounts summed_over_block(RowCounts own) {
  __shared__ RowCounts of_warp[32];
  const auto summed_over_warp = [](RowCounts counts) {
    for (int step = 16; step > 0; step /= 2) {
      counts.before += __shfl_xor_sync(kAllLanes, counts.before, step);
      counts.all += __shfl_xor_sync(kAllLanes, counts.all, step);
    }
    return counts;
  };
  const u32 lane = threadIdx.x % 32;
  own = summed_over_warp(own);
  if (lane == 0) of_warp[threadIdx.x / 32] = own;
  __syncthreads();
  return summed_over_warp(lane < blockDim.x / 32 ? of_warp[lane] : RowCounts{});
}

/// Blocks share out the segments along x, and each segment's rows along y.
extern "C" __global__ void __launch_bounds__(kNmsPlainThreads) nms_rows_by_class(const NmsArguments arguments) {
  const NmsProblem& problem = arguments.problem;
  const NmsSelection& selection = arguments.selection;
  const auto segments = static_cast<u32>(segment_count(problem));
  const u32 share = (segments + gridDim.x - 1) / gridDim.x;
  const u32 first = blockIdx.x * share;
  wait_for_inputs();
  release_dependents();

  RowCounts counts{};
#pragma unroll 8
  for (u32 segment = threadIdx.x; segment < segments; segment += kNmsPlainThreads) {
    const int count = selection.counts[segment];
    counts.before += segment < first ? count : 0;
    counts.all += count;
  }
  counts = summed_over_block(counts);

  const u32 worker = blockIdx.y * kNmsPlainThreads + threadIdx.x;
  const u32 workers = gridDim.y * kNmsPlainThreads;
  i64 row = counts.before;
  for (u32 segment = first; segment < smaller(first + share, segments); ++segment) {
    const u32 count = selection.counts[segment];
    for (u32 k = worker; k < count; k += workers) {
      const int box = index_in(selection.ranks[i64{segment} * problem.count + k]);
      write_row(problem, arguments.rows, row + k, segment / problem.classes, segment % problem.classes, box);
    }
    row += count;
  }
  finish_rows(arguments.rows, counts.all, i64{blockIdx.x} * workers + worker, i64{gridDim.x} * workers);
}

/// A block for each image, which sorts what all its classes kept.
extern "C" __global__ void __launch_bounds__(kNmsMostThreads) nms_rows_by_score(const NmsArguments arguments) {
  // Most classes keep only a few boxes, so a whole warp for each would idle.
  constexpr int kLanesPerClass = 8;
  __shared__ u32 gathered;
  const NmsProblem& problem = arguments.problem;
  const NmsSelection& selection = arguments.selection;
  const int image = blockIdx.x;
  const int lane = threadIdx.x % 32;
  if (threadIdx.x == 0) gathered = 0;
  __syncthreads();
  wait_for_inputs();
  release_dependents();

  const i64 first_segment = static_cast<i64>(image) * problem.classes;
  Rank* const kept = selection.ranks + first_segment * problem.count;
  BlockSorter sorter(arguments.spare + first_segment * problem.count, kept);
  for (int first = 0; first < problem.classes; first += blockDim.x / kLanesPerClass) {
    const int class_index = first + threadIdx.x / kLanesPerClass;
    const int count = class_index < problem.classes ? selection.counts[first_segment + class_index] : 0;
    const bool leads = lane % kLanesPerClass == 0 && count > 0;
    const u32 slot = __shfl_sync(kAllLanes, leads ? atomicAdd(&gathered, count) : 0, 0, kLanesPerClass);
    for (int k = lane % kLanesPerClass; k < count; k += kLanesPerClass) {
      sorter.put(slot + k, rank_in_image(problem, kept[class_index * problem.count + k], class_index));
    }
  }

  RowCounts counts{};
  for (int other = threadIdx.x / 32; other < problem.images; other += blockDim.x / 32) {
    int count = 0;
    for (int k = lane; k < problem.classes; k += 32) count += selection.counts[other * problem.classes + k];
    count = smaller(sum_over_lanes(kAllLanes, count), arguments.rows.image_limit);
    counts.before += lane == 0 && other < image ? count : 0;
    counts.all += lane == 0 ? count : 0;
  }
  counts = summed_over_block(counts);

  sorter.sort(gathered);
  for (u32 k = threadIdx.x; k < smaller<u32>(gathered, arguments.rows.image_limit); k += blockDim.x) {
    const u32 index = index_in(sorter.sorted(k));
    write_row(problem, arguments.rows, counts.before + k, image, index % problem.classes, index / problem.classes);
  }
  finish_rows(arguments.rows, counts.all, i64{blockIdx.x} * blockDim.x + threadIdx.x, i64{gridDim.x} * blockDim.x);
}

}  // namespace saccade::ops

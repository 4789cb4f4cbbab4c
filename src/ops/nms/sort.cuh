// Merge sort of distinct ranks, greatest first. Each rank finds its own place, by searching the other runs.
#pragma once

#include "ops/portable.hpp"

namespace saccade::ops {

/// Where runs[position] goes when each kWays sorted runs become one. kWays and `run` are powers of two.
template <int kWays>
SACCADE_DEVICE u32 merged_place(const Rank* runs, u32 count, u32 run, u32 position) {
  const Rank rank = runs[position];
  const u32 own_run = position & ~(run - 1);
  u32 place = position - own_run + static_cast<u32>(position & ~(u64{run} * kWays - 1));
  u32 next[kWays];
#pragma unroll
  for (int way = 1; way < kWays; ++way) {
    next[way] = static_cast<u32>(smaller(own_run ^ (u64{run} * way), u64{count}));
    place -= next[way];
  }
  // The searches go in step, so that their loads overlap.
#pragma unroll 1
  for (u32 span = run; span > 0; span /= 2) {
    const u32 step = (span + 1) / 2;
    Rank probed[kWays];
#pragma unroll
    for (int way = 1; way < kWays; ++way) probed[way] = next[way] + step <= count ? runs[next[way] + step - 1] : 0;
#pragma unroll
    for (int way = 1; way < kWays; ++way) next[way] += probed[way] > rank ? step : 0;
  }
#pragma unroll
  for (int way = 1; way < kWays; ++way) place += next[way];
  return place;
}

SACCADE_DEVICE Rank* shared_ranks() { return reinterpret_cast<Rank*>(dynamic_shared_memory()); }

/// The first `count` threads each give a rank and get one back; the others give and get 0. It uses two ranks a thread
/// of shared memory, which is free again on return.
SACCADE_DEVICE Rank sort_in_block(Rank rank, u32 count) {
  const u32 thread = threadIdx.x;
  Rank* const ranks = shared_ranks();
  ranks[thread] = rank;
  __syncwarp();
  u32 side = blockDim.x;
  if (thread < count) {
    const auto* pairs = reinterpret_cast<const ulonglong2*>(ranks + (thread & ~31U));
    u32 place = thread & ~31U;
#pragma unroll
    for (int k = 0; k < 16; ++k) {
      const ulonglong2 pair = pairs[k];
      place += (pair.x > rank) + (pair.y > rank);
    }
    ranks[side + place] = rank;
  }
  __syncthreads();
  for (u32 run = 32; run < count; run *= 2) {
    const Rank* from = ranks + side;
    side ^= blockDim.x;
    if (thread < count) ranks[side + merged_place<2>(from, count, run, thread)] = from[thread];
    __syncthreads();
  }
  rank = thread < count ? ranks[side + thread] : 0;
  __syncthreads();
  return rank;
}

/// Any number of ranks, which one block gathers and sorts. A rank for each thread stays in shared memory.
class BlockSorter {
 public:
  /// Both have room for all the ranks.
  SACCADE_DEVICE BlockSorter(Rank* overflow, Rank* spare) : ranks_(overflow), spare_(spare) {}

  SACCADE_DEVICE void put(u32 slot, Rank rank) {
    if (slot < blockDim.x) {
      shared_ranks()[slot] = rank;
    } else {
      ranks_[slot] = rank;
    }
  }

  /// A barrier must come between the last put() and this.
  SACCADE_DEVICE void sort(u32 count) {
    // More ways save passes, but each costs every thread a binary search.
    constexpr int kWays = 4;
    const u32 thread = threadIdx.x;
    for (u32 start = 0; start < count; start += blockDim.x) {
      const u32 size = smaller(count - start, blockDim.x);
      first_ = sort_in_block(thread >= size ? 0 : start == 0 ? shared_ranks()[thread] : ranks_[start + thread], size);
      if (count <= blockDim.x) return;
      if (thread < size) ranks_[start + thread] = first_;
    }
    __syncthreads();
    for (u64 run = blockDim.x; run < count; run *= kWays) {
      Rank* const from = ranks_;
      for (u32 k = thread; k < count; k += blockDim.x) spare_[merged_place<kWays>(from, count, run, k)] = from[k];
      ranks_ = spare_;
      spare_ = from;
      __syncthreads();
    }
    if (thread < count) first_ = ranks_[thread];
  }

  /// `position` is the thread's number plus a multiple of the block's size.
  SACCADE_DEVICE Rank sorted(u32 position) const { return position < blockDim.x ? first_ : ranks_[position]; }

 private:
  Rank* ranks_;
  Rank* spare_;
  Rank first_ = 0;
};

}  // namespace saccade::ops

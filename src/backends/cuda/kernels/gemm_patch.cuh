// Up to three shallow GEMMs between two generated formulas. A block keeps their weights, and takes a tile of pixels at
// a time through these phases:
// - Fill computes the first GEMM's input for the tile and its halo into shared memory: a stem's pixels, or a depthwise
//   layer;
// - each GEMM writes its result to shared memory, or the last to its destinations if there is no Drain;
// - Drain computes from that what slides over it: a pooling, or a depthwise layer.
// The phases of a block do not overlap; those of the blocks that share a multiprocessor do. They write to two parts of
// shared memory by turns.
#pragma once

#include "kernels/patch_stage.cuh"

using saccade::kernels::LongPatchArguments;
using saccade::kernels::PatchArguments;

struct NoDrain {
  static constexpr int kRows = 0;
};

/// Config has kWarps; kTilesDown, kTilesAcross and kColumnTiles, which divides the grid; kColumnStep from one tile to
/// the next; and kDrainAt, where its input lies. First and Followers are PatchStages.
template <typename Config, typename Fill, typename Drain, typename First, typename... Followers, typename Arguments>
SACCADE_DEVICE void run_patch(const Arguments& arguments) {
  constexpr int kThreads = Config::kWarps * 32;
  constexpr bool kDrains = Drain::kRows != 0;
  constexpr int kReaders = 1 + sizeof...(Followers) + (kDrains ? 1 : 0);
  constexpr bool kOverwritesFill = kReaders > 2;
  u8* shared = dynamic_shared_memory();
  const int column_tile = blockIdx.x % Config::kColumnTiles;
  const int first_column = column_tile * Config::kColumnStep;

  First::copy_weights(arguments, first_column);
  [[maybe_unused]] int follower = 0;
  (Followers::copy_weights(arguments.followers[follower++], first_column), ...);
  commit_copies();
  prefetch_weights(arguments.hints, threadIdx.x, kThreads);
  if (!kOverwritesFill) First::clear_spare_channels();
  begin_layer();
  OverflowWatch watch;
#pragma unroll 1
  for (u32 number = blockIdx.x / Config::kColumnTiles; number < arguments.tiles;
       number += gridDim.x / Config::kColumnTiles) {
    const int image = number / (Config::kTilesDown * Config::kTilesAcross);
    const int down = number / Config::kTilesAcross % Config::kTilesDown;
    const int across = number % Config::kTilesAcross;
    if (kOverwritesFill) First::clear_spare_channels();
#pragma unroll 1
    for (int row = threadIdx.x; row < Fill::kRows; row += kThreads) {
      Fill::run(arguments.fill_tensors, shared, watch, row, image, down, across, column_tile);
    }
    wait_for_copies<0>();
    __syncthreads();
    const PatchTile tile{image, down, across, first_column};
    First::run(arguments, tile);
    follower = 0;
    ((__syncthreads(), Followers::run(arguments.followers[follower++], tile)), ...);
    if constexpr (kDrains) {
      __syncthreads();
#pragma unroll 1
      for (int row = threadIdx.x; row < Drain::kRows; row += kThreads) {
        Drain::run(arguments.drain_tensors, shared + Config::kDrainAt, watch, row, image, down, across, column_tile);
      }
    }
    // The next fill waits only if the last phase reads its part.
    if (kReaders % 2 == 1) __syncthreads();
  }
  watch.report(arguments.overflow);
}

// A shallow GEMM between two generated formulas, on mma.sync. A block keeps its weights, and takes a tile of pixels at
// a time through three phases:
// - Fill computes the GEMM's input for the tile and its halo into shared memory: a stem's pixels, or a depthwise layer;
// - the warps multiply, and write the result to its destinations, or to shared memory if there is a Drain;
// - Drain computes from that what slides over it: a pooling, or a depthwise layer.
// The phases of a block do not overlap; those of the blocks that share a multiprocessor do.
#pragma once

#include "gpu/ptx_mma.cuh"
#include "kernels/gemm.cuh"

using saccade::kernels::PatchArguments;

struct NoDrain {
  static constexpr int kRows = 0;
};

/// Config has kWarps; kSlabs (of 16 pixels) and kRuns (of 32 columns), which a warp takes at a time; kChannels,
/// kTapsDown and kTapsAcross; a tile's kHeight, kWidth, kColumns and kStagedPitch; kStepY, kStepX and kColumnStep from
/// one tile to the next; the first tile's kTop and kLeft; and kTilesDown, kTilesAcross and kColumnTiles, which divides
/// the grid.
template <typename Element, typename Config, typename Fill, typename Epilogue, typename Drain>
class PatchGemm {
 public:
  SACCADE_DEVICE explicit PatchGemm(const PatchArguments& arguments)
      : arguments_(arguments), shared_(dynamic_shared_memory()), column_tile_(blockIdx.x % Config::kColumnTiles) {}

  SACCADE_DEVICE void run() {
    copy_weights();
    prefetch_weights(arguments_.hints, threadIdx.x, kThreads);
    if constexpr (kTapBytes != kChannelBytes) {
      for (int pixel = threadIdx.x; pixel < kPatchPixels; pixel += kThreads) {
        *reinterpret_cast<uint4*>(shared_ + pixel * kPatchPitch + kChannelBytes) = {};
      }
    }
    begin_layer();
    OverflowWatch watch;
#pragma unroll 1
    for (u32 tile = blockIdx.x / Config::kColumnTiles; tile < arguments_.tiles;
         tile += gridDim.x / Config::kColumnTiles) {
      const int image = tile / (Config::kTilesDown * Config::kTilesAcross);
      const int down = tile / Config::kTilesAcross % Config::kTilesDown;
      const int across = tile % Config::kTilesAcross;
#pragma unroll 1
      for (int row = threadIdx.x; row < Fill::kRows; row += kThreads) {
        Fill::run(arguments_.fill_tensors, shared_, watch, row, image, down, across, column_tile_);
      }
      wait_for_copies<0>();
      __syncthreads();
#pragma unroll 1
      for (int unit = threadIdx.x / 32; unit < kUnitsDown * kUnitsAcross; unit += Config::kWarps) {
        do_unit(unit, {image, down * Config::kStepY + Config::kTop, across * Config::kStepX + Config::kLeft});
      }
      __syncthreads();
      if constexpr (kDrains) {
#pragma unroll 1
        for (int row = threadIdx.x; row < Drain::kRows; row += kThreads) {
          Drain::run(arguments_.drain_tensors, shared_ + kStagedAt, watch, row, image, down, across, column_tile_);
        }
      }
    }
    watch.report(arguments_.overflow);
  }

 private:
  using Sums = Sum<Element>[Config::kSlabs][Config::kRuns * 16];
  using Staged = typename Epilogue::Result;
  static constexpr bool kDrains = Drain::kRows != 0;
  static constexpr int kThreads = Config::kWarps * 32;
  static constexpr int kSlabs = Config::kSlabs;
  static constexpr int kRuns = Config::kRuns;
  static constexpr int kTaps = Config::kTapsDown * Config::kTapsAcross;
  static constexpr int kChannelBytes = Config::kChannels * sizeof(Element);
  static constexpr int kTapBytes = (kChannelBytes + 31) / 32 * 32;
  static constexpr int kPixels = Config::kHeight * Config::kWidth;
  static constexpr int kPatchWidth = Config::kWidth + Config::kTapsAcross - 1;
  static constexpr int kPatchPixels = (Config::kHeight + Config::kTapsDown - 1) * kPatchWidth;
  static constexpr int kUnitsDown = (kPixels + kSlabs * 16 - 1) / (kSlabs * 16);
  static constexpr int kUnitsAcross = Config::kColumns / (kRuns * 32);
  // The odd 16 bytes keep the rows of a matrix in different banks.
  static constexpr int kPatchPitch = kTapBytes + 16;
  static constexpr int kWeightPitch = kTaps * kTapBytes + 16;
  static constexpr int kWeightsAt = kPatchPixels * kPatchPitch;
  static constexpr int kStagedAt = kWeightsAt + Config::kColumns * kWeightPitch;

  SACCADE_DEVICE int first_column() const { return column_tile_ * Config::kColumnStep; }

  /// The shuffle is its own inverse, so this finds a tile's rows even where it starts inside a run.
  SACCADE_DEVICE void copy_weights() const {
    using saccade::kernels::shuffled_column;
    constexpr int kChunks = kTaps * kTapBytes / 16;
    for (int i = threadIdx.x; i < Config::kColumns * kChunks; i += kThreads) {
      const int column = first_column() + shuffled_column(i / kChunks);
      const bool exists = column < arguments_.columns;
      const int chunk = exists ? shuffled_column(column) * kChunks + i % kChunks : 0;
      copy_async(shared_address(shared_) + kWeightsAt + i / kChunks * kWeightPitch + i % kChunks * 16,
                 static_cast<const u8*>(arguments_.weights.data) + chunk * 16, exists ? 16 : 0);
    }
    commit_copies();
  }

  SACCADE_DEVICE void multiply(Sums& sums, int first_pixel, int column) const {
    const int lane = threadIdx.x % 32;
    u32 inputs[kSlabs];
#pragma unroll
    for (int slab = 0; slab < kSlabs; ++slab) {
      const u32 pixel = least(first_pixel + slab * 16 + lane % 16, kPixels - 1);
      inputs[slab] = shared_address(shared_) + lane / 16 * 16 +
                     (pixel + pixel / Config::kWidth * (Config::kTapsAcross - 1)) * kPatchPitch;
    }
    const u32 weights =
        shared_address(shared_) + kWeightsAt + (column + lane / 16 * 8 + lane % 8) * kWeightPitch + lane / 8 % 2 * 16;
#pragma unroll
    for (int tap = 0; tap < kTaps; ++tap) {
      const int shift = (tap / Config::kTapsAcross * kPatchWidth + tap % Config::kTapsAcross) * kPatchPitch;
#pragma unroll 4
      for (int bytes = 0; bytes < kTapBytes; bytes += 32) {
        u32 a[kSlabs][4];
#pragma unroll
        for (int slab = 0; slab < kSlabs; ++slab) load_matrices(a[slab], inputs[slab] + shift + bytes);
#pragma unroll
        for (int pair = 0; pair < kRuns * 2; ++pair) {
          u32 b[4];
          load_matrices(b, weights + pair * 16 * kWeightPitch + tap * kTapBytes + bytes);
#pragma unroll
          for (int slab = 0; slab < kSlabs; ++slab) {
            mma<Element>(&sums[slab][pair * 8], a[slab], b[0], b[1]);
            mma<Element>(&sums[slab][pair * 8 + 4], a[slab], b[2], b[3]);
          }
        }
      }
    }
  }

  SACCADE_DEVICE void do_unit(u32 unit, const Pixel& corner) const {
    const int first_pixel = unit / kUnitsAcross * kSlabs * 16;
    const int column = unit % kUnitsAcross * kRuns * 32;
    const int own_column = column + threadIdx.x % 4 * 8;
    const u32 own_pixel = first_pixel + threadIdx.x % 32 / 4;
    const auto pixel_of = [&](int slab, int half) {
      const u32 pixel = own_pixel + slab * 16 + half * 8;
      const int y = corner.y + pixel / Config::kWidth;
      const int x = corner.x + pixel % Config::kWidth;
      return Pixel{corner.image, y, x,
                   pixel < kPixels && static_cast<u32>(y) < static_cast<u32>(arguments_.out_height.value) &&
                       static_cast<u32>(x) < static_cast<u32>(arguments_.out_width.value)};
    };
    Sums sums;
    start_tile<Epilogue>(sums, arguments_, first_column() + own_column, true, pixel_of);
    TileEpilogue<Epilogue, kSlabs, kRuns, decltype(pixel_of)> epilogue(arguments_, first_column() + own_column,
                                                                       pixel_of);
    epilogue.fetch_early();
    multiply(sums, first_pixel, column);
    // Pixels outside the picture become the zeros that a formula would read there.
    epilogue.finish(sums, [&](int row, int run, int left, const float(&values)[8]) {
      const u32 pixel = own_pixel + row * 8;
      if (!kDrains || pixel >= kPixels) return;
      using Octet = Pack<Staged, 8>;
      auto* staged = reinterpret_cast<Staged*>(shared_ + kStagedAt) + pixel * Config::kStagedPitch + own_column;
      *reinterpret_cast<Octet*>(staged + run * 32) = left > 0 ? Octet::of(values) : Octet{};
    });
  }

  const PatchArguments& arguments_;
  u8* shared_;
  int column_tile_;
};

// One GEMM of gemm_patch.cuh, on mma.sync. Its input and its weights are in shared memory.
#pragma once

#include "gpu/ptx_mma.cuh"
#include "kernels/gemm.cuh"

/// Where a tile's pixels lie in shared memory, in bytes. PatchLayout in codegen/patch_tiling.hpp describes these.
template <int At, int Line, int Phases, int Phase, int Step, int Chunk>
struct PatchLayout {
  static constexpr int kAt = At;

  SACCADE_DEVICE static constexpr u32 of_pixel(u32 y, u32 x) {
    return y * Line + x % Phases * Phase + x / Phases * Step;
  }
  SACCADE_DEVICE static constexpr u32 of_channel(u32 bytes) { return bytes / 16 * Chunk + bytes % 16; }

  /// Of the top left corner of a result's window, where `Width` results make a line.
  template <int Width, int StrideY>
  SACCADE_DEVICE static u32 of_window(u32 result) {
    return result * Step + result / Width * (StrideY * Line - Width * Step);
  }

  /// Of a tile's pixel by its number, where `Width` make a line.
  template <int Width>
  SACCADE_DEVICE static u32 of_number(u32 number) {
    return Phases == 1 ? of_window<Width, 1>(number) : of_pixel(number / Width, number % Width);
  }
};

/// In place of the layout of a result that goes to its destinations.
struct NotStaged {};

struct PatchTile {
  int image;
  int down;
  int across;
  int first_column;
};

/// Config has kWarps; kSlabs (of 16 pixels) and kRuns (of 32 columns), which a warp takes at a time; kChannels,
/// kTapsDown, kTapsAcross and kStrideY; a tile's kHeight, kWidth and kColumns; kStepY and kStepX from one tile to the
/// next; the first tile's kTop and kLeft; and kWeightsAt.
template <typename Element, typename Config, typename Input, typename Output, typename Epilogue>
class PatchStage {
 public:
  /// The shuffle is its own inverse, so this finds a tile's rows even where it starts inside a run.
  template <typename Arguments>
  SACCADE_DEVICE static void copy_weights(const Arguments& arguments, int first_column) {
    using saccade::kernels::shuffled_column;
    constexpr int kChunks = kTaps * kTapBytes / 16;
    for (int i = threadIdx.x; i < Config::kColumns * kChunks; i += kThreads) {
      const int column = first_column + shuffled_column(i / kChunks);
      const bool exists = column < arguments.columns;
      const int chunk = exists ? shuffled_column(column) * kChunks + i % kChunks : 0;
      copy_async(shared_at(Config::kWeightsAt) + i / kChunks * kWeightPitch + i % kChunks * 16,
                 static_cast<const u8*>(arguments.weights.data) + chunk * 16, exists ? 16 : 0);
    }
  }

  /// A fill leaves out what lies between the last channel and the end of an instruction's depth.
  SACCADE_DEVICE static void clear_spare_channels() {
    if constexpr (kTapBytes != kChannelBytes) {
      constexpr int kWidth = Config::kWidth + Config::kTapsAcross - 1;
      for (int pixel = threadIdx.x; pixel < (Config::kHeight + Config::kTapsDown - 1) * kWidth; pixel += kThreads) {
        const u32 place = Input::template of_number<kWidth>(pixel) + Input::of_channel(kChannelBytes);
        *reinterpret_cast<uint4*>(dynamic_shared_memory() + Input::kAt + place) = {};
      }
    }
  }

  template <typename Arguments>
  SACCADE_DEVICE static void run(const Arguments& arguments, const PatchTile& tile) {
#pragma unroll 1
    for (int unit = threadIdx.x / 32; unit < kUnitsDown * kUnitsAcross; unit += Config::kWarps) {
      do_unit(arguments, tile, unit);
    }
  }

 private:
  using Sums = Sum<Element>[Config::kSlabs][Config::kRuns * 16];
  static constexpr int kThreads = Config::kWarps * 32;
  static constexpr int kSlabs = Config::kSlabs;
  static constexpr int kRuns = Config::kRuns;
  static constexpr int kTaps = Config::kTapsDown * Config::kTapsAcross;
  static constexpr int kChannelBytes = Config::kChannels * sizeof(Element);
  static constexpr int kTapBytes = (kChannelBytes + 31) / 32 * 32;
  static constexpr int kPixels = Config::kHeight * Config::kWidth;
  static constexpr int kUnitsDown = (kPixels + kSlabs * 16 - 1) / (kSlabs * 16);
  static constexpr int kUnitsAcross = Config::kColumns / (kRuns * 32);
  /// The odd 16 bytes keep the rows of a matrix in different banks.
  static constexpr int kWeightPitch = kTaps * kTapBytes + 16;

  SACCADE_DEVICE static u32 shared_at(int offset) { return shared_address(dynamic_shared_memory()) + offset; }

  SACCADE_DEVICE static void multiply(Sums& sums, int first_pixel, int column) {
    const int lane = threadIdx.x % 32;
    u32 inputs[kSlabs];
#pragma unroll
    for (int slab = 0; slab < kSlabs; ++slab) {
      const u32 pixel = least(first_pixel + slab * 16 + lane % 16, kPixels - 1);
      inputs[slab] = shared_at(Input::kAt) + Input::of_channel(lane / 16 * 16) +
                     Input::template of_window<Config::kWidth, Config::kStrideY>(pixel);
    }
    const u32 weights =
        shared_at(Config::kWeightsAt) + (column + lane / 16 * 8 + lane % 8) * kWeightPitch + lane / 8 % 2 * 16;
#pragma unroll
    for (int tap = 0; tap < kTaps; ++tap) {
      const u32 shift = Input::of_pixel(tap / Config::kTapsAcross, tap % Config::kTapsAcross);
#pragma unroll 4
      for (int bytes = 0; bytes < kTapBytes; bytes += 32) {
        u32 a[kSlabs][4];
#pragma unroll
        for (int slab = 0; slab < kSlabs; ++slab)
          load_matrices(a[slab], inputs[slab] + shift + Input::of_channel(bytes));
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

  template <typename Arguments>
  SACCADE_DEVICE static void do_unit(const Arguments& arguments, const PatchTile& tile, u32 unit) {
    const int first_pixel = unit / kUnitsAcross * kSlabs * 16;
    const int column = unit % kUnitsAcross * kRuns * 32;
    const int own_column = column + threadIdx.x % 4 * 8;
    const u32 own_pixel = first_pixel + threadIdx.x % 32 / 4;
    const auto pixel_of = [&](int slab, int half) {
      const u32 pixel = own_pixel + slab * 16 + half * 8;
      const int y = tile.down * Config::kStepY + Config::kTop + pixel / Config::kWidth;
      const int x = tile.across * Config::kStepX + Config::kLeft + pixel % Config::kWidth;
      return Pixel{tile.image, y, x,
                   pixel < kPixels && static_cast<u32>(y) < static_cast<u32>(arguments.out_height.value) &&
                       static_cast<u32>(x) < static_cast<u32>(arguments.out_width.value)};
    };
    const int channel = tile.first_column + own_column;
    Sums sums;
    start_tile<Epilogue>(sums, arguments, channel, true, pixel_of);
    TileEpilogue<Epilogue, kSlabs, kRuns, decltype(pixel_of)> epilogue(arguments, channel, pixel_of);
    epilogue.fetch_early();
    multiply(sums, first_pixel, column);
    // Pixels outside the picture become the zeros that the next layer would read there.
    epilogue.finish(sums, [&](int row, int run, int left, const float(&values)[8]) {
      if constexpr (!kIsSame<Output, NotStaged>) {
        using Staged = typename Epilogue::Result;
        using Octet = Pack<Staged, 8>;
        const u32 pixel = own_pixel + row * 8;
        if (pixel >= kPixels) return;
        u8* staged = dynamic_shared_memory() + Output::kAt + Output::template of_number<Config::kWidth>(pixel) +
                     Output::of_channel(own_column * sizeof(Staged)) + Output::of_channel(run * 32 * sizeof(Staged));
        *reinterpret_cast<Octet*>(staged) = left > 0 ? Octet::of(values) : Octet{};
      }
    });
  }
};

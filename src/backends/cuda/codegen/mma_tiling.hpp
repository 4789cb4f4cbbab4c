#pragma once

#include <vector>

#include "backends/cuda/codegen/gemm_layer.hpp"

// The configurations of kernels/gemm_mma.cuh that are worth timing for a layer.
namespace saccade::backends::cuda {

/// How a block finds its rows of the input.
enum class MmaWalk : std::uint8_t {
  Plain,   ///< One tap and no padding, so nothing is tested.
  Window,  ///< Every tap's pixels are copied by themselves.
  Strip,   ///< The tile's pixels and a halo on either side are copied once for all taps of a row of the window.
  /// A strip whose lines are longer by their padding. That wastes rows, and spares testing each tap.
  PaddedStrip,
  Batched,  ///< Plain, but the weights are another layer's result, with a matrix for each line of pixels.
};

struct MmaTiling {
  int warps_down;
  int warps_across;
  int warps_deep;  ///< These split the depth, and add up their sums at the end.
  int slabs;       ///< Of 16 rows, for each warp.
  int runs;        ///< Of 32 columns, for each warp.

  MmaWalk walk = MmaWalk::Plain;
  int taps = 1;        ///< In one step.
  int lines = 1;       ///< A pool has two strips in a tile, one below the other.
  int step_bytes = 0;  ///< Of depth, for each of those taps.
  int stages = 0;
  bool is_persistent = false;  ///< A block takes tile after tile, and loads each during the epilogue of the last.
  int most_resident = 1;       ///< How many blocks on a multiprocessor the registers are sized for.

  // These leave the kernel the same.
  int steps = 0;
  /// For each line of pixels. A strip has one for each pixel of the input too, even where the result is narrower.
  std::int64_t line_rows = 0;
  std::int64_t tiles_down = 0;  ///< For one matrix of weights.
  std::int64_t tiles = 0;
  std::int64_t blocks = 0;

  bool operator==(const MmaTiling&) const = default;

  [[nodiscard]] bool is_strip() const { return walk == MmaWalk::Strip || walk == MmaWalk::PaddedStrip; }
  [[nodiscard]] int rows() const { return warps_down * slabs * 16; }
  [[nodiscard]] int columns() const { return warps_across * runs * 32; }
  [[nodiscard]] int warps() const { return warps_down * warps_across * warps_deep; }
  [[nodiscard]] int threads() const { return warps() * 32; }
  [[nodiscard]] int stage_bytes() const;
  [[nodiscard]] int shared_bytes() const;
};

/// The most promising first.
std::vector<MmaTiling> mma_tilings(const graph::GemmStep& step, const gpu::DeviceFacts& facts);

}  // namespace saccade::backends::cuda

#pragma once

#include <array>
#include <optional>

#include "backends/cuda/codegen/map_tiling.hpp"
#include "gpu/device.hpp"

// The configuration of kernels/gemm_patch.cuh for a PatchStep.
namespace saccade::backends::cuda {

/// How the tiles lie along y or x.
struct PatchAxis {
  std::int64_t tiles;
  std::int64_t results;  ///< Of a tile: the drain's, if there is one.
  std::int64_t size;     ///< The GEMM's pixels.
  std::int64_t step;
  std::int64_t start;
  std::int64_t filled;  ///< With the GEMM's halo.
};

struct PatchTiling {
  static constexpr int kWarps = 8;

  std::array<PatchAxis, 2> axes;
  std::int64_t columns = 0;
  std::int64_t column_step = 0;
  std::int64_t column_tiles = 0;
  int slabs = 0;
  int runs = 0;
  /// The (y, x, channel) that a thread takes at a time.
  Shape fill_block;
  Shape drain_block;
  /// Whether the fill reads planes, so that neighbouring threads should take neighbouring pixels.
  bool fills_from_planes = false;
  // In elements. The odd 16 bytes keep the rows of a matrix in different banks.
  std::int64_t patch_pitch = 0;
  std::int64_t staged_pitch = 0;
  std::int64_t shared_bytes = 0;
  int resident = 0;
  double cycles = 0;

  [[nodiscard]] std::int64_t pixels() const { return axes[0].size * axes[1].size; }
};

/// In a trial, none where the steps promise to be faster one by one.
std::optional<PatchTiling> patch_tiling(const graph::PatchStep& step, const gpu::DeviceFacts& facts, bool is_trial);

}  // namespace saccade::backends::cuda

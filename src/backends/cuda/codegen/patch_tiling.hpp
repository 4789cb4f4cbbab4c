#pragma once

#include <array>
#include <optional>

#include "backends/cuda/codegen/map_tiling.hpp"
#include "gpu/device.hpp"

// The configurations of kernels/gemm_patch.cuh for a PatchStep.
namespace saccade::backends::cuda {

/// How the tiles of one tensor lie along y or x.
struct PatchSpan {
  std::int64_t size;
  std::int64_t step;
  std::int64_t start;

  /// What a window reads for these results.
  [[nodiscard]] PatchSpan read_by(const graph::Window& window, int axis) const {
    const std::int64_t stride = window.stride[axis];
    return {(size - 1) * stride + window.size[axis], step * stride, start * stride - window.pad[axis]};
  }
};

/// Where a tile's pixels lie in shared memory, in bytes.
struct PatchLayout {
  std::int64_t at = 0;
  std::int64_t line = 0;
  /// A line is dealt out to as many parts as its reader's stride, so that what it reads at once lies side by side.
  std::int64_t phases = 1;
  std::int64_t phase = 0;   ///< From one of those to the next.
  std::int64_t step = 0;    ///< From one pixel to the next in a part.
  std::int64_t chunk = 16;  ///< From 16 bytes of a pixel's channels to the next.
  std::int64_t bytes = 0;
};

/// A tile of the fill's result or of a GEMM's.
struct PatchTensor {
  std::array<PatchSpan, 2> spans;
  std::optional<PatchLayout> layout;  ///< None, where it goes to its destinations.

  [[nodiscard]] std::int64_t pixels() const { return spans[0].size * spans[1].size; }
};

/// Of one GEMM.
struct PatchStage {
  PatchTensor result;
  std::int64_t columns = 0;
  std::int64_t weights_at = 0;
  // What a warp takes at a time.
  int slabs = 0;
  int runs = 0;
};

struct PatchTiling {
  std::array<std::int64_t, 2> tiles;
  std::array<std::int64_t, 2> results;  ///< Of a tile: the drain's, if there is one.
  std::int64_t column_step = 0;         ///< Of the last GEMM.
  std::int64_t column_tiles = 0;
  int warps = 0;
  PatchTensor filled;
  std::vector<PatchStage> stages;
  /// The (y, x, channel) that a thread takes at a time.
  Shape fill_block;
  Shape drain_block;
  /// Whether the fill reads planes, so that neighbouring threads should take neighbouring pixels.
  bool fills_from_planes = false;
  std::int64_t shared_bytes = 0;
  int resident = 0;
  double cycles = 0;
};

/// The most promising first. In a trial, none where the steps promise to be faster one by one.
std::vector<PatchTiling> patch_tilings(const graph::PatchStep& step, const gpu::DeviceFacts& facts, bool is_trial);

}  // namespace saccade::backends::cuda

#pragma once

#include <vector>

#include "backends/cuda/codegen/strided.hpp"

// What the makers of a GemmStep's recipes share. A source holds no size, so layers share it.
namespace saccade::backends::cuda {

/// A GemmStep as a matrix multiplication.
struct GemmSizes {
  explicit GemmSizes(const graph::GemmStep& step);

  [[nodiscard]] double multiply_adds() const {
    return static_cast<double>(rows * columns) * static_cast<double>(taps * channels);
  }

  std::int64_t rows;
  std::int64_t columns;
  std::int64_t group_columns;
  std::int64_t channels;  ///< Of one group.
  std::int64_t padded_channels;
  std::int64_t taps;
};

using GemmCall = CallMaker<kernels::GemmArguments>;

/// The part of a GemmStep's kernels that is the same for every tiling.
struct GemmLayer {
  /// Packs the weights and writes the epilogue.
  GemmLayer(const CodegenContext& codegen, const graph::GemmStep& gemm, int access_width);

  [[nodiscard]] Layer layer() const;
  /// Adds a kernel named convolve, which runs the class `kernel` of kernels/gemm_`file`.cuh. Gives its module.
  [[nodiscard]] std::size_t add_source(const char* file, const char* kernel, std::string_view config, int threads,
                                       int resident) const;

  const CodegenContext& context;
  const graph::GemmStep& step;
  GemmSizes sizes;
  int width;  ///< The epilogue's kWidth.
  std::string epilogue;
  /// With every argument but the tiling's own.
  GemmCall common;
  Address weights;
};

Layer layer_of(const graph::GemmStep& step);

/// The consecutive channels that a thread is to finish at a time: 8, or 16 in a large layer that moves only bytes.
/// A tile's columns must be a multiple of four times as many.
int access_width(const graph::GemmStep& step, const gpu::DeviceFacts& facts);
/// What a thread needs for the factors of a quantised GEMM's sums.
int scale_registers(const graph::GemmStep& step, int slabs, int runs);

/// How many kernels are worth compiling for a layer.
std::size_t kernels_to_try(const GemmSizes& sizes);

/// Empty where TMA cannot read the input.
std::vector<Recipe> wgmma_recipes(const GemmLayer& layer);
std::vector<Recipe> mma_recipes(const GemmLayer& layer);

}  // namespace saccade::backends::cuda

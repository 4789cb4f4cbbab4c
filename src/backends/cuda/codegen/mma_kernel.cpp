// The arguments of kernels/gemm_mma.cuh.
#include <algorithm>
#include <array>

#include "backends/cuda/codegen/mma_tiling.hpp"
#include "core/error.hpp"
#include "core/numeric.hpp"

namespace saccade::backends::cuda {
namespace {

std::string describe(const MmaTiling& tiling) {
  return fmt::format("mma {}x{} of {}x{} by {}x{}B{}{} stages {}{}", tiling.rows(), tiling.columns(), tiling.slabs * 16,
                     tiling.runs * 32, tiling.taps, tiling.step_bytes,
                     tiling.walk == MmaWalk::PaddedStrip ? " halo padded"
                     : tiling.is_strip()                 ? " halo"
                                                         : "",
                     tiling.warps_deep > 1 ? fmt::format(" split {}", tiling.warps_deep) : "", tiling.stages,
                     tiling.is_persistent ? " persistent" : "");
}

Recipe recipe_for(const GemmLayer& layer, const MmaTiling& tiling) {
  GemmCall maker = layer.common;
  maker.arguments.column_tiles = divisor_of(ceil_div(layer.sizes.columns, tiling.columns()));
  maker.arguments.patches_down = divisor_of(tiling.tiles_down);
  // Of each line's rows, this many are pixels of the result.
  maker.arguments.patches_across = maker.arguments.out_width;
  maker.arguments.out_width = divisor_of(tiling.line_rows);
  const std::int64_t height = layer.step.shape[1] / tiling.lines;
  maker.arguments.out_height = divisor_of(height);
  maker.arguments.rows = static_cast<int>(layer.step.shape[0] * height * tiling.line_rows);
  maker.arguments.tiles = static_cast<int>(tiling.tiles);
  maker.arguments.loads = tiling.steps;
  maker.arguments.backwards = layer.step.backwards ? 1 : 0;
  static constexpr std::array kWalks{"kPlain", "kWindow", "kStrip", "kPaddedStrip", "kBatched"};
  const bool is_ragged = layer.sizes.channels * size_of(layer.step.input.dtype) % 16 != 0;
  const std::string config = fmt::format(
      "kWalk = {}, kWarpsDown = {}, kWarpsAcross = {}, kWarpsDeep = {}, kSlabs = {}, kRuns = {}, kStepBytes = {}, "
      "kTaps = {}, kStages = {}, kPersistent = {:d}, kRagged = {:d}, kLines = {}",
      kWalks.at(static_cast<std::size_t>(tiling.walk)), tiling.warps_down, tiling.warps_across, tiling.warps_deep,
      tiling.slabs, tiling.runs, tiling.step_bytes, tiling.taps, tiling.stages, tiling.is_persistent, is_ragged,
      tiling.lines);
  return {describe(tiling),
          layer.add_source("mma", "MmaConvolution", config, tiling.threads(), tiling.most_resident),
          {maker.call("convolve", tiling.blocks, tiling.threads(), tiling.shared_bytes())}};
}

}  // namespace

std::vector<Recipe> mma_recipes(const GemmLayer& layer) {
  std::vector<Recipe> recipes;
  for (const MmaTiling& tiling : mma_tilings(layer.step, layer.context.target.facts)) {
    recipes.push_back(recipe_for(layer, tiling));
  }
  return recipes;
}

}  // namespace saccade::backends::cuda

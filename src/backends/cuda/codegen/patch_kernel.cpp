// The sources and arguments of a PatchStep. See kernels/gemm_patch.cuh.
#include <algorithm>

#include "backends/cuda/codegen/codes.hpp"
#include "backends/cuda/codegen/gemm_layer.hpp"
#include "backends/cuda/codegen/map_kernel.hpp"
#include "backends/cuda/codegen/patch_tiling.hpp"
#include "core/error.hpp"
#include "core/numeric.hpp"

namespace saccade::backends::cuda {
namespace {

using graph::Expr;
using graph::Indices;

// The fill and the drain become steps of seven axes: a tile's image, y, x and column; then y, x and channel within it.
constexpr int kTileAxes = 4;

MapTiling tiling_of(const Shape& block, bool pixels_first) {
  return {.rows = pixels_first ? std::vector{5, 4, 6} : std::vector{6, 5, 4},
          .unroll = {1, 1, 1, 1, block[0], block[1], block[2]},
          .given = kTileAxes};
}

std::string fill_source(const CodegenContext& context, const graph::PatchStep& step, const PatchTiling& tiling) {
  const auto& [down, across] = tiling.axes;
  const Shape& whole = step.fill.result.shape;
  // In codes from the start, since the padding is to be the code 0, as it is in the other kernels.
  graph::MapStep fill = in_codes(context, step.fill);
  fill.result = {.dtype = fill.result.dtype,
                 .shape = {whole[0], down.tiles, across.tiles, 1, down.filled, across.filled, whole[3]},
                 .strides = {0, 0, 0, 0, across.filled * tiling.patch_pitch, tiling.patch_pitch, 1},
                 .quantisation = fill.result.quantisation};
  const Indices at = graph::axis_variables(fill.result.shape);
  const graph::Window& window = step.gemm.window;
  Indices pixel{at[0], 0, 0, at[6]};
  Expr is_inside = true;
  for (int axis = 0; axis < 2; ++axis) {
    const PatchAxis& way = tiling.axes[axis];
    pixel[1 + axis] = at[1 + axis] * way.step + way.start - window.pad[axis] + at[4 + axis];
    // Where the GEMM has no padding, what lies outside serves only pixels that do not exist.
    const bool is_padded = window.pad[axis] > 0 || step.gemm.shape[1 + axis] + window.size[axis] - 1 > whole[1 + axis];
    if (is_padded) is_inside = both(is_inside, graph::in_bounds({pixel[1 + axis]}, {whole[1 + axis]}));
  }
  fill.body = select(is_inside, substitute(fill.body, pixel), 0.0F);
  return map_function(context, "Fill", fill, tiling_of(tiling.fill_block, tiling.fills_from_planes), true);
}

std::string drain_source(const CodegenContext& context, const graph::PatchStep& step, const PatchTiling& tiling) {
  if (!step.drain) return "using Drain = NoDrain;\n";
  const auto& [down, across] = tiling.axes;
  graph::MapStep drain = in_codes(context, *step.drain);
  const graph::View whole = drain.result;
  const Shape& strides = whole.strides;
  drain.result.shape = {whole.shape[0], down.tiles,     across.tiles,      tiling.column_tiles,
                        down.results,   across.results, tiling.column_step};
  drain.result.strides = {strides[0],
                          strides[1] * down.results,
                          strides[2] * across.results,
                          strides[3] * tiling.column_step,
                          strides[1],
                          strides[2],
                          strides[3]};
  drain.operands[0] = {.dtype = drain.operands[0].dtype,
                       .shape = {down.size, across.size, tiling.column_step},
                       .strides = {across.size * tiling.staged_pitch, tiling.staged_pitch, 1},
                       .quantisation = drain.operands[0].quantisation};
  const Indices at = graph::axis_variables(drain.result.shape);
  const Indices pixel{at[0], at[1] * down.results + at[4], at[2] * across.results + at[5],
                      at[3] * tiling.column_step + at[6]};
  drain.body = rewrite(substitute(drain.body, pixel), [&](const Expr& x) {
    if (x->op != graph::Op::Load || x->value != 0) return x;
    const Indices& source = x->arguments;
    return graph::load(
        0, x->dtype,
        {source[1] - at[1] * down.step - down.start, source[2] - at[2] * across.step - across.start, at[6]});
  });
  return map_function(context, "Drain", drain, tiling_of(tiling.drain_block, false), in_bounds(pixel, whole.shape));
}

Recipe recipe_for(const GemmLayer& layer, const graph::PatchStep& step, const PatchTiling& tiling) {
  const CodegenContext& context = layer.context;
  const auto& [down, across] = tiling.axes;
  CallMaker<kernels::PatchArguments> maker(layer.common);
  const auto point_to_tensors = [&](void* const(&tensors)[kernels::kMostPatchTensors], const graph::MapStep& map) {
    for (std::size_t i = 0; i <= map.operands.size(); ++i) {
      const graph::View& view = i < map.operands.size() ? map.operands[i] : map.result;
      if (view.storage >= 0) maker.point(&tensors[i], context.address_of(view));
    }
  };
  point_to_tensors(maker.arguments.fill_tensors, step.fill);
  if (step.drain) point_to_tensors(maker.arguments.drain_tensors, *step.drain);
  const std::int64_t tiles = step.gemm.shape[0] * down.tiles * across.tiles;
  maker.arguments.tiles = static_cast<int>(tiles);
  const std::int64_t blocks_of_column =
      std::clamp<std::int64_t>(context.target.facts.multiprocessors * tiling.resident / tiling.column_tiles, 1, tiles);

  constexpr int kBlockThreads = PatchTiling::kWarps * 32;
  const std::size_t module = context.assets.add_source(
      fmt::format("#include \"kernels/gemm_patch.cuh\"\nstruct Config {{ static constexpr int kWarps = {}, kSlabs = "
                  "{}, kRuns = {}, "
                  "kChannels = {}, kTapsDown = {}, kTapsAcross = {}, kHeight = {}, kWidth = {}, kColumns = {}, "
                  "kStagedPitch = {}, kStepY = {}, "
                  "kStepX = {}, kColumnStep = {}, kTop = {}, kLeft = {}, kTilesDown = {}, kTilesAcross = {}, "
                  "kColumnTiles = {}; }};\n{}{}{}"
                  "extern \"C\" __global__ void __launch_bounds__({}, {}) convolve(const __grid_constant__ "
                  "PatchArguments arguments) {{\n"
                  "  PatchGemm<{}, Config, Fill, Epilogue, Drain>(arguments).run();\n}}\n",
                  PatchTiling::kWarps, tiling.slabs, tiling.runs, layer.sizes.channels, step.gemm.window.size[0],
                  step.gemm.window.size[1], down.size, across.size, tiling.columns, tiling.staged_pitch, down.step,
                  across.step, tiling.column_step, down.start, across.start, down.tiles, across.tiles,
                  tiling.column_tiles, fill_source(context, step, tiling), layer.epilogue,
                  drain_source(context, step, tiling), kBlockThreads, tiling.resident, type_name(step.gemm.input)));
  const std::int64_t blocks = blocks_of_column * tiling.column_tiles;
  return {fmt::format("patch {}x{}x{} by {}x{} on {}", down.size, across.size, tiling.column_step, tiling.slabs * 16,
                      tiling.runs * 32, blocks),
          module,
          {maker.call("convolve", blocks, kBlockThreads, tiling.shared_bytes)}};
}

}  // namespace

Choice choice_for(const CodegenContext& context, const graph::PatchStep& step) {
  Choice choice{layer_of(step.gemm)};
  const auto name_of = [](const graph::MapStep& map) {
    return terms_of(map) > 0 ? fmt::format("reduce {}", terms_of(map)) : "map";
  };
  choice.layer.work = name_of(step.fill) + ", " + choice.layer.work + (step.drain ? ", " + name_of(*step.drain) : "");
  if (const std::optional<PatchTiling> tiling = patch_tiling(step, context.target.facts, context.is_trial)) {
    choice.recipes.push_back(recipe_for(GemmLayer(context, step.gemm, graph::kOctet), step, *tiling));
  }
  return choice;
}

}  // namespace saccade::backends::cuda

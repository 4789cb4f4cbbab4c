// The sources and arguments of a PatchStep. See kernels/gemm_patch.cuh.
#include <algorithm>

#include "backends/cuda/codegen/codes.hpp"
#include "backends/cuda/codegen/epilogue.hpp"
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

/// In elements.
std::int64_t pitch_of(const PatchTensor& tensor, DType dtype) {
  return tensor.layout->step / static_cast<std::int64_t>(size_of(dtype));
}

std::string fill_source(const CodegenContext& context, const graph::PatchStep& step, const PatchTiling& tiling) {
  const auto& [down, across] = tiling.filled.spans;
  const std::int64_t pitch = pitch_of(tiling.filled, step.gemms[0].input.dtype);
  const Shape& whole = step.fill.result.shape;
  // In codes from the start, since the padding is to be the code 0, as it is in the other kernels.
  graph::MapStep fill = in_codes(context, step.fill);
  fill.result = {.dtype = fill.result.dtype,
                 .shape = {whole[0], tiling.tiles[0], tiling.tiles[1], 1, down.size, across.size, whole[3]},
                 .strides = {0, 0, 0, 0, across.size * pitch, pitch, 1},
                 .quantisation = fill.result.quantisation};
  const Indices at = graph::axis_variables(fill.result.shape);
  const graph::Window& window = step.gemms[0].window;
  Indices pixel{at[0], 0, 0, at[6]};
  Expr is_inside = true;
  for (int axis = 0; axis < 2; ++axis) {
    const PatchSpan& span = tiling.filled.spans[axis];
    pixel[1 + axis] = at[1 + axis] * span.step + span.start + at[4 + axis];
    // Where the GEMM has no padding, what lies outside serves only pixels that do not exist.
    const bool is_padded =
        window.pad[axis] > 0 || step.gemms[0].shape[1 + axis] + window.size[axis] - 1 > whole[1 + axis];
    if (is_padded) is_inside = both(is_inside, graph::in_bounds({pixel[1 + axis]}, {whole[1 + axis]}));
  }
  fill.body = select(is_inside, substitute(fill.body, pixel), 0.0F);
  return map_function(context, "Fill", fill, tiling_of(tiling.fill_block, tiling.fills_from_planes), true);
}

std::string drain_source(const CodegenContext& context, const graph::PatchStep& step, const PatchTiling& tiling) {
  if (!step.drain) return "using Drain = NoDrain;\n";
  const PatchTensor& staged = tiling.stages.back().result;
  const PatchSpan& down = staged.spans[0];
  const PatchSpan& across = staged.spans[1];
  const std::int64_t pitch = pitch_of(staged, step.gemms.back().dtype);
  graph::MapStep drain = in_codes(context, *step.drain);
  const graph::View whole = drain.result;
  const Shape& strides = whole.strides;
  drain.result.shape = {whole.shape[0],    tiling.tiles[0],   tiling.tiles[1],   tiling.column_tiles,
                        tiling.results[0], tiling.results[1], tiling.column_step};
  drain.result.strides = {strides[0],
                          strides[1] * tiling.results[0],
                          strides[2] * tiling.results[1],
                          strides[3] * tiling.column_step,
                          strides[1],
                          strides[2],
                          strides[3]};
  drain.operands[0] = {.dtype = drain.operands[0].dtype,
                       .shape = {down.size, across.size, tiling.column_step},
                       .strides = {across.size * pitch, pitch, 1},
                       .quantisation = drain.operands[0].quantisation};
  const Indices at = graph::axis_variables(drain.result.shape);
  const Indices pixel{at[0], at[1] * tiling.results[0] + at[4], at[2] * tiling.results[1] + at[5],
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

std::string layout_type(const PatchTensor& tensor) {
  if (!tensor.layout) return "NotStaged";
  const PatchLayout& it = *tensor.layout;
  return fmt::format("PatchLayout<{}, {}, {}, {}, {}, {}>", it.at, it.line, it.phases, it.phase, it.step, it.chunk);
}

/// Defines Stage and its number.
std::string stage_source(const CodegenContext& context, const graph::GemmStep& gemm, const PatchTiling& tiling,
                         std::size_t number) {
  const PatchStage& stage = tiling.stages[number];
  const auto& [down, across] = stage.result.spans;
  return fmt::format(
             "struct Config{} {{ static constexpr int kWarps = {}, kSlabs = {}, kRuns = {}, kChannels = {}, kTapsDown "
             "= {}, kTapsAcross = {}, kStrideY = {}, kHeight = {}, kWidth = {}, kColumns = {}, kStepY = {}, kStepX = "
             "{}, kTop = {}, kLeft = {}, kWeightsAt = {}; }};\n",
             number, tiling.warps, stage.slabs, stage.runs, gemm.input.shape[3], gemm.window.size[0],
             gemm.window.size[1], gemm.window.stride[0], down.size, across.size, stage.columns, down.step, across.step,
             down.start, across.start, stage.weights_at) +
         epilogue_source(context, fmt::format("Epilogue{}", number), gemm, graph::kOctet) +
         fmt::format("using Stage{0} = PatchStage<{1}, Config{0}, {2}, {3}, Epilogue{0}>;\n", number,
                     type_name(gemm.input), layout_type(number == 0 ? tiling.filled : tiling.stages[number - 1].result),
                     layout_type(stage.result));
}

std::string patch_source(const CodegenContext& context, const graph::PatchStep& step, const PatchTiling& tiling) {
  std::string parts = fill_source(context, step, tiling) + drain_source(context, step, tiling);
  std::string stages;
  for (std::size_t i = 0; i < step.gemms.size(); ++i) {
    parts += stage_source(context, step.gemms[i], tiling, i);
    stages += fmt::format(", Stage{}", i);
  }
  return fmt::format(
      "#include \"kernels/gemm_patch.cuh\"\nstruct Config {{ static constexpr int kWarps = {}, kTilesDown = {}, "
      "kTilesAcross = {}, kColumnTiles = {}, kColumnStep = {}, kDrainAt = {}; }};\n{}"
      "extern \"C\" __global__ void __launch_bounds__({}, {}) convolve(const __grid_constant__ {} arguments) {{\n"
      "  run_patch<Config, Fill, Drain{}>(arguments);\n}}\n",
      tiling.warps, tiling.tiles[0], tiling.tiles[1], tiling.column_tiles, tiling.column_step,
      step.drain ? tiling.stages.back().result.layout->at : 0, parts, tiling.warps * 32, tiling.resident,
      step.gemms.size() > 1 ? "LongPatchArguments" : "PatchArguments", stages);
}

using PatchCall = CallMaker<kernels::LongPatchArguments>;

/// With every argument but the tiling's own.
PatchCall describe_patch(const CodegenContext& context, const graph::PatchStep& step) {
  PatchCall maker(GemmLayer(context, step.gemms[0], graph::kOctet).common);
  const auto point_to_tensors = [&](void* const(&tensors)[kernels::kMostPatchTensors], const graph::MapStep& map) {
    for (std::size_t i = 0; i <= map.operands.size(); ++i) {
      const graph::View& view = i < map.operands.size() ? map.operands[i] : map.result;
      if (view.storage >= 0) maker.point(&tensors[i], context.address_of(view));
    }
  };
  point_to_tensors(maker.arguments.fill_tensors, step.fill);
  if (step.drain) point_to_tensors(maker.arguments.drain_tensors, *step.drain);
  for (std::size_t i = 1; i < step.gemms.size(); ++i) {
    const graph::GemmStep& gemm = step.gemms[i];
    kernels::PatchFollowerArguments& follower = maker.arguments.followers[i - 1];
    describe_epilogue(maker, follower, context, gemm, graph::kOctet);
    maker.point(&follower.weights.data, add_weights(context, gemm, graph::kOctet));
    follower.out_height = divisor_of(gemm.shape[1]);
    follower.out_width = divisor_of(gemm.shape[2]);
  }
  return maker;
}

Recipe recipe_for(const CodegenContext& context, const graph::PatchStep& step, PatchCall maker,
                  const PatchTiling& tiling) {
  const std::int64_t tiles = step.gemms[0].shape[0] * tiling.tiles[0] * tiling.tiles[1];
  maker.arguments.tiles = static_cast<int>(tiles);
  const std::int64_t blocks_of_column =
      std::clamp<std::int64_t>(context.target.facts.multiprocessors * tiling.resident / tiling.column_tiles, 1, tiles);
  const std::int64_t blocks = blocks_of_column * tiling.column_tiles;
  Call call = maker.call("convolve", blocks, tiling.warps * 32, tiling.shared_bytes);
  if (step.gemms.size() == 1) call.arguments.resize(sizeof(kernels::PatchArguments));

  const auto& [down, across] = tiling.stages.back().result.spans;
  std::string description = fmt::format("patch {}x{}x{} by", down.size, across.size, tiling.column_step);
  for (const PatchStage& stage : tiling.stages) description += fmt::format(" {}x{}", stage.slabs * 16, stage.runs * 32);
  return {fmt::format("{} on {}", description, blocks),
          context.assets.add_source(patch_source(context, step, tiling)),
          {call}};
}

}  // namespace

Choice choice_for(const CodegenContext& context, const graph::PatchStep& step) {
  const auto name_of = [](const graph::MapStep& map) {
    return terms_of(map) > 0 ? fmt::format("reduce {}", terms_of(map)) : "map";
  };
  Choice choice{{.work = name_of(step.fill)}};
  for (const graph::GemmStep& gemm : step.gemms) {
    const Layer layer = layer_of(gemm);
    choice.layer.work += ", " + layer.work;
    choice.layer.flops += layer.flops;
    choice.layer.bytes += layer.bytes;
    choice.layer.is_8_bit = layer.is_8_bit;
  }
  if (step.drain) choice.layer.work += ", " + name_of(*step.drain);
  const std::vector<PatchTiling> tilings = patch_tilings(step, context.target.facts, context.is_trial);
  if (tilings.empty()) return choice;
  const PatchCall maker = describe_patch(context, step);
  for (const PatchTiling& tiling : tilings) choice.recipes.push_back(recipe_for(context, step, maker, tiling));
  return choice;
}

}  // namespace saccade::backends::cuda

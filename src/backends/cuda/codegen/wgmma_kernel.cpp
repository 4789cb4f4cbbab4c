// The arguments and tensor maps of kernels/gemm_wgmma.cuh.
#include "backends/cuda/codegen/wgmma_kernel.hpp"

#include <algorithm>
#include <bit>

#include "backends/cuda/codegen/epilogue.hpp"
#include "core/error.hpp"
#include "core/numeric.hpp"

namespace saccade::backends::cuda {
namespace {

/// The strides of x, y and image. One along an axis of size 1 is what a dense tensor would have.
Shape pixel_strides(const graph::View& input) {
  Shape strides;
  std::int64_t inner = round_up(input.shape[3], graph::padding_unit(input.dtype));
  for (int axis = 2; axis >= 0; --axis) {
    strides.push_back(input.shape[axis] > 1 ? input.strides[axis] : inner);
    inner = strides.back() * input.shape[axis];
  }
  return strides;
}

bool is_flat(const graph::GemmStep& step) {
  const Shape& shape = step.input.shape;
  const Shape strides = pixel_strides(step.input);
  return step.is_pointwise() && strides[1] == strides[0] * shape[2] && strides[2] == strides[1] * shape[1];
}

/// Tensor maps count in units of two bytes. After an odd number of bytes they read one more, whose weight is 0.
unsigned map_units(std::int64_t channels, const graph::GemmStep& step) {
  return static_cast<unsigned>(ceil_div(channels * static_cast<std::int64_t>(size_of(step.input.dtype)), 2));
}

MapSlot input_map(const graph::GemmStep& step, const WgmmaTiling& tiling, const PointerSlot& pointer) {
  MapSlot map{pointer, {step.input.shape.rbegin(), step.input.shape.rend()}};
  for (const std::int64_t stride : pixel_strides(step.input))
    map.byte_strides.push_back(stride * size_of(step.input.dtype));
  map.sizes[0] = map_units(step.input.shape[3], step);
  const unsigned depth = map_units(tiling.depth, step);
  if (tiling.halo) {
    map.box = {depth, static_cast<unsigned>(tiling.halo_width), static_cast<unsigned>(tiling.halo_height), 1};
  } else if (is_flat(step)) {
    map.sizes = {map.sizes[0], static_cast<std::uint64_t>(GemmSizes(step).rows)};
    map.byte_strides.resize(1);
    map.box = {depth, static_cast<unsigned>(tiling.rows())};
  } else {
    map.walk = im2col_walk(step);
    map.walk.channels = depth;
    map.walk.pixels = tiling.rows();
  }
  return map;
}

std::string prologue_definitions(const GemmLayer& layer) {
  const graph::GemmStep& step = layer.step;
  const std::string_view element = type_name(step.input);
  if (step.norm) return fmt::format("using Prologue = NormPrologue<{}, Config>;\n", element);
  if (!step.prologue) return "using Prologue = NoPrologue;\n";
  return prologue_source(layer.context, "Formula", *step.prologue, step.input.dtype) +
         fmt::format("using Prologue = FormulaPrologue<{}, Config, Formula>;\n", element);
}

Recipe recipe_for(const GemmLayer& layer, const WgmmaTiling& tiling) {
  WgmmaCall wgmma(layer, tiling);
  Call call = wgmma.maker.call("convolve", tiling.blocks, tiling.threads(), tiling.shared_bytes());
  call.cluster = tiling.split;
  call.maps = wgmma.maps;
  // Each launch copies its arguments.
  if (!layer.step.norm && !layer.step.prologue) {
    wgmma.arguments_type = "GemmArguments";
    call.arguments.resize(sizeof(kernels::GemmArguments));
  }
  wgmma.config += fmt::format(", kPools = {:d}", layer.step.pools);
  const std::string instance = fmt::format("WgmmaConvolution<{}, Config, {}, Prologue, Epilogue>",
                                           type_name(layer.step.input), wgmma.arguments_type);
  return {
      "wgmma " + describe(tiling), wgmma.add_source("gemm_wgmma", layer.epilogue, instance, tiling.threads()), {call}};
}

}  // namespace

WgmmaCall::WgmmaCall(const GemmLayer& gemm, const WgmmaTiling& chosen)
    : layer(gemm), tiling(chosen), maker(gemm.common) {
  const graph::GemmStep& step = layer.step;
  kernels::FusedGemmArguments& arguments = maker.arguments;
  arguments.column_tiles = divisor_of(ceil_div(layer.sizes.columns, tiling.columns));
  arguments.tiles = static_cast<int>(tiling.tiles);
  arguments.backwards = step.backwards ? 1 : 0;
  arguments.flat = is_flat(step) ? 1 : 0;
  arguments.loads = tiling.loads;
  arguments.split_shift = std::countr_zero(static_cast<unsigned>(tiling.split));
  arguments.weights_stay = tiling.weights_stay ? 1 : 0;
  arguments.input_slots = tiling.input_slots;
  arguments.weight_slots = tiling.weight_slots;
  arguments.patches_down = divisor_of(ceil_div(step.shape[1], 8));
  arguments.patches_across = divisor_of(ceil_div(step.shape[2], 8));
  if (step.norm) arguments.norm_epsilon = step.norm->epsilon;
  if (step.prologue)
    describe_formula(maker, arguments.prologue, layer.context, layer.sizes.channels, step.prologue->operands,
                     coded_prologue(*step.prologue));
  maps.push_back(input_map(step, tiling, maker.slot(&arguments.input_map, layer.context.address_of(step.input))));
  add_weight_map(&arguments.weight_map, layer.weights, step, layer.sizes.taps * layer.sizes.padded_channels,
                 tiling.depth, tiling.columns);
  const graph::Window halo = tiling.halo ? step.window : graph::Window();
  config = fmt::format(
      "kWarpgroups = {}, kRegisters = {}, kSlabs = {}, kColumns = {}, kDepth = {}, kParts = {}, kAlternates = {:d}, "
      "kSplit = {:d}, kHalo = {:d}, kTapsDown = {}, kTapsAcross = {}, kDilationY = {}, kDilationX = {}",
      tiling.warpgroups, tiling.registers, tiling.slabs, tiling.columns, tiling.depth, tiling.parts, tiling.alternates,
      tiling.split > 1, tiling.halo, halo.size[0], halo.size[1], halo.dilation[0], halo.dilation[1]);
}

void WgmmaCall::add_weight_map(const void* field, const Address& weights, const graph::GemmStep& step,
                               std::int64_t row_length, int depth, int filters) {
  const std::uint64_t length = map_units(row_length, step);
  maps.push_back({maker.slot(field, weights),
                  {length, static_cast<std::uint64_t>(round_up(step.shape[3], 32))},
                  {length * 2},
                  {map_units(depth, step), static_cast<unsigned>(filters)}});
}

std::size_t WgmmaCall::add_source(std::string_view file, std::string_view definitions, std::string_view instance,
                                  int threads) const {
  return layer.context.assets.add_source(fmt::format(
      "#include \"kernels/{}.cuh\"\nstruct Config {{ static constexpr int {}; }};\n{}{}"
      "extern \"C\" __global__ void __launch_bounds__({}, {}) convolve(const __grid_constant__ {} arguments) {{\n"
      "  {}(arguments).run();\n}}\n",
      file, config, prologue_definitions(layer), definitions, threads, tiling.most_resident, arguments_type, instance));
}

std::string describe(const WgmmaTiling& tiling) {
  return fmt::format("{}x{}x{} by {}x{}{}{}{} rings {}+{}{} on {}", tiling.warpgroups, tiling.slabs * 64,
                     tiling.columns, tiling.parts, tiling.depth, tiling.halo ? " halo" : "",
                     tiling.alternates ? " in turns" : "",
                     tiling.split > 1 ? fmt::format(" split {}", tiling.split) : "", tiling.input_slots,
                     tiling.weight_slots, tiling.weights_stay ? " kept" : "", tiling.blocks);
}

std::vector<Recipe> wgmma_recipes(const GemmLayer& layer) {
  std::vector<Recipe> recipes;
  for (const WgmmaTiling& tiling : wgmma_tilings(layer.step, layer.context.target.facts)) {
    recipes.push_back(recipe_for(layer, tiling));
  }
  return recipes;
}

}  // namespace saccade::backends::cuda

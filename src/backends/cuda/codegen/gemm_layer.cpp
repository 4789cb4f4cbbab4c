#include "backends/cuda/codegen/gemm_layer.hpp"

#include <algorithm>

#include "backends/cuda/codegen/epilogue.hpp"
#include "core/error.hpp"
#include "core/numeric.hpp"

namespace saccade::backends::cuda {
namespace {

void describe_sizes(GemmLayer& layer) {
  kernels::GemmArguments& arguments = layer.common.arguments;
  const graph::Window& window = layer.step.window;
  const auto narrow = [](std::int64_t size) { return static_cast<int>(size); };
  arguments.rows = narrow(layer.sizes.rows);
  arguments.images = narrow(layer.step.shape[0]);
  arguments.out_height = divisor_of(layer.step.shape[1]);
  arguments.out_width = divisor_of(layer.step.shape[2]);
  arguments.group_columns = divisor_of(layer.sizes.group_columns);
  arguments.channels = narrow(layer.sizes.channels);
  arguments.padded_channels = divisor_of(layer.sizes.padded_channels);
  arguments.taps = divisor_of(layer.sizes.taps);
  arguments.window_width = divisor_of(window.size[1]);
  std::tie(arguments.stride_y, arguments.stride_x) = std::pair(narrow(window.stride[0]), narrow(window.stride[1]));
  std::tie(arguments.dilation_y, arguments.dilation_x) =
      std::pair(narrow(window.dilation[0]), narrow(window.dilation[1]));
  std::tie(arguments.pad_y, arguments.pad_x) = std::pair(narrow(window.pad[0]), narrow(window.pad[1]));
  arguments.in_height = narrow(layer.step.input.shape[1]);
  arguments.in_width = narrow(layer.step.input.shape[2]);
}

void describe_tensors(GemmLayer& layer) {
  kernels::GemmArguments& arguments = layer.common.arguments;
  if (layer.step.input.storage >= 0) set_strided(layer.common, arguments.input, layer.context, layer.step.input);
  describe_epilogue(layer.common, arguments, layer.context, layer.step, layer.width);
  if (layer.step.matrices) return set_strided(layer.common, arguments.weights, layer.context, *layer.step.matrices);
  const std::int64_t depth = layer.sizes.taps * layer.sizes.padded_channels;
  check_span({.shape = {round_up(layer.sizes.columns, 32), depth}, .strides = {depth, 1}});
  layer.weights = add_weights(layer.context, layer.step, layer.width);
  arguments.weights.x = static_cast<int>(depth);
  layer.common.point(&arguments.weights.data, layer.weights);
}

}  // namespace

/// Each kernel takes about a quarter of a second to compile, so small layers, where little can be won, try fewer.
std::size_t kernels_to_try(const GemmSizes& sizes) { return sizes.multiply_adds() < 2e6 ? 1 : 5; }

int access_width(const graph::GemmStep& step, const gpu::DeviceFacts& facts) {
  constexpr int kWide = 16;
  // Smaller layers need the narrow and the split tiles, which have only octets.
  constexpr std::int64_t kLeastResultsForEach = 128 * 64;
  const auto is_bytes = [](const graph::View& view) { return view.quantisation && view.has_aligned_runs(3); };
  const bool is_wide = step.quantisation && step.shape[3] % (4 * kWide) == 0 && step.groups == 1 && !step.pools &&
                       !step.matrices && !step.norm && std::ranges::all_of(step.destinations, is_bytes) &&
                       std::ranges::all_of(step.epilogue.operands, is_bytes) &&
                       element_count(step.shape) >= kLeastResultsForEach * facts.multiprocessors;
  return is_wide ? kWide : graph::kOctet;
}

int scale_registers(const graph::GemmStep& step, int slabs, int runs) {
  constexpr int kOfRun = 16;
  return !step.input.quantisation ? 0 : kernels::holds_scales(slabs, runs) ? runs * kOfRun : kOfRun;
}

GemmSizes::GemmSizes(const graph::GemmStep& step)
    : rows(step.shape[0] * step.shape[1] * step.shape[2]),
      columns(step.shape[3]),
      group_columns(columns / step.groups),
      channels(step.input.shape[3] / step.groups),
      padded_channels(round_up(channels, 2 * graph::padding_unit(step.input.dtype))),
      taps(step.window.size[0] * step.window.size[1]) {}

GemmLayer::GemmLayer(const CodegenContext& codegen, const graph::GemmStep& gemm, int access_width)
    : context(codegen),
      step(gemm),
      sizes(gemm),
      width(access_width),
      epilogue(epilogue_source(codegen, "Epilogue", gemm, width)) {
  describe_sizes(*this);
  describe_tensors(*this);
}

Layer GemmLayer::layer() const { return layer_of(step); }

Layer layer_of(const graph::GemmStep& step) {
  const GemmSizes sizes(step);
  const graph::Window& window = step.window;
  const std::string kind = step.weights && step.weights->shape.size() == 4
                               ? fmt::format("conv {}x{}/{}", window.size[0], window.size[1], window.stride[1])
                               : "matmul";
  const std::optional<graph::Quantisation>& type = step.input.quantisation;
  const double weight_count = step.weights ? static_cast<double>(step.weights->size()) : 0;
  return {.work = fmt::format("{}{}{} {}>{} {}x{}x{}{}{}",
                              step.norm       ? "norm, "
                              : step.prologue ? "map, "
                                              : "",
                              type ? fmt::format("{} ", name_of(type->code)) : "", kind, sizes.channels, sizes.columns,
                              step.shape[0], step.shape[1], step.shape[2], step.epilogue.operands.empty() ? "" : " +",
                              step.pools ? ", pool" : ""),
          .flops = 2 * sizes.multiply_adds(),
          .bytes = weight_count * static_cast<double>(size_of(step.input.dtype)),
          .is_8_bit = size_of(step.input.dtype) == 1};
}

std::size_t GemmLayer::add_source(const char* file, const char* kernel, std::string_view config, int threads,
                                  int resident) const {
  return context.assets.add_source(fmt::format(
      "#include \"kernels/gemm_{}.cuh\"\nstruct Config {{ static constexpr int {}; }};\n{}"
      "extern \"C\" __global__ void __launch_bounds__({}, {}) convolve(const __grid_constant__ GemmArguments "
      "arguments) {{\n  {}<{}, Config, Epilogue>(arguments).run();\n}}\n",
      file, config, epilogue, threads, resident, kernel, type_name(step.input)));
}

Choice choice_for(const CodegenContext& context, const graph::GemmStep& given) {
  const graph::GemmStep step = with_norm_in_weights(given);
  const GemmLayer layer(context, step, access_width(step, context.target.facts));
  Choice choice{layer.layer()};
  if (context.target.has_wgmma) choice.recipes = wgmma_recipes(layer);
  if (choice.recipes.empty() && !step.norm && !step.prologue) choice.recipes = mma_recipes(layer);
  return choice;
}

}  // namespace saccade::backends::cuda

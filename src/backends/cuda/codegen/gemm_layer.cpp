#include "backends/cuda/codegen/gemm_layer.hpp"

#include <algorithm>
#include <cmath>

#include "backends/cuda/codegen/epilogue.hpp"
#include "core/error.hpp"
#include "core/numeric.hpp"
#include "graph/passes/filter_rounding.hpp"

namespace saccade::backends::cuda {
namespace {

/// A row for each filter, in the order of kernels::shuffled_column, and in it each tap's padded channels.
template <typename Element, typename Rounder>
void pack_rows(const Tensor& weights, const GemmSizes& sizes, bool shuffles_depth, Tensor& packed,
               const Rounder& rounder) {
  constexpr float kOverflowsFloat16 = 65520;
  const std::vector<float> values = weights.floats();
  const bool is_matrix = weights.shape.size() == 2;
  const std::int64_t filter_stride = is_matrix ? 1 : sizes.channels * sizes.taps;
  const std::int64_t channel_stride = is_matrix ? sizes.columns : sizes.taps;
  for (int row = 0; row < round_up(sizes.columns, 32); ++row) {
    const int filter = kernels::shuffled_column(row);
    Element* elements = reinterpret_cast<Element*>(packed.bytes.data()) + row * packed.shape[1];
    Rounder round = rounder;
    for (std::int64_t channel = 0; channel < sizes.channels && filter < sizes.columns; ++channel) {
      for (std::int64_t tap = 0; tap < sizes.taps; ++tap) {
        const float weight = values[filter * filter_stride + channel * channel_stride + tap];
        if (std::abs(weight) >= kOverflowsFloat16 && std::isfinite(weight) && packed.dtype == DType::Float16) {
          fail("its weight {} is too large for FP16; use --precision bf16 or fp32", weight);
        }
        elements[tap * sizes.padded_channels +
                 (shuffles_depth ? kernels::shuffled_column(static_cast<int>(channel)) : channel)] = round(weight);
      }
    }
  }
}

Tensor packed_weights(const Tensor& weights, const GemmSizes& sizes, DType dtype, bool shuffles_depth) {
  Tensor packed = Tensor::zeros(dtype, {round_up(sizes.columns, 32), sizes.taps * sizes.padded_channels});
  if (dtype == DType::Float32) {
    pack_rows<float>(weights, sizes, shuffles_depth, packed, std::identity());
  } else {
    pack_rows<std::uint16_t>(weights, sizes, shuffles_depth, packed, graph::FilterRounder(dtype));
  }
  return packed;
}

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
  describe_epilogue(layer.common, arguments, layer.context, layer.step);
  if (layer.step.matrices) return set_strided(layer.common, arguments.weights, layer.context, *layer.step.matrices);
  const DType dtype = layer.step.input.dtype;
  const std::int64_t depth = layer.sizes.taps * layer.sizes.padded_channels;
  check_span({.shape = {round_up(layer.sizes.columns, 32), depth}, .strides = {depth, 1}});
  layer.weights = layer.context.assets.add_weights(
      *layer.step.weights, "gemm", [&] { return packed_weights(*layer.step.weights, layer.sizes, dtype, false); });
  arguments.weights.x = static_cast<int>(depth);
  layer.common.point(&arguments.weights.data, layer.weights);
}

}  // namespace

/// Each kernel takes about a quarter of a second to compile, so small layers, where little can be won, try fewer.
std::size_t kernels_to_try(const GemmSizes& sizes) { return sizes.multiply_adds() < 2e6 ? 1 : 5; }

GemmSizes::GemmSizes(const graph::GemmStep& step)
    : rows(step.shape[0] * step.shape[1] * step.shape[2]),
      columns(step.shape[3]),
      group_columns(columns / step.groups),
      channels(step.input.shape[3] / step.groups),
      padded_channels(round_up(channels, 16)),
      taps(step.window.size[0] * step.window.size[1]) {}

GemmLayer::GemmLayer(const CodegenContext& codegen, const graph::GemmStep& gemm)
    : context(codegen), step(gemm), sizes(gemm), epilogue(epilogue_source(codegen, "Epilogue", gemm)) {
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
  const double weight_count = step.weights ? static_cast<double>(step.weights->size()) : 0;
  return {.work = fmt::format("{}{} {}>{} {}x{}x{}{}{}",
                              step.norm       ? "norm, "
                              : step.prologue ? "map, "
                                              : "",
                              kind, sizes.channels, sizes.columns, step.shape[0], step.shape[1], step.shape[2],
                              step.epilogue.operands.empty() ? "" : " +", step.pools ? ", pool" : ""),
          .flops = 2 * sizes.multiply_adds(),
          .bytes = weight_count * static_cast<double>(size_of(step.input.dtype))};
}

graph::GemmStep with_norm_in_weights(graph::GemmStep step) {
  if (!step.norm) return step;
  const GemmSizes sizes(step);
  const bool is_matrix = step.weights->shape.size() == 2;
  const auto for_each_weight = [&](std::vector<float>& weights, const auto& visitor) {
    const std::int64_t inner_size = is_matrix ? sizes.columns : sizes.channels;
    for (std::int64_t outer = 0; outer * inner_size < std::ssize(weights); ++outer) {
      for (std::int64_t inner = 0; inner < inner_size; ++inner) {
        visitor(weights[outer * inner_size + inner], is_matrix ? outer : inner, is_matrix ? inner : outer);
      }
    }
  };
  std::vector<float> weights = step.weights->floats();
  std::vector<float> bias = step.bias ? step.bias->floats() : std::vector<float>(sizes.columns);
  std::vector<double> totals(sizes.columns);
  for_each_weight(weights, [&](float& weight, std::int64_t channel, std::int64_t filter) {
    bias[filter] += weight * step.norm->offset[channel];
    weight *= step.norm->scale[channel];
    totals[filter] += weight;
  });
  // A filter whose weights add up to zero does not see its input's mean.
  for (double& total : totals) total /= static_cast<double>(sizes.channels);
  for_each_weight(
      weights, [&](float& weight, std::int64_t, std::int64_t filter) { weight -= static_cast<float>(totals[filter]); });
  step.weights = std::make_shared<const Tensor>(Tensor::of_floats(step.weights->shape, weights));
  step.bias = std::make_shared<const Tensor>(Tensor::of_floats({sizes.columns}, bias));
  return step;
}

Address add_follower_weights(const CodegenContext& context, const graph::GemmStep& step) {
  GemmSizes sizes(step);
  sizes.padded_channels = round_up(sizes.channels, 32);
  return context.assets.add_weights(*step.weights, "follower",
                                    [&] { return packed_weights(*step.weights, sizes, step.input.dtype, true); });
}

std::size_t GemmLayer::add_source(const char* file, const char* kernel, std::string_view config, int threads,
                                  int resident) const {
  return context.assets.add_source(fmt::format(
      "#include \"kernels/gemm_{}.cuh\"\nstruct Config {{ static constexpr int {}; }};\n{}"
      "extern \"C\" __global__ void __launch_bounds__({}, {}) convolve(const __grid_constant__ GemmArguments "
      "arguments) {{\n  {}<{}, Config, Epilogue>(arguments).run();\n}}\n",
      file, config, epilogue, threads, resident, kernel, type_name(step.input.dtype)));
}

Choice choice_for(const CodegenContext& context, const graph::GemmStep& given) {
  const graph::GemmStep step = with_norm_in_weights(given);
  const GemmLayer layer(context, step);
  Choice choice{layer.layer()};
  if (context.target.has_wgmma) choice.recipes = wgmma_recipes(layer);
  const bool is_fused = step.norm || step.prologue || step.pools;
  if (choice.recipes.empty() && !is_fused) choice.recipes = mma_recipes(layer);
  return choice;
}

}  // namespace saccade::backends::cuda

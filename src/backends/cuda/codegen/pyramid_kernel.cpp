// The recipes of kernels/pyramid.cuh.
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>

#include "backends/cuda/codegen/strided.hpp"
#include "core/numeric.hpp"

namespace saccade::backends::cuda {
namespace {

std::int64_t bytes_in_pixel(const graph::View& pixels) {
  return pixels.shape[3] * static_cast<std::int64_t>(size_of(pixels.dtype));
}

/// A block holds its slab twice: as it is pooled, and widened along the rows.
std::int64_t shared_bytes_for_slab(const graph::View& pixels, std::int64_t slab_bytes) {
  return 2 * pixels.shape[1] * pixels.shape[2] * slab_bytes;
}

/// Wide slabs move whole sectors of memory, and narrow ones make more blocks. These two come closest to a block for
/// each multiprocessor.
std::vector<std::int64_t> promising_slabs(const graph::View& pixels, const gpu::DeviceFacts& facts) {
  std::vector<std::int64_t> slabs{8, 16, 32, 64};
  std::erase_if(slabs, [&](std::int64_t bytes) {
    return bytes_in_pixel(pixels) % bytes != 0 || shared_bytes_for_slab(pixels, bytes) > facts.shared_bytes_per_block;
  });
  std::ranges::stable_sort(slabs, {}, [&](std::int64_t bytes) {
    return std::abs(pixels.shape[0] * bytes_in_pixel(pixels) / bytes - facts.multiprocessors);
  });
  while (slabs.size() > 2) slabs.pop_back();
  return slabs;
}

/// A block takes `slab_bytes` of each pixel of one picture.
Recipe pyramid_recipe(const CodegenContext& context, const graph::PyramidStep& step, std::int64_t slab_bytes) {
  constexpr std::int64_t kMostThreads = 512;
  const Shape& shape = step.input.shape;
  const std::int64_t run_bytes = std::min<std::int64_t>(slab_bytes, 16);
  const std::int64_t items = shape[1] * shape[2] * slab_bytes / run_bytes;
  const std::int64_t threads = round_up(ceil_div(items, ceil_div(items, kMostThreads)), 32);
  const std::int64_t slabs = bytes_in_pixel(step.input) / slab_bytes;

  CallMaker<kernels::PyramidArguments> maker;
  maker.arguments.slabs = divisor_of(slabs);
  set_strided(maker, maker.arguments.input, context, step.input);
  std::vector<std::int64_t> growths;
  for (std::size_t i = 0; i < step.levels.size(); ++i) {
    set_strided(maker, maker.arguments.results[i], context, step.levels[i].result);
    growths.push_back(step.levels[i].reach - (i == 0 ? 0 : step.levels[i - 1].reach));
  }
  std::string source = fmt::format(
      "#include \"kernels/pyramid.cuh\"\nstruct Config {{\n"
      "  static constexpr int kHeight = {0}, kWidth = {1}, kThreads = {2}, kRuns = {3}, kWords = {4};\n}};\n"
      "extern \"C\" __global__ void __launch_bounds__({2})\n"
      "pool(const __grid_constant__ PyramidArguments arguments) {{\n"
      "  Pyramid<{5}, Config, {6}>(arguments).run();\n}}\n",
      shape[1], shape[2], threads, slab_bytes / run_bytes, run_bytes / 4, type_name(step.input),
      fmt::join(growths, ", "));
  const Call call =
      maker.call("pool", shape[0] * slabs, static_cast<int>(threads), shared_bytes_for_slab(step.input, slab_bytes));
  return {fmt::format("pyramid, slabs of {} bytes", slab_bytes), context.assets.add_source(std::move(source)), {call}};
}

}  // namespace

Choice choice_for(const CodegenContext& context, const graph::PyramidStep& step) {
  // The taps are unrolled.
  constexpr std::int64_t kLongestReach = 16;
  static_assert(graph::kMostDestinations <= kernels::kMostDestinations);
  const graph::View& input = step.input;
  Choice choice{{.work = fmt::format("{} pools of {}", step.levels.size(), fmt::join(input.shape, "x"))}};
  const bool is_float8 = input.quantisation && input.quantisation->code == graph::Quantisation::Code::Float8;
  if (is_float8 || step.levels.back().reach > kLongestReach) return choice;
  for (const std::int64_t bytes : promising_slabs(input, context.target.facts))
    choice.recipes.push_back(pyramid_recipe(context, step, bytes));
  return choice;
}

}  // namespace saccade::backends::cuda

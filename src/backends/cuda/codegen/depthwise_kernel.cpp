// The tilings and recipes of kernels/depthwise.cuh.
#include <fmt/ranges.h>

#include <algorithm>

#include "backends/cuda/codegen/epilogue.hpp"
#include "backends/cuda/codegen/map_kernel.hpp"
#include "core/error.hpp"
#include "core/numeric.hpp"
#include "graph/analysis/formulas.hpp"
#include "graph/schedule/patterns.hpp"

namespace saccade::backends::cuda {
namespace {

constexpr int kStripThreads = 128;

/// What one thread takes.
struct Strip {
  int vector;
  int wide;
  std::int64_t tall = 0;
  int resident = 0;
  double cycles = 0;
};

class DepthwiseRecipes {
 public:
  DepthwiseRecipes(const CodegenContext& context, graph::Depthwise depthwise, const graph::SqueezeStep* squeeze)
      : context_(context),
        step_(std::move(depthwise)),
        squeeze_(squeeze),
        shape_(step_.result.shape),
        window_(step_.window) {}

  [[nodiscard]] std::vector<Recipe> recipes() const {
    constexpr std::size_t kMostKernels = 2;
    const auto is_dense = [](const graph::View& view) {
      return view.has_aligned_runs(3) && is_float(view.value_dtype()) && size_of(view.dtype) <= 4;
    };
    if (shape_[3] % graph::kOctet != 0 || !is_dense(step_.input) || !is_dense(step_.result) ||
        !is_dense(step_.weights) || context_.storage_of(step_.weights).kind != graph::Storage::Kind::Constant) {
      return {};
    }
    if (squeeze_ != nullptr && step_.result.quantisation) return {};
    // Strips that differ only in their height share a kernel.
    std::vector<std::vector<Strip>> families;
    for (const int vector : {4, 2, 1}) {
      for (const int wide : {8, 7, 6, 5, 4, 3, 2}) {
        std::vector<Strip> family = heights_of({vector, wide});
        if (!family.empty()) families.push_back(std::move(family));
      }
    }
    std::ranges::stable_sort(families, {}, [](const auto& family) { return family[0].cycles; });
    std::vector<Recipe> recipes;
    std::vector<int> vectors;
    for (const std::vector<Strip>& family : families) {
      if (vectors.size() == kMostKernels || std::ranges::count(vectors, family[0].vector) > 0) continue;
      vectors.push_back(family[0].vector);
      const std::size_t module = add_source(family[0]);
      for (const Strip& strip : family) recipes.push_back(recipe_for(strip, module));
    }
    return recipes;
  }

 private:
  [[nodiscard]] std::int64_t strips_of(const Strip& strip) const {
    return ceil_div(shape_[1], strip.tall) * ceil_div(shape_[2], strip.wide);
  }
  [[nodiscard]] std::int64_t threads_of(const Strip& strip) const {
    return shape_[0] * strips_of(strip) * shape_[3] / strip.vector;
  }

  /// The most promising few.
  [[nodiscard]] std::vector<Strip> heights_of(Strip strip) const {
    constexpr std::size_t kMostHeights = 3;
    constexpr std::int64_t kForAddresses = 24;
    // Fewer than three blocks leave a scheduler too few warps to hide the latency of their loads.
    constexpr std::int64_t kMostRegisters = 168;
    const std::int64_t stride = window_.stride[0];
    const std::int64_t taps = window_.size[0] * window_.size[1];
    const std::int64_t open = ceil_div(window_.size[0], stride);
    const std::int64_t loads = stride * ((strip.wide - 1) * stride + window_.size[1]);
    const std::int64_t registers =
        kForAddresses + strip.vector * (taps + open * strip.wide + loads + 1 + std::ssize(step_.epilogue.operands)) +
        loads * ceil_div(strip.vector * static_cast<std::int64_t>(size_of(step_.input.dtype)), 4);
    if (registers > kMostRegisters || strip.wide > shape_[2]) return {};
    strip.resident = static_cast<int>(std::min<std::int64_t>(512 / round_up(registers, 8), 8));

    // Instructions of a step: a load, the widening and the multiplications, then about six for each result.
    const auto step =
        static_cast<double>(loads * (2 + strip.vector) + strip.wide * (strip.vector * (taps + 6) + 2) + 20);
    constexpr double kLoadLatency = 1000;
    std::vector<Strip> strips;
    for (const std::int64_t bands : {1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64}) {
      strip.tall = ceil_div(shape_[1], bands);
      if (!strips.empty() && strips.back().tall == strip.tall) continue;
      if (squeeze_ != nullptr && strips_of(strip) * element_count(squeeze_->means.shape) > squeeze_->scratch.shape[0])
        break;
      const std::int64_t blocks =
          ceil_div(ceil_div(threads_of(strip), kStripThreads), context_.target.facts.multiprocessors);
      const auto steps =
          static_cast<double>(std::min(strip.tall + open - 1, ceil_div(step_.input.shape[1], stride)) + 1);
      strip.cycles = steps * std::max(step * static_cast<double>(blocks),
                                      kLoadLatency * static_cast<double>(ceil_div(blocks, strip.resident)));
      strips.push_back(strip);
    }
    std::ranges::stable_sort(strips, {}, &Strip::cycles);
    strips.resize(std::min(strips.size(), kMostHeights));
    return strips;
  }

  [[nodiscard]] std::string epilogue_source() const {
    const graph::Formula& formula = step_.epilogue;
    std::string members;
    std::string reads;
    for (std::size_t i = 0; i < formula.operands.size(); ++i) {
      members += fmt::format("  float operand{};\n", i);
      reads += fmt::format(
          "    operand{0} = load_pack<1>(static_cast<const {1}*>(arguments.operands[{0}]) + channel * {2}).get(0);\n",
          i, type_name(formula.operands[i].dtype), formula.operands[i].strides[3]);
    }
    FormulaWriter writer(context_.is_coarse(step_.result) && jumps_in(formula.body).empty(), "value", "operand{}");
    writer.line(fmt::format(
        "return {};", writer.name_of(in_codes(formula.body, step_.input.quantisation, step_.result.quantisation))));
    return fmt::format(
        "struct Epilogue {{\n{}  Epilogue() = default;\n"
        "  SACCADE_DEVICE Epilogue(const DepthwiseArguments& arguments, int channel) {{\n{}  }}\n"
        "  SACCADE_DEVICE float operator()(float value) const {{\n{}  }}\n}};\n",
        members, reads, writer.text());
  }

  [[nodiscard]] std::size_t add_source(const Strip& strip) const {
    check_span(step_.input);
    check_span(step_.result);
    const graph::View& input = step_.input;
    const Shape& strides = step_.result.strides;
    std::string source = fmt::format(
        "#include \"kernels/depthwise.cuh\"\nstruct Config {{ static constexpr int kVector = {}, kWide = {}, kChannels "
        "= {}, "
        "kInHeight = {}, kInWidth = {}, kHeight = {}, kWidth = {}, kTapsDown = {}, kTapsAcross = {}, kStride = {}, "
        "kPadY = {}, "
        "kPadX = {}, kInImage = {}, kInY = {}, kInX = {}, kImage = {}, kY = {}, kX = {}, kWeightY = {}, kWeightX = {}, "
        "kZero = {}, kStoresFp16 = {:d}, kSums = {:d}; }};\n{}"
        "extern \"C\" __global__ void __launch_bounds__({}, {}) convolve(const __grid_constant__ DepthwiseArguments "
        "arguments) {{\n"
        "  Depthwise<{}, {}, {}, Config, Epilogue>(arguments).run();\n}}\n",
        strip.vector, strip.wide, shape_[3], input.shape[1], input.shape[2], shape_[1], shape_[2], window_.size[0],
        window_.size[1], window_.stride[0], window_.pad[0], window_.pad[1], input.strides[0], input.strides[1],
        input.strides[2], strides[0], strides[1], strides[2], step_.weights.strides[1], step_.weights.strides[2],
        input.quantisation ? input.quantisation->zero : 0, step_.result.dtype == DType::Float16, squeeze_ != nullptr,
        epilogue_source(), kStripThreads, strip.resident, type_name(input), type_name(step_.weights.dtype),
        type_name(step_.result));
    if (squeeze_ != nullptr) {
      source += fmt::format(
          "extern \"C\" __global__ void average(const __grid_constant__ DepthwiseArguments arguments) {{\n"
          "  finish_means<{}, {}, {}, {}, {}>(arguments);\n}}\n",
          type_name(squeeze_->means.dtype), shape_[3], ceil_div(shape_[2], strip.wide), shape_[1] * shape_[2],
          squeeze_->means.strides[0]);
    }
    return context_.assets.add_source(std::move(source));
  }

  [[nodiscard]] Recipe recipe_for(const Strip& strip, std::size_t module) const {
    CallMaker<kernels::DepthwiseArguments> maker;
    kernels::DepthwiseArguments& arguments = maker.arguments;
    maker.point(&arguments.input, context_.address_of(step_.input));
    maker.point(&arguments.weights, context_.address_of(step_.weights));
    maker.point(&arguments.result, context_.address_of(step_.result));
    maker.point(&arguments.overflow, {Address::Space::Overflow});
    for (std::size_t i = 0; i < step_.epilogue.operands.size(); ++i)
      maker.point(&arguments.operands[i], context_.address_of(step_.epilogue.operands[i]));
    arguments.images = static_cast<int>(shape_[0]);
    arguments.tall = static_cast<int>(strip.tall);
    arguments.bands = divisor_of(ceil_div(shape_[1], strip.tall));
    if (squeeze_ != nullptr) {
      maker.point(&arguments.partial_sums, context_.address_of(squeeze_->scratch));
      maker.point(&arguments.means, context_.address_of(squeeze_->means));
    }
    Recipe recipe{fmt::format("strips of {}x{}x{}", strip.tall, strip.wide, strip.vector),
                  module,
                  {maker.call("convolve", ceil_div(threads_of(strip), kStripThreads), kStripThreads)}};
    if (squeeze_ != nullptr)
      recipe.calls.push_back(maker.call("average", ceil_div(shape_[0] * shape_[3] * 4, kStripThreads), kStripThreads));
    return recipe;
  }

  const CodegenContext& context_;
  graph::Depthwise step_;
  const graph::SqueezeStep* squeeze_;
  Shape shape_;
  graph::Window window_;
};

std::vector<Recipe> recipes_for(const CodegenContext& context, const graph::MapStep& step,
                                const graph::SqueezeStep* squeeze) {
  // A strip takes several trips to memory in a row. With less work than this for a multiprocessor, that is all its
  // time.
  constexpr std::int64_t kLeastResults = 8192;
  const bool has_rivals = squeeze == nullptr || context.is_trial;
  if (has_rivals && element_count(step.result.shape) < kLeastResults * context.target.facts.multiprocessors) return {};
  std::optional<graph::Depthwise> depthwise = graph::as_depthwise(step);
  return depthwise ? DepthwiseRecipes(context, *std::move(depthwise), squeeze).recipes() : std::vector<Recipe>();
}

}  // namespace

std::vector<Recipe> depthwise_recipes(const CodegenContext& context, const graph::MapStep& step) {
  return recipes_for(context, step, nullptr);
}

Choice choice_for(const CodegenContext& context, const graph::SqueezeStep& step) {
  return {{.work = fmt::format("reduce {} to {}, means", terms_of(step.depthwise),
                               fmt::join(step.depthwise.result.shape, "x"))},
          recipes_for(context, step.depthwise, &step)};
}

}  // namespace saccade::backends::cuda

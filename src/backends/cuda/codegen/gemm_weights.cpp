#include "backends/cuda/codegen/gemm_weights.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "backends/cuda/codegen/gemm_layer.hpp"
#include "core/error.hpp"
#include "core/numeric.hpp"
#include "graph/passes/filter_rounding.hpp"

namespace saccade::backends::cuda {
namespace {

/// A tile may reach this far past the last column.
constexpr std::int64_t kWidestTile = 256;

/// How the weights lie.
struct Packing {
  std::int64_t padded_channels;
  int width;
  int input_width = 0;  ///< Unless 0, the channels are shuffled too.
};

/// `element_at(filter, position)` gives the weight at that position in the step's tensor.
template <typename Element, typename ElementAt>
Tensor packed_as(const graph::GemmStep& step, const Packing& packing, const ElementAt& element_at) {
  const GemmSizes sizes(step);
  const bool is_matrix = step.weights->shape.size() == 2;
  const std::int64_t filter_stride = is_matrix ? 1 : sizes.channels * sizes.taps;
  const std::int64_t channel_stride = is_matrix ? sizes.columns : sizes.taps;
  std::vector<int> places(sizes.channels);
  for (int channel = 0; channel < sizes.channels; ++channel) {
    places[channel] =
        packing.input_width == 0 ? channel : kernels::shuffled(channel, packing.input_width, 4 / sizeof(Element));
  }
  Tensor packed = Tensor::zeros(step.input.dtype, {round_up(sizes.columns, 32), sizes.taps * packing.padded_channels});
  for (int filter = 0; filter < sizes.columns; ++filter) {
    Element* row =
        reinterpret_cast<Element*>(packed.bytes.data()) + kernels::shuffled(filter, packing.width, 2) * packed.shape[1];
    for (std::int64_t tap = 0; tap < sizes.taps; ++tap, row += packing.padded_channels) {
      for (int channel = 0; channel < sizes.channels; ++channel) {
        row[places[channel]] = element_at(filter, filter * filter_stride + channel * channel_stride + tap);
      }
    }
  }
  return packed;
}

Tensor packed_weights(const graph::GemmStep& step, const Packing& packing) {
  const Tensor& weights = *step.weights;
  const DType dtype = step.input.dtype;
  if (const std::optional<graph::Quantisation>& type = step.input.quantisation) {
    const bool is_float8 = type->code == graph::Quantisation::Code::Float8;
    return packed_as<std::uint8_t>(step, packing, [&](int filter, std::int64_t position) {
      const float code = weights.float_at(position) / step.filter_codes->scales[filter];
      return is_float8 ? graph::to_float8(code) : static_cast<std::uint8_t>(std::lrint(code));
    });
  }
  if (dtype == DType::Float32) {
    return packed_as<float>(step, packing, [&](int, std::int64_t position) { return weights.float_at(position); });
  }
  const Tensor rounded = graph::rounded_filters(weights, dtype);
  const auto* halves = reinterpret_cast<const std::uint16_t*>(rounded.bytes.data());
  return packed_as<std::uint16_t>(step, packing, [&](int, std::int64_t position) {
    const bool is_infinite = dtype == DType::Float16 && (halves[position] & 0x7fffU) == to_float16(INFINITY);
    if (is_infinite && std::isfinite(weights.float_at(position))) {
      fail("its weight {} is too large for FP16; use --precision bf16 or fp32", weights.float_at(position));
    }
    return halves[position];
  });
}

Address add_packed(const CodegenContext& context, const graph::GemmStep& step, const Packing& packing) {
  const std::string purpose = fmt::format("gemm {} {} {}", type_name(step.input), packing.width, packing.input_width);
  return context.assets.add_weights(*step.weights, purpose, [&] { return packed_weights(step, packing); });
}

/// Along y or x, which taps of each result's window meet the input.
class WindowAxis {
 public:
  WindowAxis(const graph::GemmStep& step, int axis)
      : window_(step.window), axis_(axis), inputs_(step.input.shape[1 + axis]) {
    const int results = static_cast<int>(step.shape[1 + axis]);
    while (interior.first < results - 1 && input_at(interior.first, 0) < 0) ++interior.first;
    interior.last = results - 1;
    while (interior.last > interior.first && input_at(interior.last, window_.size[axis] - 1) >= inputs_)
      --interior.last;
    places = interior.first + results - interior.last;
  }

  [[nodiscard]] bool meets_input(int place, std::int64_t tap) const {
    const std::int64_t input = input_at(place <= interior.first ? place : place - interior.first + interior.last, tap);
    return input >= 0 && input < inputs_;
  }

  /// Without any, `interior` is just one of the results.
  [[nodiscard]] bool has_interior() const {
    return meets_input(interior.first, 0) && meets_input(interior.first, window_.size[axis_] - 1);
  }

  kernels::Interior interior{};
  int places = 0;  ///< The results outside the interior, and one for all of it.

 private:
  [[nodiscard]] std::int64_t input_at(int result, std::int64_t tap) const {
    return result * window_.stride[axis_] - window_.pad[axis_] + tap * window_.dilation[axis_];
  }

  graph::Window window_;
  int axis_;
  std::int64_t inputs_;
};

int zero_point_of(const graph::GemmStep& step) { return step.input.quantisation ? step.input.quantisation->zero : 0; }

/// Whether the bias may take the zero point off the sums: floats must hold them exactly while it is still in them.
bool has_zero_point_in_bias(const graph::GemmStep& step) {
  constexpr std::int64_t kExactInFloats = 1 << 24;
  return step.filter_codes->largest_total * 255 <= kExactInFloats;
}

Tensor start_rows(const graph::GemmStep& step, const WindowAxis& down, const WindowAxis& across) {
  const GemmSizes sizes(step);
  const std::int64_t pitch = round_up(sizes.columns, graph::kOctet);
  std::vector<std::int64_t> starts(pitch * down.places * across.places + kWidestTile);
  for (int row = 0; row < down.places * across.places; ++row) {
    for (std::int64_t tap = 0; tap < sizes.taps; ++tap) {
      const bool meets_input = down.meets_input(row / across.places, tap / step.window.size[1]) &&
                               across.meets_input(row % across.places, tap % step.window.size[1]);
      const int code = zero_point_of(step) * ((meets_input ? 0 : 1) - (has_zero_point_in_bias(step) ? 0 : 1));
      for (std::int64_t filter = 0; filter < sizes.columns; ++filter) {
        starts[row * pitch + filter] += std::int64_t{code} * step.filter_codes->tap_totals[filter * sizes.taps + tap];
      }
    }
  }
  return Tensor::of_integers({std::ssize(starts)}, starts, DType::Int32);
}

/// As kernels::scale_place() lays them out.
std::vector<float> factors_and_bias(const graph::GemmStep& step, const std::vector<float>& bias, int width,
                                    float factor) {
  const GemmSizes sizes(step);
  const graph::FilterCodes& codes = *step.filter_codes;
  const int zero = has_zero_point_in_bias(step) ? zero_point_of(step) : 0;
  std::vector<float> values(2 * round_up(std::ssize(bias), 4 * width));
  for (int column = 0; column < sizes.columns; ++column) {
    const auto taps = codes.tap_totals.begin() + (zero != 0 ? column * sizes.taps : 0);
    const double total = zero != 0 ? std::accumulate(taps, taps + sizes.taps, 0.0) : 0;
    const auto scale =
        static_cast<float>(double{step.input.quantisation.value().scale} * codes.scales[column] * factor);
    values[kernels::scale_place(column, width, false)] = scale;
    values[kernels::scale_place(column, width, true)] =
        static_cast<float>(double{bias[column]} * factor - zero * total * scale);
  }
  return values;
}

}  // namespace

Address add_weights(const CodegenContext& context, const graph::GemmStep& step, int width) {
  return add_packed(context, step, {GemmSizes(step).padded_channels, width});
}

Address add_follower_weights(const CodegenContext& context, const graph::GemmStep& step, int width, int input_width) {
  return add_packed(context, step, {round_up(step.input.shape[3], 32), width, input_width});
}

Address add_bias(const CodegenContext& context, const graph::GemmStep& step, int width, float factor) {
  std::vector<float> values = step.bias ? step.bias->floats() : std::vector<float>();
  values.resize(step.shape[3] + kWidestTile);
  if (step.filter_codes) values = factors_and_bias(step, values, width, factor);
  const Tensor padded = Tensor::of_floats({std::ssize(values)}, values);
  return context.assets.add_weights(padded, "bias", [&] { return Tensor(padded); });
}

bool needs_start_table(const graph::GemmStep& step) {
  if (zero_point_of(step) == 0) return false;
  const auto sees_padding = [&](int axis) {
    const WindowAxis way(step, axis);
    return way.places > 1 || !way.has_interior();
  };
  return !has_zero_point_in_bias(step) || sees_padding(0) || sees_padding(1);
}

std::pair<kernels::StartTable, Address> add_start_table(const CodegenContext& context, const graph::GemmStep& step) {
  const WindowAxis down(step, 0);
  const WindowAxis across(step, 1);
  const auto pitch = static_cast<int>(round_up(step.shape[3], graph::kOctet));
  kernels::StartTable table{nullptr, across.places * pitch, pitch, down.interior, across.interior, -1};
  if (has_zero_point_in_bias(step) && down.has_interior() && across.has_interior()) {
    table.zero_row = down.interior.first * table.y + across.interior.first * table.x;
  }
  const Tensor rows = start_rows(step, down, across);
  return {table, context.assets.add_weights(rows, "starts", [&] { return Tensor(rows); })};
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

}  // namespace saccade::backends::cuda

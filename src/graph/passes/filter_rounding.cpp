#include "graph/passes/filter_rounding.hpp"

#include <array>
#include <cmath>

#include "core/numeric.hpp"

namespace saccade::graph {
namespace {

/// Each weight of a filter waits for the error of the one before, so this many filters are rounded side by side.
constexpr int kLanes = 16;
template <typename T>
using Lanes = std::array<T, kLanes>;

template <std::uint16_t (*BitsOf)(float), float (*ValueOf)(std::uint16_t)>
Lanes<std::uint16_t> round_next(const Lanes<float>& weights, Lanes<float>& errors) {
  constexpr float kShareMadeUpFor = 0.3F;
  Lanes<std::uint16_t> rounded{};
  for (int lane = 0; lane < kLanes; ++lane) {
    const float weight = weights[lane];
    const std::uint16_t nearest = BitsOf(weight);
    const std::uint16_t nudged = BitsOf(weight - kShareMadeUpFor * errors[lane]);
    const float error = ValueOf(nudged) - weight;
    const bool is_exact = ValueOf(nearest) == weight;
    const bool is_nudged = std::abs(error) < INFINITY && !is_exact;
    errors[lane] += is_nudged ? error : 0;
    rounded[lane] = is_nudged ? nudged : nearest;
  }
  return rounded;
}

}  // namespace

Tensor rounded_filters(const Tensor& weights, DType half) {
  if (weights.dtype != DType::Float32) return rounded_filters(Tensor::of_floats(weights.shape, weights.floats()), half);
  Tensor rounded = Tensor::zeros(half, weights.shape);
  const bool is_matrix = weights.shape.size() == 2;
  const std::int64_t filters = weights.shape[is_matrix ? 1 : 0];
  const std::int64_t length = filters == 0 ? 0 : weights.size() / filters;
  const std::int64_t filter_stride = is_matrix ? 1 : length;
  const std::int64_t weight_stride = is_matrix ? filters : 1;
  const auto* from = reinterpret_cast<const float*>(weights.bytes.data());
  auto* to = reinterpret_cast<std::uint16_t*>(rounded.bytes.data());
  const auto round =
      half == DType::BFloat16 ? round_next<to_bfloat16, from_bfloat16> : round_next<to_float16, from_float16>;
  for (std::int64_t first = 0; first < filters; first += kLanes) {
    const std::int64_t count = std::min<std::int64_t>(kLanes, filters - first);
    Lanes<float> next{};
    Lanes<float> errors{};
    for (std::int64_t i = 0; i < length; ++i) {
      const std::int64_t start = first * filter_stride + i * weight_stride;
      for (int lane = 0; lane < count; ++lane) next[lane] = from[start + lane * filter_stride];
      const Lanes<std::uint16_t> bits = round(next, errors);
      for (int lane = 0; lane < count; ++lane) to[start + lane * filter_stride] = bits[lane];
    }
  }
  return rounded;
}

}  // namespace saccade::graph

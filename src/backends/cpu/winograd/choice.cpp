#include "backends/cpu/winograd/choice.hpp"

#include <algorithm>

#include "backends/cpu/winograd/transforms.hpp"
#include "core/numeric.hpp"

namespace saccade::backends::cpu::winograd {
namespace {

// Costs are in multiply-adds, as measured with AVX2 and AVX-512 on an AMD EPYC.

/// Of taking a value into or out of a plane.
constexpr double kTransformCost = 11;
/// Of the pass that applies the bias and the activation.
constexpr double kEpilogueCost = 20;
/// Of fetching a weight from memory. That is 14 for a core alone, and here allows for cores that share the bandwidth.
constexpr double kWeightCost = 28;
/// A smaller gain would not be worth the larger weights.
constexpr double kLeastGain = 1.2;
/// Narrower vectors have not been measured.
constexpr Index kLeastLanes = 8;

}  // namespace

std::optional<int> best_tile(const Layer& layer) {
  const auto& [height, width, filters] = layer.output;
  const Index lanes = vector_lanes();
  if (lanes < kLeastLanes || std::min(layer.input.channels, filters) < lanes) return std::nullopt;
  const auto channels = static_cast<double>(layer.input.channels);
  const auto columns = static_cast<double>(round_up(filters, lanes));
  const auto gemms_cost = [&](double rows, int matrices) {
    return std::max(rows, kWeightCost * matrices) * channels * columns;
  };
  const auto pixels = static_cast<double>(layer.images * height * width);
  double least = gemms_cost(pixels * kTaps * kTaps, kTaps * kTaps) / kLeastGain;
  std::optional<int> best;
  for (int tile = 2 * layer.stride; tile <= 4; tile += 2) {
    const Index side = samples_under(tile, layer.stride);
    const auto rows = static_cast<double>(layer.images * ceil_div(height, tile) * ceil_div(width, tile) * side * side);
    const double cost = gemms_cost(rows, factors_for(tile) * factors_for(tile)) +
                        kTransformCost * rows * (channels + columns) + kEpilogueCost * pixels * columns;
    if (cost >= least) continue;
    least = cost;
    best = tile;
  }
  return best;
}

}  // namespace saccade::backends::cpu::winograd

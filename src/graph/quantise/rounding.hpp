#pragma once

#include <cstdint>
#include <vector>

#include "graph/quantise/ranges.hpp"

namespace saccade::graph::quantise {

constexpr float kLargestInt8 = 127;
/// Values that all lie below this are taken for 0, so that no scale is 0 or subnormal.
constexpr float kSmallestPeak = 1e-20F;

/// Ties to even, for values below 2^22. Unlike std::nearbyint, it needs no call on a plain x86-64.
inline float round_to_integer(float value) {
  constexpr float kLarge = 3 << 22;
  return (value + kLarge) - kLarge;
}

struct RoundedLayer {
  std::vector<std::uint8_t> weights;  ///< The bits of int8 or FP8, as [outputs][depth].
  std::vector<float> scales;          ///< One for each output.
  std::vector<float> bias;            ///< It makes up for the mean error of all the roundings.
  /// The sums of squares that each kind of rounding adds to a row of results.
  double activation_error = 0;
  double weight_error = 0;
};

/// Rounds each weight so as to make up for the errors of those before it, on inputs like `rows`. This is GPTQ
/// (Frantar et al., 2022), within blocks of neighbouring channels.
RoundedLayer round_layer(const Layer& layer, const InputRows& rows, const Range& range);

}  // namespace saccade::graph::quantise

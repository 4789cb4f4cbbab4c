#include "graph/quantise/fp8.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace saccade::graph::quantise {
namespace {

constexpr std::uint32_t kFloatExponent = 0x7f800000;
constexpr int kDroppedBits = 20;         ///< Of a float's mantissa.
constexpr std::uint32_t kBiasGap = 120;  ///< A float's exponent has a bias of 127, and this one of 7.
constexpr std::uint8_t kSign = 0x80;
constexpr std::uint8_t kNan = 0x7f;
constexpr float kSmallestFp8 = kSmallestNormalFp8 / kFp8StepsPerBinade;

}  // namespace

float round_to_fp8(float value) {
  const float size = std::min(std::abs(value), kLargestFp8);
  const auto binade =
      std::bit_cast<float>(std::bit_cast<std::uint32_t>(std::max(size, kSmallestNormalFp8)) & kFloatExponent);
  // In a sum with this, a float's last bit is worth one step of the binade.
  const float large = binade * (1 << kDroppedBits);
  return std::copysign((size + large) - large, value);
}

std::uint8_t to_fp8(float value) {
  const float size = std::abs(round_to_fp8(value));
  const std::uint32_t bits = size < kSmallestNormalFp8
                                 ? static_cast<std::uint32_t>(size / kSmallestFp8)
                                 : (std::bit_cast<std::uint32_t>(size) >> kDroppedBits) - kBiasGap * kFp8StepsPerBinade;
  return bits | (value < 0 ? kSign : 0);
}

float from_fp8(std::uint8_t bits) {
  const std::uint32_t magnitude = bits & kNan;
  if (magnitude == kNan) return std::numeric_limits<float>::quiet_NaN();
  const float size = magnitude < kFp8StepsPerBinade
                         ? static_cast<float>(magnitude) * kSmallestFp8
                         : std::bit_cast<float>((magnitude + kBiasGap * kFp8StepsPerBinade) << kDroppedBits);
  return (bits & kSign) != 0 ? -size : size;
}

}  // namespace saccade::graph::quantise

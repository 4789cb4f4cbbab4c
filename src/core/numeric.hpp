#pragma once

#include <bit>
#include <cstdint>

namespace saccade {

/// For a >= 0 and b > 0.
constexpr std::int64_t ceil_div(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }
constexpr std::int64_t round_up(std::int64_t a, std::int64_t b) { return ceil_div(a, b) * b; }

// Conversions between float and the bits of the 16-bit formats, rounding to nearest even. Loops over all of a model's
// weights use them, so they are written for a compiler to vectorise.

constexpr std::uint16_t to_float16(float value) {
  constexpr std::uint32_t kLeastNormal = 113U << 23;
  constexpr std::uint32_t kLeastOverflow = std::bit_cast<std::uint32_t>(65520.0F);
  const std::uint32_t sign = (std::bit_cast<std::uint32_t>(value) >> 16) & 0x8000U;
  const std::uint32_t magnitude = std::bit_cast<std::uint32_t>(value) & 0x7fffffffU;
  // Beside 0.5, a float's last bit is worth one subnormal step, so the addition does the rounding.
  const std::uint32_t subnormal = std::bit_cast<std::uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) & 0x7ffU;
  const std::uint32_t normal = (magnitude - (112U << 23) + 0xfffU + ((magnitude >> 13) & 1U)) >> 13;
  const std::uint32_t finite = magnitude < kLeastNormal ? subnormal : normal;
  const std::uint32_t beyond = magnitude > 0x7f800000U ? 0x7e00U : 0x7c00U;
  return sign | (magnitude < kLeastOverflow ? finite : beyond);
}

constexpr std::uint16_t to_bfloat16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  return (bits & 0x7fffffffU) > 0x7f800000U ? (bits >> 16) | 0x40U : (bits + 0x7fffU + ((bits >> 16) & 1U)) >> 16;
}

constexpr float from_float16(std::uint16_t bits) {
  const std::uint32_t magnitude = bits & 0x7fffU;
  // This keeps clear of subnormal floats, which many processors are very slow with.
  const auto subnormal = std::bit_cast<std::uint32_t>(static_cast<float>(static_cast<int>(magnitude)) * 0x1p-24F);
  const std::uint32_t normal = (magnitude << 13) + (magnitude >= 0x7c00U ? 224U << 23 : 112U << 23);
  return std::bit_cast<float>((bits & 0x8000U) << 16 | (magnitude < 0x400U ? subnormal : normal));
}

constexpr float from_bfloat16(std::uint16_t bits) { return std::bit_cast<float>(std::uint32_t{bits} << 16); }

}  // namespace saccade

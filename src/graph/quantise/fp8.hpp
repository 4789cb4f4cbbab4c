#pragma once

#include <cstdint>

// ONNX's float8e4m3fn.
namespace saccade::graph::quantise {

constexpr float kLargestFp8 = 448;
constexpr float kSmallestNormalFp8 = 1.0F / 64;
constexpr int kFp8StepsPerBinade = 8;

/// The nearest value, ties to even. Larger ones saturate.
float round_to_fp8(float value);
std::uint8_t to_fp8(float value);
float from_fp8(std::uint8_t bits);

}  // namespace saccade::graph::quantise

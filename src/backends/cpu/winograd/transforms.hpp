// The matrices of Winograd's minimal filtering along one axis (Lavin and Gray, 2016), by the Toom-Cook construction.
#pragma once

#include <array>

namespace saccade::backends::cpu::winograd {

constexpr int kTaps = 3;

/// The samples under so many outputs. There are as many products.
constexpr int samples_under(int outputs, int stride) { return (outputs - 1) * stride + kTaps; }

/// The factors that the taps give. Any further products share the last one.
constexpr int factors_for(int outputs) { return outputs + kTaps - 1; }

/// kOutputs results are `output` times the products of `input` times the samples with `filter` times the taps.
template <int kOutputs, int kStride>
struct Transforms {
  template <int kRows, int kColumns>
  using Matrix = std::array<std::array<double, kColumns>, kRows>;

  static constexpr int kProducts = samples_under(kOutputs, kStride);
  static constexpr int kFactors = factors_for(kOutputs);

  Matrix<kProducts, kProducts> input{};
  Matrix<kFactors, kTaps> filter{};
  Matrix<kOutputs, kProducts> output{};

  /// With a stride of 2, the outer taps are a filter over the even samples. The middle one multiplies each odd one.
  constexpr Transforms() {
    for (int point = 0; point <= kInfinity; ++point) interpolate_at(point);
    if constexpr (kStride == 2) {
      filter[kFactors - 1][1] = 1;
      for (int k = 0; k < kOutputs; ++k) input[kInfinity + 1 + k][2 * k + 1] = output[k][kInfinity + 1 + k] = 1;
    }
  }

 private:
  static constexpr int kDegree = (kTaps - 1) / kStride;
  /// The number of the last point.
  static constexpr int kInfinity = kOutputs + kDegree - 1;
  /// Points whose powers stay near 1 lose less to rounding than the usual 0, 1, -1, 2 and -2.
  static constexpr std::array<double, 5> kPoints =
      kOutputs > 2 ? std::array<double, 5>{0, 0.625, -0.625, 1.5, -1.5} : std::array<double, 5>{0, 1, -1};

  static constexpr double power(int point, int exponent, int highest) {
    if (point == kInfinity) return exponent == highest ? 1 : 0;
    return exponent == 0 ? 1 : kPoints[point] * power(point, exponent - 1, highest);
  }

  constexpr void interpolate_at(int point) {
    std::array<double, kInfinity + 1> polynomial{1};  // Its roots are the other points.
    double value_here = 1;
    for (int other = 0; other < kInfinity; ++other) {
      if (other == point) continue;
      for (int k = kInfinity; k >= 0; --k)
        polynomial[k] = (k > 0 ? polynomial[k - 1] : 0) - kPoints[other] * polynomial[k];
      if (point != kInfinity) value_here *= kPoints[point] - kPoints[other];
    }
    for (int k = 0; k <= kInfinity; ++k) input[point][k * kStride] = polynomial[k];
    for (int k = 0; k <= kDegree; ++k) filter[point][k * kStride] = power(point, k, kDegree) / value_here;
    for (int k = 0; k < kOutputs; ++k) output[k][point] = power(point, k, kOutputs - 1);
  }
};

}  // namespace saccade::backends::cpu::winograd

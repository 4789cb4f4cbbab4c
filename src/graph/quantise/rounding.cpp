#include "graph/quantise/rounding.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "graph/quantise/fp8.hpp"

namespace saccade::graph::quantise {
namespace {

/// The work grows with this. It holds all the taps of several channels, between which inputs correlate most.
constexpr std::int64_t kBlockColumns = 128;
/// This share of each variance is added to it, since the covariances come from few rows.
constexpr float kDamping = 0.05F;

/// Runtimes turn a bias into int32 at the scale of the sums, which must not overflow where a channel's weights are
/// tiny.
constexpr float kLargestBiasInSteps = 1 << 29;

/// A block's covariance as U D U', with U unit upper triangular. An error e of its weights then costs the sum over k of
/// D[k] (e U)[k]^2, whose k-th term the k-th weight can all but cancel.
struct Factors {
  std::vector<float> upper;
  std::vector<float> diagonal;
};

Factors factor(std::vector<float> covariance, std::int64_t size) {
  Factors factors{std::move(covariance), std::vector<float>(size)};
  const auto at = [&](std::int64_t row, std::int64_t column) -> float& { return factors.upper[row * size + column]; };
  float mean_variance = 0;
  for (std::int64_t k = 0; k < size; ++k) mean_variance += at(k, k) / static_cast<float>(size);
  // A channel that these rows leave silent may speak on other pictures.
  for (std::int64_t k = 0; k < size; ++k) at(k, k) += kDamping * (at(k, k) + mean_variance / 4) + kSmallestPeak;
  std::vector<float> column(size);
  for (std::int64_t k = size - 1; k >= 0; --k) {
    factors.diagonal[k] = at(k, k);
    for (std::int64_t row = 0; row < k; ++row) column[row] = at(row, k);
    for (std::int64_t row = 0; row < k; ++row) {
      const float share = at(row, k) = column[row] / at(k, k);
      for (std::int64_t other = row; other < k; ++other) at(row, other) -= share * column[other];
    }
  }
  return factors;
}

class LayerRounding {
 public:
  LayerRounding(const Layer& layer, const InputRows& rows, const Range& range)
      : layer_(layer),
        is_fp8_(range.format == Format::Fp8),
        input_scale_(range.scale),
        depth_(layer.depth()),
        count_(std::ssize(rows.values()) / depth_),
        weights_(layer.weights),
        inputs_(rows.values()),
        exact_means_(depth_),
        means_(depth_),
        variances_of_errors_(depth_) {
    std::vector<float> gains(depth_);
    for (std::int64_t k = 0; k < depth_; ++k) gains[k] = range.gain(k / layer.window.taps());
    for (std::int64_t output = 0; output < layer.outputs; ++output) {
      for (std::int64_t k = 0; k < depth_; ++k) weights_[output * depth_ + k] /= gains[k];
    }
    round_inputs(gains, range);
  }

  RoundedLayer round() && {
    result_.weights.resize(weights_.size());
    result_.bias = layer_.bias;
    for (std::int64_t output = 0; output < layer_.outputs; ++output) {
      float peak = 0;
      for (std::int64_t k = 0; k < depth_; ++k) {
        const float weight = weights_[output * depth_ + k];
        peak = std::max(peak, std::abs(weight));
        result_.activation_error += weight * weight * variances_of_errors_[k];
      }
      const float scale = peak < kSmallestPeak ? 1 : peak / (is_fp8_ ? kLargestFp8 : kLargestInt8);
      const float bias = layer_.bias.empty() ? 0 : std::abs(layer_.bias[output]);
      result_.scales.push_back(std::max(scale, bias / input_scale_ / kLargestBiasInSteps));
    }
    const std::int64_t taps = layer_.window.taps();
    const std::int64_t block = taps <= kBlockColumns ? kBlockColumns / taps * taps : kBlockColumns;
    for (std::int64_t first = 0; first < depth_; first += block) {
      const std::int64_t size = std::min(block, depth_ - first);
      const Factors factors = factor(covariance(first, size), size);
      for (std::int64_t output = 0; output < layer_.outputs; ++output) round_block(output, first, factors);
    }
    return std::move(result_);
  }

 private:
  void round_inputs(const std::vector<float>& gains, const Range& range) {
    const float share = 1 / static_cast<float>(count_);
    for (std::int64_t row = 0; row < count_; ++row) {
      for (std::int64_t k = 0; k < depth_; ++k) {
        float& input = inputs_[row * depth_ + k];
        const float exact = input * gains[k];
        input = range.round(exact);
        exact_means_[k] += share * exact;
        means_[k] += share * input;
        variances_of_errors_[k] += share * (input - exact) * (input - exact);
      }
    }
  }

  /// Its upper triangle. Without a bias to take the mean's part, it is about 0.
  [[nodiscard]] std::vector<float> covariance(std::int64_t first, std::int64_t size) const {
    std::vector<float> sums(size * size);
    std::vector<float> x(size);
    for (std::int64_t row = 0; row < count_; ++row) {
      for (std::int64_t k = 0; k < size; ++k) {
        x[k] = inputs_[row * depth_ + first + k] - (layer_.bias.empty() ? 0 : means_[first + k]);
      }
      for (std::int64_t k = 0; k < size; ++k) {
        const float share = x[k] / static_cast<float>(count_);
        for (std::int64_t other = k; other < size; ++other) sums[k * size + other] += share * x[other];
      }
    }
    return sums;
  }

  void round_block(std::int64_t output, std::int64_t first, const Factors& factors) {
    const auto size = std::ssize(factors.diagonal);
    const float* weights = &weights_[output * depth_ + first];
    const float scale = result_.scales[output];
    std::array<float, kBlockColumns> targets{};
    std::copy_n(weights, size, targets.begin());
    double mean_error = 0;
    for (std::int64_t k = 0; k < size; ++k) {
      const float wanted = targets[k] / scale;
      const float level =
          is_fp8_ ? round_to_fp8(wanted) : round_to_integer(std::clamp(wanted, -kLargestInt8, kLargestInt8));
      result_.weights[output * depth_ + first + k] =
          is_fp8_ ? to_fp8(level) : static_cast<std::uint8_t>(static_cast<int>(level));
      const float rounded = level * scale;
      const float error = weights[k] - rounded;
      result_.weight_error += factors.diagonal[k] * (targets[k] - rounded) * (targets[k] - rounded);
      mean_error += double{weights[k]} * exact_means_[first + k] - double{rounded} * means_[first + k];
      for (std::int64_t later = k + 1; later < size; ++later) targets[later] += error * factors.upper[k * size + later];
    }
    if (!result_.bias.empty()) result_.bias[output] += static_cast<float>(mean_error);
  }

  const Layer& layer_;
  bool is_fp8_;
  float input_scale_;
  std::int64_t depth_;
  std::int64_t count_;
  std::vector<float> weights_;  ///< Divided by the gains.
  std::vector<float> inputs_;   ///< Multiplied by them, and rounded.
  std::vector<float> exact_means_;
  std::vector<float> means_;
  std::vector<float> variances_of_errors_;
  RoundedLayer result_;
};

}  // namespace

RoundedLayer round_layer(const Layer& layer, const InputRows& rows, const Range& range) {
  return LayerRounding(layer, rows, range).round();
}

}  // namespace saccade::graph::quantise

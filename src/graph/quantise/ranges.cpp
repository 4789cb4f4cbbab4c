#include "graph/quantise/ranges.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "graph/quantise/fp8.hpp"
#include "graph/quantise/rounding.hpp"

namespace saccade::graph::quantise {
namespace {

constexpr float kSteps = 255;
/// The ends of the range are tried at 1, 0.9, 0.81 and so on of the extremes, down to a fifth.
constexpr float kClipRatio = 0.9F;
constexpr int kClips = 16;
/// The largest activations are what a network has found, and most of the others are background.
constexpr double kWeightOfClipping = 8;
/// Gains go with these powers of a channel's weakness. A power of 1 would leave none of them room for other pictures.
constexpr std::array kGainPowers{0.35F, 0.7F};
constexpr float kLargestWeakness = 64;
/// A gain costs a multiplication, so it must remove this share of the error.
constexpr double kLeastProfitOfGains = 0.25;
/// FP8 loses nothing by a range that is too wide, and other pictures may give larger values.
constexpr float kFp8Headroom = 2;

/// Gains bring every channel's peak near the end of the range. In the small maps of late layers, a few dozen pictures
/// show that peak poorly, and other pictures go twice as far.
float headroom_for_gains(std::int64_t values_of_a_channel) {
  constexpr float kEnoughValues = 30'000;
  constexpr float kMostHeadroom = 2.5F;
  return std::clamp(std::pow(kEnoughValues / static_cast<float>(values_of_a_channel), 0.25F), 1.0F, kMostHeadroom);
}

struct Channel {
  std::vector<ChannelHistograms::Bin> bins;
  float lowest;
  float highest;
  double importance = 1;  ///< The sum of the squares of its weights.

  [[nodiscard]] float peak() const { return std::max(-lowest, highest); }
};

struct Candidate {
  std::vector<float> gains;
  float low = 0;
  float high = 0;
  double error = 0;
};

class RangeSearch {
 public:
  RangeSearch(const Placement& placement, const Group& group, std::span<const ChannelHistograms* const> histograms,
              Format format)
      : is_symmetric_(format != Format::Uint8), headroom_(headroom_for_gains(histograms[0]->values_of_a_channel())) {
    for (const ChannelHistograms* source : histograms) {
      for (std::int64_t channel = 0; channel < source->channels(); ++channel) {
        channels_.push_back({source->bins(channel), source->lowest(channel), source->highest(channel)});
        peak_ = std::max(peak_, channels_.back().peak());
      }
    }
    if (!group.is_private) return;
    for (const int index : group.layers) layers_.push_back(&placement.layers[index]);
    for (Channel& channel : channels_) channel.importance = 0;
    for_each_filter([&](const float* filter, std::int64_t taps) {
      for (Channel& channel : channels_) {
        for (const float* end = filter + taps; filter != end; ++filter) channel.importance += *filter * *filter;
      }
    });
  }

  [[nodiscard]] float peak() const { return peak_; }

  [[nodiscard]] Candidate best() const {
    Candidate best = best_clipping(0);
    if (layers_.empty()) return best;
    double bar = (best.error + error_of_weights(best.gains)) * (1 - kLeastProfitOfGains);
    best.gains.clear();
    for (const float power : kGainPowers) {
      Candidate candidate = best_clipping(power);
      if (const double error = candidate.error + error_of_weights(candidate.gains); error < bar) {
        bar = error;
        best = std::move(candidate);
      }
    }
    return best;
  }

 private:
  template <typename Visit>
  void for_each_filter(const Visit& visit) const {
    for (const Layer* layer : layers_) {
      for (std::int64_t output = 0; output < layer->outputs; ++output) {
        visit(&layer->weights[output * layer->depth()], layer->window.taps());
      }
    }
  }

  [[nodiscard]] Candidate best_clipping(float power) const {
    Candidate best;
    for (const Channel& channel : channels_) {
      const float gain = std::pow(peak_ / std::max(channel.peak(), peak_ / kLargestWeakness), power);
      best.gains.push_back(gain);
      best.low = std::min(best.low, gain * channel.lowest);
      best.high = std::max(best.high, gain * channel.highest);
    }
    if (is_symmetric_) best.low = -(best.high = std::max(-best.low, best.high));
    best.error = error_of_activations(best.gains, best.low, best.high);
    const auto shrink = [&](float low_ratio, float high_ratio) {
      float low = best.low;
      float high = best.high;
      for (int clip = 0; clip < kClips; ++clip) {
        const double error = error_of_activations(best.gains, low *= low_ratio, high *= high_ratio);
        if (error >= best.error) return;
        std::tie(best.low, best.high, best.error) = std::tie(low, high, error);
      }
    };
    shrink(is_symmetric_ ? kClipRatio : 1, kClipRatio);
    if (!is_symmetric_) shrink(kClipRatio, 1);
    if (power > 0) best.error = error_of_activations(best.gains, best.low *= headroom_, best.high *= headroom_);
    if (layers_.empty()) best.gains.clear();
    return best;
  }

  /// Both errors are sums of squares in the layers' results.
  [[nodiscard]] double error_of_activations(const std::vector<float>& gains, float low, float high) const {
    const float step = (high - low) / kSteps;
    double total = 0;
    for (std::size_t index = 0; index < channels_.size(); ++index) {
      double sum = 0;
      for (const auto [value, count] : channels_[index].bins) {
        const float x = gains[index] * value;
        const float excess = x - std::clamp(x, low, high);
        sum += count * (std::min(x * x, step * step / 12) + kWeightOfClipping * excess * excess);
      }
      total += sum * channels_[index].importance / (gains[index] * gains[index]);
    }
    return total;
  }

  [[nodiscard]] double error_of_weights(const std::vector<float>& gains) const {
    // What is left of it after bias correction and error-aware rounding.
    constexpr double kUncorrectedShare = 0.25;
    double energy = 0;
    for (std::size_t index = 0; index < channels_.size(); ++index) {
      for (const auto [value, count] : channels_[index].bins) energy += count * std::pow(gains[index] * value, 2.0);
    }
    double noise = 0;
    for_each_filter([&](const float* filter, std::int64_t taps) {
      float largest = 0;
      for (const float gain : gains) {
        for (const float* end = filter + taps; filter != end; ++filter)
          largest = std::max(largest, std::abs(*filter) / gain);
      }
      noise += static_cast<double>(taps) * std::pow(largest / kLargestInt8, 2.0) / 12;
    });
    return kUncorrectedShare * noise * energy;
  }

  bool is_symmetric_;
  float headroom_;
  std::vector<Channel> channels_;
  float peak_ = 0;
  std::vector<const Layer*> layers_;  ///< Only those of a private group.
};

}  // namespace

float Range::round(float value) const {
  if (format == Format::Fp8) return round_to_fp8(value / scale) * scale;
  const auto lowest = static_cast<float>(format == Format::Int8 ? -128 : -zero_point);
  return round_to_integer(std::clamp(value / scale, lowest, lowest + kSteps)) * scale;
}

Range choose_range(const Placement& placement, const Group& group, std::span<const ChannelHistograms* const> histograms,
                   Format format) {
  const RangeSearch search(placement, group, histograms, format);
  if (search.peak() < kSmallestPeak) return {format};
  if (format == Format::Fp8) return {format, kFp8Headroom * search.peak() / kLargestFp8};
  Candidate best = search.best();
  if (format == Format::Int8) return {format, best.high / kLargestInt8, 0, std::move(best.gains)};
  // Rounding the zero point up keeps the low end, where SiLU and its kin have many values, inside.
  const float scale = (best.high - best.low) / (best.low < 0 ? kSteps - 1 : kSteps);
  return {format, scale, static_cast<int>(std::ceil(-best.low / scale)), std::move(best.gains)};
}

}  // namespace saccade::graph::quantise

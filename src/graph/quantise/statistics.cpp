#include "graph/quantise/statistics.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/numeric.hpp"

namespace saccade::graph::quantise {
namespace {

// Eight bins to a binade, from 2^-16 to 2^16, which is about the range of FP16. The first and last take the rest.
constexpr int kDroppedBits = 20;
constexpr int kFirstBin = (127 - 16) * 8;
constexpr int kBinsPerSign = 32 * 8;
constexpr int kBins = 2 * kBinsPerSign;
constexpr std::uint32_t kMagnitude = 0x7fffffff;
constexpr std::uint32_t kInfinity = 0x7f800000;

/// Eight for each column of a block of covariances, which is enough to estimate them.
constexpr std::int64_t kRows = 1024;

}  // namespace

ChannelHistograms::ChannelHistograms(const ChannelLayout& layout)
    : layout_(layout), counts_(layout.channels * kBins), lowest_(layout.channels), highest_(layout.channels) {}

bool ChannelHistograms::add(const float* tensor) {
  ++samples_;
  std::uint32_t largest = 0;
  for (std::int64_t outer = 0; outer < layout_.outer; ++outer) {
    for (std::int64_t channel = 0; channel < layout_.channels; ++channel) {
      std::uint32_t* counts = &counts_[channel * kBins];
      float lowest = lowest_[channel];
      float highest = highest_[channel];
      for (const float* end = tensor + layout_.inner; tensor != end; ++tensor) {
        const auto bits = std::bit_cast<std::uint32_t>(*tensor);
        const int bin =
            std::clamp(static_cast<int>((bits & kMagnitude) >> kDroppedBits) - kFirstBin, 0, kBinsPerSign - 1);
        ++counts[(bits >> 31) * kBinsPerSign + bin];
        lowest = std::min(lowest, *tensor);
        highest = std::max(highest, *tensor);
        largest = std::max(largest, bits & kMagnitude);
      }
      lowest_[channel] = lowest;
      highest_[channel] = highest;
    }
  }
  return largest < kInfinity;
}

std::vector<ChannelHistograms::Bin> ChannelHistograms::bins(std::int64_t channel) const {
  std::vector<Bin> bins;
  for (int bin = 0; bin < kBins; ++bin) {
    const std::uint32_t count = counts_[channel * kBins + bin];
    const int level = bin % kBinsPerSign;
    if (count == 0 || level == 0) continue;
    const float middle = level == kBinsPerSign - 1
                             ? INFINITY
                             : std::bit_cast<float>((2 * (kFirstBin + level) + 1) << (kDroppedBits - 1));
    bins.push_back({std::clamp(bin < kBinsPerSign ? middle : -middle, lowest_[channel], highest_[channel]),
                    static_cast<float>(count)});
  }
  return bins;
}

InputRows::InputRows(const Layer& layer, int samples)
    : layout_(layer.layout),
      window_(layer.window),
      rows_per_sample_(std::min(ceil_div(kRows, samples), layout_.outer * layout_.inner)) {
  values_.reserve(samples * rows_per_sample_ * layer.depth());
}

void InputRows::add(const float* tensor) {
  const auto [height, width] = window_.input;
  const auto below = [&](std::int64_t end) { return static_cast<std::int64_t>(generator_() % end); };
  for (std::int64_t row = 0; row < rows_per_sample_; ++row) {
    const float* item = tensor + below(layout_.outer) * layout_.channels * layout_.inner;
    const std::int64_t top = below(height) - window_.size[0] / 2 * window_.dilation[0];
    const std::int64_t left = below(width) - window_.size[1] / 2 * window_.dilation[1];
    for (std::int64_t channel = 0; channel < layout_.channels; ++channel) {
      for (std::int64_t tap = 0; tap < window_.taps(); ++tap) {
        const std::int64_t y = top + tap / window_.size[1] * window_.dilation[0];
        const std::int64_t x = left + tap % window_.size[1] * window_.dilation[1];
        const bool is_inside = y >= 0 && y < height && x >= 0 && x < width;
        values_.push_back(is_inside ? item[channel * layout_.inner + y * width + x] : 0);
      }
    }
  }
}

}  // namespace saccade::graph::quantise

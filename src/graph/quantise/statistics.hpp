#pragma once

#include <cstdint>
#include <random>
#include <vector>

#include "graph/quantise/placement.hpp"

// What is kept of the activations that calibration sees.
namespace saccade::graph::quantise {

/// A histogram of each channel of a tensor. Bins are a float's leading bits, so one pass serves any range.
class ChannelHistograms {
 public:
  struct Bin {
    float value;
    float count;
  };

  explicit ChannelHistograms(const ChannelLayout& layout);

  /// False if a value is not finite.
  [[nodiscard]] bool add(const float* tensor);

  [[nodiscard]] std::int64_t channels() const { return layout_.channels; }
  [[nodiscard]] std::int64_t values_of_a_channel() const { return samples_ * layout_.outer * layout_.inner; }
  // Both include 0.
  [[nodiscard]] float lowest(std::int64_t channel) const { return lowest_[channel]; }
  [[nodiscard]] float highest(std::int64_t channel) const { return highest_[channel]; }
  /// Those that are not empty.
  [[nodiscard]] std::vector<Bin> bins(std::int64_t channel) const;

 private:
  ChannelLayout layout_;
  std::int64_t samples_ = 0;
  std::vector<std::uint32_t> counts_;
  std::vector<float> lowest_;
  std::vector<float> highest_;
};

/// Some of the rows that a layer multiplies by its weights: its windows, at seeded places.
class InputRows {
 public:
  /// Each call of add() takes its share of them.
  InputRows(const Layer& layer, int samples);

  void add(const float* tensor);

  /// [count][the layer's depth]
  [[nodiscard]] const std::vector<float>& values() const { return values_; }

 private:
  ChannelLayout layout_;
  Window window_;
  std::int64_t rows_per_sample_;
  std::minstd_rand generator_;
  std::vector<float> values_;
};

}  // namespace saccade::graph::quantise

#pragma once

#include <span>
#include <vector>

#include "graph/quantise/statistics.hpp"

namespace saccade::graph::quantise {

/// How a group's activations are rounded.
struct Range {
  Format format = Format::Uint8;
  float scale = 1;
  int zero_point = 0;
  /// What each channel is multiplied by first, so that weak channels get more of the steps. Empty for 1.
  std::vector<float> gains;

  [[nodiscard]] float gain(std::int64_t channel) const { return gains.empty() ? 1 : gains[channel]; }
  /// What QuantizeLinear and DequantizeLinear make of a value that has had its gain.
  [[nodiscard]] float round(float value) const;
};

/// Searches for the clipping, and for a private group the gains, under which the layers' results change least.
/// `histograms` are those of the group's sources.
Range choose_range(const Placement& placement, const Group& group, std::span<const ChannelHistograms* const> histograms,
                   Format format);

}  // namespace saccade::graph::quantise

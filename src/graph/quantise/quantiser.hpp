#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "graph/quantise/qdq.hpp"

namespace saccade::graph::quantise {

/// From a float model and its activations on some samples to the scales and weights of a QDQ model. The caller runs
/// the networks: observe() each sample's outputs of tapped_model(), then finish().
class Quantiser {
 public:
  /// Throws for a model that is quantised already, or has no layer that would gain.
  Quantiser(const Model& model, const std::vector<Shape>& input_shapes, Format format, int samples);

  /// With the tensors that calibration needs as its outputs.
  [[nodiscard]] Model tapped_model() const;
  void observe(std::span<const TensorView> outputs);
  [[nodiscard]] Rounded finish() &&;

 private:
  /// A tensor, and what is gathered of it.
  struct Tap {
    std::optional<ChannelHistograms> histograms;
    std::map<int, InputRows> rows;  ///< By layer.
  };

  std::vector<Shape> input_shapes_;
  Format format_;
  Rounded rounded_;
  std::map<std::string, Tap> taps_;
};

}  // namespace saccade::graph::quantise

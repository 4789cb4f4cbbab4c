#pragma once

#include <optional>

#include "graph/schedule/schedule.hpp"

// The MapSteps that a hand-written kernel can do. "Pixels" are (image, y, x, channel).
namespace saccade::graph {

/// Whether two views reach the same elements by the same indices.
bool are_alike(const View& a, const View& b);

/// The step with its result as pixels, if it then is `pixels`.
std::optional<MapStep> writing_pixels(const MapStep& step, const View& pixels);

/// A formula of one tensor of 16-bit pixels that TMA could read.
template <typename Mapping>
struct Mapped {
  View input;
  Mapping mapping;
};
/// Both take a step that writes pixels.
std::optional<Mapped<Formula>> as_elementwise(const MapStep& step);
std::optional<Mapped<LayerNorm>> as_layer_norm(const MapStep& step, const std::vector<Storage>& storages);

/// A step that reads each channel of its operand 0 through a window. That operand and the result are pixels.
struct Sliding {
  MapStep step;
  Window window;
};
std::optional<Sliding> as_sliding(const MapStep& step, int storage);
bool is_max_pool(const Sliding& sliding);
/// With one level, if the step is a max pool whose square window lies about each pixel.
std::optional<PyramidStep> as_pyramid(const MapStep& step);

/// A depthwise convolution with the same stride along both axes, whose other operands change with the channel alone.
struct Depthwise {
  View input;
  View result;
  View weights;  ///< (1, y, x, channel)
  Window window;
  Formula epilogue;
};
std::optional<Depthwise> as_depthwise(const MapStep& step);

/// The result as (image, channel), if the step is the mean of each channel of `pixels` in each image.
std::optional<View> as_means_of(const MapStep& step, const View& pixels);

}  // namespace saccade::graph

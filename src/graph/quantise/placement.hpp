#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "graph/onnx/facts.hpp"
#include "saccade/build.hpp"

// Which layers of a model can gain from 8 bits, and which tensors must be rounded for them.
namespace saccade::graph::quantise {

/// One step of the 8-bit tensor cores is this deep, so a layer with fewer channels mostly multiplies padding.
constexpr std::int64_t kFewestChannels = 32;

enum class Format : std::uint8_t {
  Uint8,  ///< Activations have a zero point, which gives those of one sign twice the resolution.
  Int8,   ///< Symmetric, the only integers that TensorRT takes.
  Fp8,
};

/// A tensor as [outer, channels, inner].
struct ChannelLayout {
  std::int64_t outer = 1;
  std::int64_t channels = 1;
  std::int64_t inner = 1;
};

/// A convolution's window over the sides of its input. The default is that of a matrix multiplication.
struct Window {
  using Pair = std::array<std::int64_t, 2>;
  Pair input{1, 1};
  Pair size{1, 1};
  Pair dilation{1, 1};

  [[nodiscard]] std::int64_t taps() const { return size[0] * size[1]; }
};

/// A Conv, Gemm or MatMul with constant weights, as a GEMM.
struct Layer {
  std::string name;
  int node = 0;
  int absorbed_node = -1;  ///< A BatchNormalization or a MatMul's Add, which `weights` and `bias` include.
  std::string input;
  ChannelLayout layout;  ///< Of the input.
  Window window;
  std::int64_t outputs = 0;
  std::vector<float> weights;  ///< [outputs][depth], where the depth runs over channels and then taps.
  std::vector<float> bias;     ///< Empty for a MatMul without one.
  bool is_transposed = false;  ///< The node takes its weights as [depth][outputs].
  double macs = 0;
  int group = 0;

  [[nodiscard]] std::int64_t depth() const { return layout.channels * window.taps(); }
};

/// Tensors that share one scale, because nodes such as Concat and MaxPool make one from another without arithmetic.
/// A group is rounded, with the layers that read it, wholly or not at all.
struct Group {
  std::map<std::string, ChannelLayout> sources;  ///< Those that are computed, and so are rounded.
  std::set<std::string> tensors;                 ///< With those made from them.
  std::vector<int> layers;
  /// It is one tensor that only its layers read, so its channels may be rescaled if their weights undo that.
  bool is_private = false;
  double macs = 0;
};

struct Placement {
  std::vector<Layer> layers;
  std::vector<Group> groups;
  /// The nodes that read a group's tensors rounded. Any other reads the floats.
  std::set<int> readers;
  std::vector<FloatLayer> unsuited;
  double macs = 0;  ///< Of all layers, the unsuited ones too.
};

/// Of a matrix with so many rows.
template <typename T>
std::vector<T> transposed(const std::vector<T>& matrix, std::int64_t rows) {
  const std::int64_t columns = std::ssize(matrix) / rows;
  std::vector<T> result(matrix.size());
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t column = 0; column < columns; ++column)
      result[column * rows + row] = matrix[row * columns + column];
  }
  return result;
}

Placement find_placement(const Model& model, const ModelFacts& facts, Format format);

}  // namespace saccade::graph::quantise

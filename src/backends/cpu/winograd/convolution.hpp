#pragma once

#include <cstdint>
#include <memory>
#include <span>

namespace saccade::backends::cpu::winograd {

using Index = std::int64_t;

/// A tensor with channels last.
struct Maps {
  Index height, width, channels;
};

/// A 3x3 convolution without groups or dilation.
struct Layer {
  Index images;
  Maps input, output;
  Index pad_top, pad_left;
  int stride;  ///< 1 or 2.
};

/// Its results do not depend on the number of threads. Thread-safe.
class Convolution {
 public:
  virtual ~Convolution() = default;

  /// On the threads of the caller's TBB arena.
  virtual void run(const float* input, float* output) const = 0;
};

/// The floats in a vector of this processor. A layer needs at least as many channels, in and out.
Index vector_lanes();

/// The weights are [filters, channels, 3, 3]. A tile of outputs has a side of 4, or with a stride of 1 also of 2.
std::unique_ptr<const Convolution> make_convolution(const Layer& layer, int tile, std::span<const float> weights);

}  // namespace saccade::backends::cpu::winograd

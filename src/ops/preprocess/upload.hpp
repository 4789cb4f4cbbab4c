#pragma once

#include <array>

#include "gpu/queue.hpp"
#include "ops/preprocess/frame.hpp"

namespace saccade::ops {

/// Brings a picture to the GPU. Memory is allocated only for more pixels than ever before.
class PictureUpload {
 public:
  /// Gives the region with its planes on the GPU. The stream must have finished with the picture before. Given the
  /// height of the one input that it will be resized into, only the rows that this reads may be sent.
  Region send(gpu::Stream& stream, const Region& source, int only_input_height = 0);

  /// The same in steps, so that work on the top of a picture need not wait for its bottom. This sends nothing yet.
  Region begin(const gpu::Device& device, const Region& source, int only_input_height = 0);
  /// Sends what is left of the picture's rows above `end`.
  void send_rows(gpu::Stream& stream, int end);

 private:
  void send_plane(gpu::Stream& stream, int plane, int end);
  [[nodiscard]] int source_row(int plane, int row) const;

  Region source_{};
  Region on_device_{};
  int input_rows_ = 0;
  std::array<int, 3> rows_sent_{};
  gpu::Allocation staging_;
  gpu::Allocation pixels_;
};

}  // namespace saccade::ops

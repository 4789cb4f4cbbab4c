#pragma once

#include <memory>

#include "gpu/queue.hpp"
#include "ops/preprocess/frame.hpp"

namespace saccade::ops {

/// Brings a picture to the GPU, through pinned memory. That is allocated only for more pixels than ever before.
class PictureUpload {
 public:
  PictureUpload();
  PictureUpload(PictureUpload&&) noexcept;
  ~PictureUpload();

  /// Gives the region with its planes on the GPU. The stream must have finished with the picture before. Given the
  /// height of the one input that it will be resized into, only the rows that this reads may be sent.
  Region send(gpu::Stream& stream, const Region& source, int only_input_height = 0);

  /// The same in steps, so that work on the top of a picture need not wait for its bottom. Other threads may read the
  /// picture until its last row has been sent, or this is destroyed.
  Region begin(const gpu::Device& device, const Region& source, int only_input_height = 0);
  /// Sends what is left of the picture's rows above `end`, and any more that are ready.
  void send_rows(gpu::Stream& stream, int end);

 private:
  class Staging;

  gpu::Allocation pinned_;
  gpu::Allocation pixels_;
  std::unique_ptr<Staging> staging_;
};

}  // namespace saccade::ops

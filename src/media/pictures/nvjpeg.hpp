#pragma once

#include <optional>
#include <string_view>

#include "gpu/feeding.hpp"
#include "media/codecs.hpp"
#include "media/video/frame.hpp"

namespace saccade::media {

/// A GPU's JPEG engines. Any number of threads may decode at once.
class JpegEngines {
 public:
  /// Null where the GPU has none. Throws where nvJPEG is missing or does not start. That takes most of a second, so
  /// they stay until the process ends.
  static JpegEngines* of(const gpu::Device& device);
  virtual ~JpegEngines() = default;

  /// An upright RGB frame, or none if they do not take this file. Throws where they fail.
  virtual std::optional<DecodedFrame> decode(std::string_view bytes, const PlainJpeg& jpeg,
                                             const gpu::MemoryPool& frames) = 0;
};

}  // namespace saccade::media

#pragma once

#include <functional>
#include <optional>

#include "gpu/device.hpp"
#include "media/video/ffmpeg.hpp"
#include "media/video/frame.hpp"

namespace saccade::media {

/// What a decoder gives.
struct Picture {
  Av<AVFrame> coded;
  std::optional<DecodedFrame> frame{};  ///< Where the pixels have been made a frame already, and `coded` has none.

  explicit operator bool() const { return coded != nullptr; }
};

/// Cuts a stream into segments at its key frames, decodes those side by side on a GPU's idle NVDEC engines, and gives
/// the pictures that one decoder would, in the same order. It reads ahead only as far as its caller is kept waiting.
class SplitDecoder {
 public:
  using Opener = std::function<void(AVCodecContext&, const AVCodecParameters&, AVRational time_base)>;

  /// Of packets whose pictures it has yet to give.
  static constexpr std::size_t kMostBytesAhead = std::size_t{256} << 20;

  SplitDecoder(const gpu::Device& device, int engines, const AVStream& video, Opener open);
  ~SplitDecoder();

  // As Nvdec's.
  void send(const AVPacket* packet);
  std::optional<int> receive(Picture& picture);
  /// Why software has to take over.
  [[nodiscard]] const std::string& failure() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace saccade::media

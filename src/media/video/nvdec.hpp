#pragma once

#include <functional>
#include <optional>

#include "gpu/feeding.hpp"
#include "media/upright.hpp"
#include "media/video/complaints.hpp"
#include "media/video/ffmpeg.hpp"
#include "media/video/frame.hpp"

namespace saccade::media {

/// How many the GPU has; 0 where the driver does not say.
int nvdec_engines(const gpu::Device& device);

/// Counts a decoder among those of this process that use a GPU's engines, for as long as it lives.
class EngineUse {
 public:
  explicit EngineUse(const gpu::Device& device);

  static int count_on(const gpu::Device& device);

 private:
  std::shared_ptr<const void> share_;
};

/// Cuts frames from a pool's slabs, each of which goes back with the last of its frames.
class FrameMemory {
 public:
  explicit FrameMemory(gpu::MemoryPool pool, std::size_t frames_in_a_slab = 1)
      : pool_(std::move(pool)), frames_in_a_slab_(frames_in_a_slab) {}

  std::shared_ptr<std::byte> take(std::size_t bytes);

 private:
  gpu::MemoryPool pool_;
  std::size_t frames_in_a_slab_;
  std::shared_ptr<std::byte> rest_;
  std::size_t rest_bytes_ = 0;
};

/// Lets FFmpeg's codecs decode on one GPU's NVDEC, one codec at a time. It must outlive them, and their pictures.
class Nvdec {
 public:
  /// `tell` is given the cause, the first time that software has to decode.
  Nvdec(const gpu::Device& device, FrameMemory frames, std::function<void(const std::string&)> tell);

  [[nodiscard]] const gpu::Device& device() const { return device_; }
  void give_way(const std::string& cause);
  /// While a codec joins a stream in its middle, it misses the pictures that others refer to. That is no damage.
  void set_joining(bool is_joining) { is_joining_ = is_joining; }

  /// Sets a codec up for NVDEC, and lets `open` do the rest. Null where software has to decode the stream.
  Av<AVCodecContext> open_codec(const AVCodecParameters& coding, bool is_live,
                                const std::function<void(AVCodecContext&)>& open);

  // As FFmpeg's calls, but false or none where software has to take over: NVDEC has refused or failed, or the source
  // is damaged, which it would hide in a way of its own. A live source is damaged too often for that, and stays.
  // What FFmpeg logs is no complaint, since software will find any damage again.
  bool send(AVCodecContext& codec, const AVPacket* packet);
  std::optional<int> receive(AVCodecContext& codec, AVFrame& picture);

  /// NVDEC has few surfaces, so each picture is copied out of its own. Sets `view`, `owner` and `gpu`. The frame is not
  /// ready, and the picture must be kept, until finish_copy() has returned.
  DecodedFrame start_copy(const AVFrame& picture, Turn turn);
  void finish_copy() const { session_->stream.wait_for_mark(); }

 private:
  struct Session {
    explicit Session(const gpu::Device& device);

    UprightKernels kernels;
    gpu::UrgentStream stream;
    Av<AVBufferRef> context;
  };

  static AVPixelFormat choose_format(AVCodecContext* codec, const AVPixelFormat* offered) noexcept;
  std::optional<int> attempt(const AVCodecContext& codec, const std::function<int()>& call);

  const gpu::Device& device_;
  FrameMemory frames_;
  std::function<void(const std::string&)> tell_;
  std::optional<Session> session_;
  Complaints heard_;

  // Of the present codec.
  bool is_live_ = false;
  bool is_joining_ = false;
  bool is_at_key_frame_ = false;
  bool has_decoded_ = false;
  bool was_refused_ = false;
};

}  // namespace saccade::media

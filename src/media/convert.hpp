#pragma once

#include "gpu/feeding.hpp"
#include "media/video/frame.hpp"
#include "saccade/preprocess.hpp"

// Conversions of frames. They are pre-processing's own, so every picture has the colours that a network is given.
namespace saccade::media {

/// That of the videos that we write, and so of frames that are drawn for them.
inline constexpr YuvCoding kRecordedCoding = YuvCoding::Bt709;

/// RGB, or NV12 with even sides.
struct FrameLayout {
  int width = 0;
  int height = 0;
  PixelFormat format = PixelFormat::Rgb;
  YuvCoding coding = YuvCoding::Bt601;
};

/// A dense copy, stretched to that size, which lies where the frame does.
DecodedFrame converted(const DecodedFrame& frame, FrameLayout layout);

/// A part of the frame, in the frame's own pixels. It must start at an even column and row.
DecodedFrame window_of(DecodedFrame frame, const ops::Placement& window);

/// What a thread needs for short work on frames that are on a GPU.
struct GpuWork {
  static GpuWork& of_this_thread(int gpu);
  void wait();
  /// After the work so far. It returns when the bytes are there.
  void download(void* destination, const void* source, std::size_t bytes);

  gpu::UrgentStream stream;
  gpu::MemoryPool memory;  ///< All threads share it.
  gpu::Allocation staging{};
};

/// As converted(), but the copy is ready only after `work` has been waited for.
DecodedFrame start_converting(GpuWork& work, const DecodedFrame& frame, FrameLayout layout);

}  // namespace saccade::media

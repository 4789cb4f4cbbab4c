#include "media/convert.hpp"

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>

#include "core/error.hpp"
#include "core/trace.hpp"
#include "gpu/memory.hpp"
#include "ops/preprocess/frame.hpp"
#include "saccade/media.hpp"
#include "saccade/preprocess.hpp"

namespace saccade {
namespace media {
namespace {

Shape tensor_shape(FrameLayout layout) {
  if (layout.format == PixelFormat::Rgb) return {1, layout.height, layout.width, 3};
  return {1, layout.height / 2 * 3, layout.width, 1};
}

/// `pixels` are in CUDA memory if there is a stream.
ImageView convert(const ImageView& picture, FrameLayout layout, void* pixels, const gpu::Stream* stream) {
  const Memory memory = stream != nullptr ? Memory::Cuda : Memory::Host;
  ops::preprocess(
      {&picture, 1}, {pixels, DType::UInt8, tensor_shape(layout), memory},
      {.format = layout.format, .coding = layout.coding, .channels_last = true},
      stream != nullptr ? ops::Launch{.stream = stream->handle(), .gpu = stream->device().ordinal()} : ops::Launch{});
  const std::ptrdiff_t pitch = std::ptrdiff_t{layout.width} * (layout.format == PixelFormat::Rgb ? 3 : 1);
  return {static_cast<const std::uint8_t*>(pixels),
          layout.width,
          layout.height,
          pitch,
          layout.format,
          memory,
          layout.coding};
}

gpu::MemoryPool shared_pool(const gpu::Device& device) {
  static std::mutex mutex;
  static std::map<int, gpu::MemoryPool> pools;
  const std::lock_guard lock(mutex);
  return pools.try_emplace(device.ordinal(), device).first->second;
}

}  // namespace

GpuWork& GpuWork::of_this_thread(int gpu) {
  thread_local std::map<int, GpuWork> works;
  if (!works.contains(gpu)) {
    const gpu::Device& device = gpu::Device::get(gpu);
    works.emplace(gpu, GpuWork{gpu::UrgentStream(device), shared_pool(device)});
  }
  return works.at(gpu);
}

void GpuWork::wait() {
  stream.mark();
  stream.wait_for_mark();
}

// Given pageable memory the driver stages it too, but for one thread at a time, which spins meanwhile.
void GpuWork::download(void* destination, const void* source, std::size_t bytes) {
  constexpr std::size_t kStagingBytes = 4 << 20;  // A frame of 1080p as NV12.
  const trace::Span span("download");
  if (staging.size() == 0) staging = gpu::Allocation::pinned(stream->device(), kStagingBytes);
  for (std::size_t done = 0; done < bytes; done += kStagingBytes) {
    const std::size_t piece = std::min(kStagingBytes, bytes - done);
    stream->copy(staging.data(), static_cast<const std::byte*>(source) + done, piece);
    wait();
    std::memcpy(static_cast<std::byte*>(destination) + done, staging.data(), piece);
  }
}

DecodedFrame window_of(DecodedFrame frame, const ops::Placement& window) {
  ImageView& view = frame.view;
  const ops::Region part = ops::tile_of(ops::region_of(view, window), window, window);
  view.data = part.planes[0].data;
  view.pitch = part.planes[0].pitch;
  for (int k = 1; k < ops::plane_count(part); ++k) view.chroma[k - 1] = {part.planes[k].data, part.planes[k].pitch};
  view.width = window.width;
  view.height = window.height;
  return frame;
}

DecodedFrame start_converting(GpuWork& work, const DecodedFrame& frame, FrameLayout layout) {
  const std::shared_ptr<std::byte> pixels = work.memory.take(element_count(tensor_shape(layout)));
  return {convert(frame.view, layout, pixels.get(), &*work.stream),
          pixels,
          frame.index,
          frame.time,
          frame.duration,
          frame.gpu};
}

DecodedFrame converted(const DecodedFrame& frame, FrameLayout layout) {
  if (frame.gpu >= 0) {
    GpuWork& work = GpuWork::of_this_thread(frame.gpu);
    DecodedFrame copy = start_converting(work, frame, layout);
    work.wait();
    return copy;
  }
  const std::shared_ptr<std::uint8_t[]> pixels =
      std::make_unique_for_overwrite<std::uint8_t[]>(element_count(tensor_shape(layout)));
  return {convert(frame.view, layout, pixels.get(), nullptr), pixels, frame.index, frame.time, frame.duration};
}

DecodedFrame on_host(DecodedFrame frame) {
  if (frame.gpu < 0) return frame;
  ImageView& view = frame.view;
  // On a GPU it is RGB, or NV12 whose chroma follows its luma.
  const int rows = view.height + (view.format == PixelFormat::Nv12 ? (view.height + 1) / 2 : 0);
  const std::size_t bytes = view.pitch * rows;
  std::shared_ptr<std::uint8_t[]> pixels = std::make_unique_for_overwrite<std::uint8_t[]>(bytes);
  GpuWork::of_this_thread(frame.gpu).download(pixels.get(), view.data, bytes);
  view.data = pixels.get();
  view.memory = Memory::Host;
  frame.owner = std::move(pixels);
  frame.gpu = -1;
  return frame;
}

Image to_rgb(const DecodedFrame& frame) {
  const ImageView& view = frame.view;
  if (view.data == nullptr || view.width <= 0 || view.height <= 0) fail("the picture is empty");
  const FrameLayout layout{view.width, view.height};
  const std::ptrdiff_t pitch = std::ptrdiff_t{3} * view.width;
  const bool is_dense_rgb = view.format == PixelFormat::Rgb && (view.pitch == 0 || view.pitch == pitch);
  Image image{view.width, view.height, std::vector<std::uint8_t>(pitch * view.height)};
  if (frame.gpu >= 0) {
    GpuWork& work = GpuWork::of_this_thread(frame.gpu);
    const DecodedFrame rgb = is_dense_rgb ? frame : start_converting(work, frame, layout);
    work.download(image.pixels.data(), rgb.view.data, image.pixels.size());
  } else if (is_dense_rgb) {
    std::copy_n(view.data, image.pixels.size(), image.pixels.data());
  } else {
    convert(view, layout, image.pixels.data(), nullptr);
  }
  return image;
}

DecodedFrame frame_of(const ImageView& picture) {
  return {.view = picture, .gpu = picture.memory == Memory::Cuda ? gpu::device_holding(picture.data).ordinal() : -1};
}

}  // namespace media

Image to_rgb(const ImageView& picture) { return media::to_rgb(media::frame_of(picture)); }

}  // namespace saccade

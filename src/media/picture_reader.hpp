#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>

#include "core/parallel.hpp"
#include "media/formats.hpp"
#include "media/video/frame.hpp"

namespace saccade::media {

/// Reads pictures as read_image() does, with its limits and errors, but leaves a JPEG on the GPU if that has engines
/// which can decode it. Any number of threads may read at once.
class PictureReader {
 public:
  /// `gpu` is a CUDA device, or -1. `notify` is told, once at most, why nvJPEG is of no use. Where
  /// there are more `cores` than the engines need, those decode a share of the JPEGs.
  explicit PictureReader(int gpu = -1, std::function<void(const std::string&)> notify = {}, int cores = usable_cores());
  ~PictureReader();

  /// Starts the engines, which the first JPEG would otherwise wait for, and says whether there are any.
  bool start_engines() const;

  /// Sets `view`, which is RGB, `owner` and `gpu`.
  [[nodiscard]] DecodedFrame read(const std::filesystem::path& path) const;
  /// The same for the bytes of a file. Errors call it `name`. It throws PictureTooLarge past `max_pixels`.
  [[nodiscard]] DecodedFrame decode(std::string_view bytes, std::string_view name,
                                    std::uint64_t max_pixels = kMaxImagePixels) const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

/// How many threads should read to keep a GPU's engines busy. Each sleeps while its picture is decoded.
int threads_for_engines(int cores = usable_cores());

}  // namespace saccade::media

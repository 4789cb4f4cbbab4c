#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <iterator>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "saccade/image.hpp"
#include "saccade/media.hpp"
#include "saccade/results.hpp"

// Reading and writing video. See docs/video.md. Use an object from one thread at a time, in the process that made it.
namespace saccade {

/// Copies share the pixels, which last as long as any of them, even after the video has gone.
struct VideoFrame {
  ImageView image;          ///< Upright, with square pixels. Mostly YUV: to_rgb() converts it.
  std::int64_t number = 0;  ///< From 0, in the order of display.
  double time = 0;          ///< Seconds from the video's start.
  double duration = 0;      ///< Seconds.
  std::shared_ptr<const void> owner{};
};

struct VideoOptions {
  int gpu = -1;  ///< The CUDA device that decodes what it can. Such frames are in its memory.
  /// Asked at least every 0.1 s while the video waits. Once it is true, the video ends there.
  std::function<bool()> interrupted{};
};

/// A file, a pipe, standard input ("-"), a camera (/dev/video0), or an rtsp:// or http(s):// address.
class Video {
 public:
  /// Waits for the first frame.
  explicit Video(const std::string& source, const VideoOptions& options = {});
  Video(Video&&) noexcept;
  Video& operator=(Video&&) noexcept;
  ~Video();

  /// The source without its passwords and tokens.
  [[nodiscard]] const std::string& name() const;
  [[nodiscard]] bool is_live() const;
  /// Of the first frame.
  [[nodiscard]] int width() const;
  [[nodiscard]] int height() const;
  [[nodiscard]] double fps() const;
  /// The number of frames in a file, which the first call counts. None for a pipe, a camera or a live stream.
  [[nodiscard]] std::optional<std::int64_t> length();

  /// The next frame, or none at the end. A damaged or truncated video gives the frames that it has, and then throws.
  std::optional<VideoFrame> read();
  /// Makes that frame the next. It is for videos that have a length.
  void seek(std::int64_t number);
  /// The same for the frame that is on show at that time.
  void seek_time(double seconds);

  class Iterator {
   public:
    using value_type = VideoFrame;
    using difference_type = std::ptrdiff_t;

    explicit Iterator(Video& video) : video_(&video), frame_(video.read()) {}
    const VideoFrame& operator*() const { return *frame_; }
    Iterator& operator++() {
      frame_ = video_->read();
      return *this;
    }
    void operator++(int) { ++*this; }
    bool operator==(std::default_sentinel_t) const { return !frame_; }

   private:
    Video* video_;
    std::optional<VideoFrame> frame_;
  };

  /// From the next frame on.
  Iterator begin() { return Iterator(*this); }
  static std::default_sentinel_t end() { return {}; }

 private:
  friend class VideoWriter;
  class State;
  std::unique_ptr<State> state_;
};

struct VideoWriterOptions {
  double fps = 25;         ///< Where it is like no other video.
  bool overwrite = false;  ///< Whether it may replace a file that Saccade did not write.
};

/// Writes H.264 in MP4, or Motion JPEG in AVI, as the extension says. The first picture sets the size, and others are
/// fitted into that.
class VideoWriter {
 public:
  explicit VideoWriter(const std::filesystem::path& path, const VideoWriterOptions& options = {});
  /// With the rate, the time stamps and the sound of `like`. That of a pipe or a live source comes as `like` is read.
  VideoWriter(const std::filesystem::path& path, const Video& like, const VideoWriterOptions& options = {});
  VideoWriter(VideoWriter&&) noexcept;
  VideoWriter& operator=(VideoWriter&&) noexcept;
  /// Closes it, but cannot tell of a failure. If an exception is on its way, the video is dropped instead.
  ~VideoWriter();

  /// Adds the frame at its own time, with the results drawn on it. Frames may be left out.
  void write(const VideoFrame& frame, const Results& results = {}, std::span<const Zone> zones = {});
  /// Adds the picture after the last one.
  void write(const ImageView& picture, const Results& results = {}, std::span<const Zone> zones = {});

  /// Finishes the file and gives it its name. With no picture written, it makes no file.
  void close();
  /// Ends without replacing the file of that name. What was recorded of a live source stays.
  void discard();

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace saccade

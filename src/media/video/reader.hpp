#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "media/video/frame.hpp"

namespace saccade::media {

class Soundtrack;

/// Whether `source` is for VideoReader, by its name alone: "-", a URL, a camera, or a video's extension.
bool names_video(const std::string& source);

struct ReaderOptions {
  int threads = 0;         ///< For decoding; 0 suits a single stream.
  int gpu = -1;            ///< The CUDA device whose NVDEC decodes what it can. Any frame may still be on the host.
  bool may_split = false;  ///< Whether a long file may take all of that GPU's NVDEC engines, and a share of its memory.
  bool short_in_software = false;  ///< Whether a file that is too short to repay starting NVDEC does without it.
  bool keep_audio = false;         ///< For a Recorder.
  int camera_width = 0;            ///< 0 leaves the camera's size as it is.
  int camera_height = 0;
  double timeout = 10;  ///< Seconds that a camera or a server may stay silent.
  /// Seconds without a frame after which a live source that was lost is an error.
  double reconnect_for = std::numeric_limits<double>::infinity();
  /// Asked at least every 0.1 s while the reader waits. Once it is true, the video ends there.
  std::function<bool()> interrupted;
  /// Takes a line for the user, which names the source, when that is lost or back, or is not for NVDEC.
  std::function<void(const std::string&)> notify;
};

struct Ratio {
  int numerator = 1;
  int denominator = 1;
};

struct VideoInfo {
  std::string name;   ///< The source's public_name().
  bool live = false;  ///< It does not wait for a slow reader, and has no end.
  bool is_seekable = false;
  int width = 0;  ///< Of the first frame.
  int height = 0;
  double frame_rate = 0;                   ///< Nominal.
  std::int64_t frames = 0;                 ///< As the header has it, or 0: for progress only.
  Ratio time_base{1, 90'000};              ///< The unit of the source's time stamps.
  std::shared_ptr<Soundtrack> soundtrack;  ///< With `keep_audio`, if there is audio.
};

/// Decodes a file, a pipe, standard input ("-"), a V4L2 camera (/dev/video0), or an rtsp:// or http(s):// URL.
/// It is for one thread at a time, on which the options' functions are called too.
class VideoReader {
 public:
  /// Waits for the first frame, and throws if there is none, unless it was interrupted.
  explicit VideoReader(const std::string& source, ReaderOptions options = {});
  ~VideoReader();

  /// It never changes, so any thread may read it.
  [[nodiscard]] const VideoInfo& info() const;
  /// The same for a Recorder of frames that may not come from this reader, or not in their order. A file is opened once
  /// more for its sound; that of any other source comes as this reader goes on.
  [[nodiscard]] VideoInfo info_with_own_sound() const;

  /// The next frame, or none at the end. It reconnects to a live source, and throws when it gives that up.
  std::optional<DecodedFrame> read();

  // For a source that is seekable.
  /// Of all its frames. The first call reads through the file.
  std::span<const double> frame_times();
  /// Makes that frame the next.
  void seek(std::int64_t frame);

  /// Empty, or a line that names the source and says what was wrong with it so far. Live sources have none.
  [[nodiscard]] std::string damage() const;
  [[nodiscard]] int reconnections() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace saccade::media

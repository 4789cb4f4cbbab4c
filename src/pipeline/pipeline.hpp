#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "media/video/reader.hpp"
#include "pipeline/sources/sources.hpp"
#include "pipeline/summary.hpp"
#include "tasks/session.hpp"

// Decoding, inference and output, all at once, for any number of sources.
namespace saccade::pipeline {

/// One source: a video, camera or stream, or else pictures.
struct Input {
  std::vector<const Item*> items;

  [[nodiscard]] bool is_video() const { return items[0]->is_video; }
};

/// Which frames of each source are used, and how they are turned first.
struct Selection {
  std::int64_t first = 0;
  std::int64_t last = std::numeric_limits<std::int64_t>::max();  ///< Inclusive.
  std::int64_t step = 1;
  int rotate = 0;     ///< Degrees clockwise: 0, 90, 180 or 270.
  bool flip = false;  ///< Left to right, after rotating.

  [[nodiscard]] std::int64_t count_among(std::int64_t frames) const;
  [[nodiscard]] std::int64_t index_of(std::int64_t selected) const { return first + selected * step; }
};

/// Its index counts the frames that were skipped or dropped too. A picture's is its place among the source's.
struct Frame : media::DecodedFrame {
  const Item* item = nullptr;
  const media::VideoInfo* video = nullptr;  ///< Null for a picture.
  Results results;
  std::vector<Zone> counts;
  // What a sink's steps leave for the later ones. All arrive empty.
  std::optional<media::DecodedFrame> drawing;
  Image preview;
  std::vector<std::string> texts;

  /// Within its file.
  [[nodiscard]] std::int64_t number() const { return item->is_video ? index : 0; }
  [[nodiscard]] double time_in_sequence() const {
    return item->is_video ? time : static_cast<double>(index) / kPicturesPerSecond;
  }
};

/// Takes the results of one source. The three steps of different frames may run at the same time.
class Sink {
 public:
  virtual ~Sink() = default;
  /// In order, one frame at a time. An exception here or in render() fails that picture, or ends that video.
  virtual void follow(Frame& /*frame*/) {}
  /// In any order, several frames at once.
  virtual void render(Frame& /*frame*/) {}
  /// In order, one frame at a time. An exception here or in finish() ends the whole run.
  virtual void write(Frame& /*frame*/) {}
  /// After the last frame, even of a run that was stopped, unless write() has thrown. The source is whole if
  /// all its frames were written.
  virtual void finish(bool /*is_whole*/) {}
};

using Sessions = std::vector<std::shared_ptr<tasks::Session>>;
using MakeSink = std::function<std::unique_ptr<Sink>(const Input& input, const tasks::Session& session)>;

struct Progress {
  std::int64_t done = 0;
  std::int64_t expected = 0;  ///< 0 where that is not known.
  double seconds = 0;         ///< Since the model was ready.
};

struct FirstFrame {
  ops::Size size;
  bool is_live = false;
  std::int64_t frames = 0;  ///< Of its video, where the header tells.
};

struct Setup {
  std::span<const Input> inputs;
  Selection selection;
  Thresholds thresholds;
  bool keep_audio = false;
  ops::Size camera_size;  ///< 0x0 leaves each camera as it is set.
  /// For each device that load() will give, the GPU that should decode its frames, or -1. Decoding begins before the
  /// model is loaded, so this is a forecast; a wrong one costs only speed.
  std::vector<int> decoding_gpus;
  bool prefers_gpu_decoding = false;  ///< Even for pictures too few, or videos too short, to repay it.

  // These three are called on the caller's thread.
  /// Loads the model, once for each device, when the first frame shows what size to get ready for.
  std::function<Sessions(FirstFrame)> load;
  /// Asked ten times a second. True stops the run: frames that inference has begun are still written.
  std::function<bool()> is_stopped;
  /// The same, but asked as frames are written, on any thread: in a tenth of a second a fast run gets far ahead.
  std::function<bool()> has_had_enough;
  /// Called as often, once the model is ready.
  std::function<void(Progress)> on_progress;

  // These are called on any thread, but make_sink for one source at a time.
  MakeSink make_sink;
  /// A source or a picture has failed, and the others go on.
  std::function<void(const std::string&)> on_failure;
  std::function<void(const std::string&)> on_notice;
};

/// Returns when every source has ended or failed, or the run is stopped. It throws what load() or a sink's write()
/// threw.
Summary run_stages(const Setup& setup);

}  // namespace saccade::pipeline

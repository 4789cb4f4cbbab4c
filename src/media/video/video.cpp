// The public faces of VideoReader and Recorder.
#include "saccade/video.hpp"

#include <algorithm>
#include <cmath>

#include "core/error.hpp"
#include "core/outputs.hpp"
#include "core/process_bound.hpp"
#include "media/drawing/drawn.hpp"
#include "media/video/reader.hpp"
#include "media/video/writer.hpp"

namespace saccade {

class Video::State {
 public:
  explicit State(std::unique_ptr<media::VideoReader> opened)
      : info(opened->info()), reader(info.name, std::move(opened)) {}

  media::VideoInfo info;
  ProcessBound<media::VideoReader> reader;
};

Video::Video(const std::string& source, const VideoOptions& options)
    : state_(std::make_unique<State>(std::make_unique<media::VideoReader>(
          source,
          media::ReaderOptions{
              .gpu = options.gpu, .may_split = true, .keep_audio = true, .interrupted = options.interrupted}))) {}

Video::Video(Video&&) noexcept = default;
Video& Video::operator=(Video&&) noexcept = default;
Video::~Video() = default;

const std::string& Video::name() const { return state_->info.name; }
bool Video::is_live() const { return state_->info.live; }
int Video::width() const { return state_->info.width; }
int Video::height() const { return state_->info.height; }
double Video::fps() const { return state_->info.frame_rate; }

std::optional<std::int64_t> Video::length() {
  if (!state_->info.is_seekable) return std::nullopt;
  return std::ssize(state_->reader->frame_times());
}

std::optional<VideoFrame> Video::read() {
  if (std::optional<media::DecodedFrame> frame = state_->reader->read()) {
    return VideoFrame{frame->view, frame->index, frame->time, frame->duration, std::move(frame->owner)};
  }
  if (const std::string damage = state_->reader->damage(); !damage.empty()) fail("{}", damage);
  return std::nullopt;
}

void Video::seek(std::int64_t number) { state_->reader->seek(number); }

void Video::seek_time(double seconds) {
  constexpr double kRounding = 1e-6;
  const std::span<const double> times = state_->reader->frame_times();
  if (!(seconds >= 0) || times.empty() || seconds > times.back() + 1 / fps() + kRounding) {
    fail("{} has no frame at {} s", name(), seconds);
  }
  seek(std::max<std::int64_t>(std::ranges::upper_bound(times, seconds + kRounding) - times.begin() - 1, 0));
}

class VideoWriter::State {
 public:
  State(const std::filesystem::path& path, const media::VideoInfo& like, bool overwrite)
      : recorder(path.string(), open(path, like, overwrite)), frame_rate(like.frame_rate) {}

  ~State() {
    try {
      if (recorder.is_usable() && std::uncaught_exceptions() <= exceptions_) recorder->finish();
    } catch (const std::exception&) {  // close() is for those who want to know.
    }
  }

  ProcessBound<media::Recorder> recorder;
  double frame_rate;
  VideoFrame last{.number = -1};

 private:
  static std::unique_ptr<media::Recorder> open(const std::filesystem::path& path, const media::VideoInfo& like,
                                               bool overwrite) {
    if (!(like.frame_rate > 0) || !std::isfinite(like.frame_rate)) {
      fail("cannot write {} at {} frames a second", path.string(), like.frame_rate);
    }
    if (media::has_writable_video_extension(path)) claim_output(path, overwrite);
    return std::make_unique<media::Recorder>(path, like);
  }

  int exceptions_ = std::uncaught_exceptions();
};

VideoWriter::VideoWriter(const std::filesystem::path& path, const VideoWriterOptions& options)
    : state_(std::make_unique<State>(path, media::VideoInfo{.frame_rate = options.fps}, options.overwrite)) {}

VideoWriter::VideoWriter(const std::filesystem::path& path, const Video& like, const VideoWriterOptions& options)
    : state_(std::make_unique<State>(path, like.state_->reader->info_with_own_sound(), options.overwrite)) {}

VideoWriter::VideoWriter(VideoWriter&&) noexcept = default;
VideoWriter& VideoWriter::operator=(VideoWriter&&) noexcept = default;
VideoWriter::~VideoWriter() = default;

void VideoWriter::write(const VideoFrame& frame, const Results& results, std::span<const Zone> zones) {
  media::DecodedFrame source = media::frame_of(frame.image);
  source.index = frame.number;
  source.time = frame.time;
  source.duration = frame.duration > 0 ? frame.duration : 1 / state_->frame_rate;
  state_->recorder->write(media::drawn(source, results, zones));
  state_->last = {{}, source.index, source.time, source.duration};
}

void VideoWriter::write(const ImageView& picture, const Results& results, std::span<const Zone> zones) {
  write(VideoFrame{picture, state_->last.number + 1, state_->last.time + state_->last.duration}, results, zones);
}

void VideoWriter::close() {
  if (state_->recorder.is_usable()) state_->recorder->finish();
  state_->recorder.reset();
}

void VideoWriter::discard() { state_->recorder.reset(); }

}  // namespace saccade

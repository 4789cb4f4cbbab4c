#include "media/video/writer.hpp"

#include <algorithm>
#include <cmath>

#include "core/files.hpp"
#include "core/outputs.hpp"
#include "media/formats.hpp"
#include "media/video/audio_track.hpp"
#include "media/video/encoder.hpp"
#include "media/video/timeline.hpp"

namespace saccade::media {

class Recorder::State {
 public:
  State(const std::filesystem::path& path, VideoInfo source)
      : path_(path),
        coding_(has_extension(path, {".avi"}) ? VideoCoding::MotionJpeg : VideoCoding::H264),
        source_(std::move(source)) {
    if (!(source_.frame_rate > 0)) source_.frame_rate = 25;
    if (!source_.live) file_.emplace(path);
    attempt([&] { software_encoder(coding_); });
  }

  ~State() {
    const Complaints::Scope scope(complaints_);
    // What a camera has sent cannot be had again.
    if (source_.live && refusal_.empty()) {
      try {
        end_streams();
      } catch (const std::exception&) {
      }
    }
    close();
  }

  void write(const DecodedFrame& frame) {
    attempt([&] {
      if (!muxer_) start(frame);
      const double duration = frame.duration > 0 ? frame.duration : 1 / source_.frame_rate;
      encoder_->write(frame, next_stamp(frame.time),
                      std::clamp<std::int64_t>(to_ticks(duration, encoder_->time_base()), 1, longest_step()));
      last_time_ = frame.time;
      end_time_ = frame.time + duration;
      if (audio_) audio_->write_until(end_time_);
    });
  }

  std::filesystem::path finish(bool is_whole) {
    end_streams();
    if (!muxer_) return {};
    if (file_) file_->commit();
    if (!previous_) return {};
    mark_as_written(path_, path_);
    if (!is_whole) return previous_->kept();
    previous_->discard();
    return {};
  }

 private:
  /// After one failure, nothing more is written, so that a broken file cannot get its name.
  template <typename Steps>
  void attempt(const Steps& steps) {
    if (refusal_.empty()) {
      const Complaints::Scope scope(complaints_);
      try {
        return steps();
      } catch (const Error& error) {
        refusal_ = error.what();
        if (source_.live && muxer_) keep_whole_fragments();
      }
    }
    fail("cannot write {}: {}", path_.string(), refusal_);
  }

  void keep_whole_fragments() {
    const std::int64_t whole = muxer_->bytes_written();
    close();
    std::error_code no_regular_file;
    std::filesystem::resize_file(path_, whole, no_regular_file);
    if (whole > 0 && !no_regular_file) refusal_ += "; the recording up to there is kept";
  }

  void close() {
    audio_.reset();
    encoder_.reset();
    muxer_.reset();
  }

  void end_streams() {
    attempt([&] {
      if (!muxer_) return;
      encoder_->finish();
      if (audio_) {
        audio_->write_until(source_.soundtrack->is_last_frame(last_time_) ? HUGE_VAL : end_time_);
        audio_->finish();
      }
      muxer_->finish();
    });
    refusal_ = "it is finished";
  }

  /// In ticks. The containers hold little more; a longer gap is shortened.
  [[nodiscard]] std::int64_t longest_step() const {
    return coding_ == VideoCoding::MotionJpeg ? 50'000 : std::int64_t{1} << 30;
  }

  std::int64_t next_stamp(double time) {
    if (last_stamp_ >= 0 && time <= last_time_) origin_ -= end_time_ - time;  // The source was wound back.
    const std::int64_t step = to_ticks(time - origin_, encoder_->time_base()) - last_stamp_;
    if (step > longest_step()) origin_ += to_seconds(step - longest_step(), encoder_->time_base());
    return last_stamp_ += std::clamp<std::int64_t>(step, 1, longest_step());
  }

  void start(const DecodedFrame& frame) {
    if (frame.index != 0 || source_.live) origin_ = frame.time;
    if (source_.live) previous_.emplace(path_);
    const std::filesystem::path& written = file_ ? file_->written_path() : path_;
    muxer_.emplace(written, coding_ == VideoCoding::MotionJpeg ? "avi" : "mp4", source_.live);
    encoder_.emplace(coding_, source_, frame, *muxer_, complaints_);
    AvOptions settings;
    if (coding_ == VideoCoding::H264) {
      // Fragments need no seeking, and no index that grows in memory for as long as a camera runs.
      const bool fragments = source_.live || !std::filesystem::is_regular_file(written);
      if (source_.soundtrack) audio_.emplace(*source_.soundtrack, *muxer_, origin_, fragments);
      settings.set("movflags", fragments ? "frag_keyframe+delay_moov+default_base_moof" : "faststart");
      if (fragments) settings.set("frag_duration", std::to_string(AV_TIME_BASE));  // The most that a crash loses.
      settings.set("movie_timescale",
                   std::to_string(encoder_->time_base().den));  // The unit of the first frame's delay.
    }
    muxer_->start(settings);
  }

  std::filesystem::path path_;
  VideoCoding coding_;
  VideoInfo source_;
  Complaints complaints_;
  std::optional<AtomicFile> file_;        ///< Unless the source is live.
  std::optional<PreviousFile> previous_;  ///< If it is.
  std::string refusal_;

  std::optional<Muxer> muxer_;
  std::optional<Encoder> encoder_;
  std::optional<AudioTrack> audio_;

  double origin_ = 0;
  double last_time_ = 0;
  double end_time_ = 0;
  std::int64_t last_stamp_ = -1;
};

Recorder::Recorder(const std::filesystem::path& path, const VideoInfo& source) {
  if (!has_writable_video_extension(path))
    fail("cannot write {}: a video's name must end in .mp4 or .avi", path.string());
  state_ = std::make_unique<State>(path, source);
}

Recorder::~Recorder() = default;
void Recorder::write(const DecodedFrame& frame) { state_->write(frame); }
std::filesystem::path Recorder::finish(bool is_whole) { return state_->finish(is_whole); }

}  // namespace saccade::media

#include "media/video/reader.hpp"

#include <algorithm>
#include <chrono>
#include <thread>

#include "media/video/clock.hpp"
#include "media/video/decoder.hpp"
#include "media/video/file_soundtrack.hpp"
#include "media/video/frame_index.hpp"
#include "media/video/frame_maker.hpp"
#include "media/video/names.hpp"
#include "media/video/nvdec.hpp"

namespace saccade::media {
namespace {

std::string source_name(const std::string& source) { return source == "-" ? "stdin" : public_name(source); }

/// Errors from within give the cause only.
template <typename Work>
auto naming(const std::string& source, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    fail("cannot read {}: {}", source_name(source), without_secrets(error.what(), source));
  }
}

}  // namespace

class VideoReader::State {
 public:
  State(std::string source, ReaderOptions options) : source_(std::move(source)), options_(std::move(options)) {
    // An interruption is final, even if the caller's function does not repeat it.
    options_.interrupted = [this, asked = std::move(options_.interrupted)] {
      return interrupted_ = interrupted_ || (asked && asked());
    };
    if (!options_.notify) options_.notify = [](const std::string&) {};
    info_.name = source_name(source_);
    if (const gpu::Device* device = find_device(options_.gpu)) {
      nvdec_ =
          std::make_unique<Nvdec>(*device, FrameMemory(gpu::MemoryPool(*device)), [this](const std::string& cause) {
            options_.notify(fmt::format("decoding {} in software: {}", info_.name, cause));
          });
    }
    const Complaints::Scope scope(complaints_);
    try {
      start();
    } catch (const Error& error) {
      decoder_.reset();
      if (interrupted_) return;
      const std::string cause = error.what();
      const std::string detail = complaints_.first();
      if (detail.empty() || cause.find(detail) != std::string::npos || detail.ends_with(cause)) throw;
      fail("{} ({})", cause, detail);
    }
  }

  ~State() {
    const Complaints::Scope scope(complaints_);
    decoder_.reset();
  }

  std::optional<DecodedFrame> read() {
    if (options_.interrupted()) return std::nullopt;
    if (ahead_) return std::exchange(ahead_, std::nullopt);
    const Complaints::Scope scope(complaints_);
    Picture picture = decoder_ ? decoder_->next() : Picture{};
    if (!picture && decoder_ && info_.live && !interrupted_ && !was_sent_whole()) picture = reconnect();
    // An interruption cuts a packet short. That is no damage, and no frame to hand over.
    if (interrupted_) return std::nullopt;
    // Joining a live stream between key frames always draws complaints.
    if (damage_.empty() && !info_.live) damage_ = complaints_.first();
    if (picture) return make_frame(std::move(picture));
    if (info_.soundtrack) info_.soundtrack->end_after(clock_.time());
    decoder_.reset();
    return std::nullopt;
  }

  const FrameIndex& index() {
    if (!info_.is_seekable) fail("only a file has a length, and frames to seek");
    if (!index_) index_ = FrameIndex::of_packets(source_, options_);
    if (!index_) index_ = FrameIndex::of_frames(source_, options_);
    return *index_;
  }

  void seek(std::int64_t frame) {
    const std::int64_t length = std::ssize(index().times);
    if (frame < 0 || frame > length) fail("it has {} frames, and so no frame {}", length, frame);
    const Complaints::Scope scope(complaints_);
    if (frame == length) {
      frames_ = length;
      ahead_.reset();
      decoder_.reset();
      return;
    }
    const std::int64_t next = ahead_ ? ahead_->index : frames_;
    const std::optional<KeyPacket> key = index_->key_for(frame);
    const bool is_near = decoder_ && next <= frame && (!key || key->stamp <= index_->stamps[next]);
    if (!is_near && !(key && jump(*key, frame))) reopen();
    if (ahead_ && ahead_->index < frame) ahead_.reset();
    for (; frames_ < frame && !options_.interrupted(); ++frames_) {
      const Picture passed = decoder_->next();
      if (!passed) break;
      clock_.advance(*passed.coded, packets().video().time_base);
    }
  }

  [[nodiscard]] const std::string& source() const { return source_; }
  [[nodiscard]] const VideoInfo& info() const { return info_; }
  [[nodiscard]] int reconnections() const { return reconnections_; }

  [[nodiscard]] std::string damage() const {
    if (damage_.empty()) return {};
    return fmt::format("{} is damaged ({}); {} frame{} could be read", info_.name, without_secrets(damage_, source_),
                       frames_, frames_ == 1 ? "" : "s");
  }

 private:
  Packets& packets() { return decoder_->packets(); }

  void start() {
    decoder_.emplace(source_, options_, complaints_, nvdec_.get(), 0);
    const Demuxer& demuxer = packets().demuxer();
    info_.live = demuxer.is_live();
    info_.is_seekable = demuxer.is_repeatable();
    if (options_.keep_audio && packets().audio() != nullptr) keep_audio(*packets().audio());
    Picture picture = decoder_->next();
    AVFormatContext& format = demuxer.format();
    if (!picture) {
      if (demuxer.is_pipe() && std::string_view(format.iformat->name).starts_with("mov")) {
        fail("an MP4 with its index at the end cannot come through a pipe: name the file");
      }
      fail("it has no frame that can be decoded");
    }

    AVStream& video = packets().video();
    const AVRational rate = video.avg_frame_rate.num > 0 && video.avg_frame_rate.den > 0
                                ? video.avg_frame_rate
                                : av().av_guess_frame_rate(&format, &video, picture.coded.get());
    info_.frame_rate = rate.num > 0 && rate.den > 0 ? av_q2d(rate) : 25;
    info_.frames = std::max<std::int64_t>(video.nb_frames, 0);
    const bool timed_by_arrival = info_.live && (format.iformat->flags & AVFMT_NOTIMESTAMPS) != 0;
    if (!timed_by_arrival) info_.time_base = {video.time_base.num, video.time_base.den};
    clock_ = FrameClock(info_.frame_rate, timed_by_arrival);
    ahead_ = make_frame(std::move(picture));
    info_.width = ahead_->view.width;
    info_.height = ahead_->view.height;
  }

  void keep_audio(const AVStream& audio) {
    auto soundtrack = std::make_shared<Soundtrack>(audio);
    if (!soundtrack->open_decoder()) {
      options_.notify(fmt::format("{}: its audio cannot be decoded, and is left out", info_.name));
      return;
    }
    info_.soundtrack = std::move(soundtrack);
    packets().send_audio_to(*info_.soundtrack);
  }

  void open_again(double start) {
    complaints_.chunks = Complaints::Chunks::None;
    decoder_.emplace(source_, options_, complaints_, nvdec_.get(), start);
    const AVStream* const audio = packets().audio();
    if (info_.soundtrack && audio != nullptr && info_.soundtrack->continues_with(*audio)) {
      packets().send_audio_to(*info_.soundtrack);
    }
  }

  /// Goes back to a file's start.
  void reopen() {
    options_.may_split = false;  // Whoever seeks may want only a few frames.
    ahead_.reset();
    clock_.reset();
    frames_ = 0;
    open_again(0);
  }

  /// False where the container or the codec does not get to the frame from that key.
  bool jump(KeyPacket key, std::int64_t frame) {
    reopen();
    Picture picture = packets().skip_to(key) ? decoder_->next() : Picture{};
    const std::int64_t stamp = index_->stamps[frame];
    while (picture && picture.coded->pts < stamp) picture = decoder_->next();
    complaints_.clear();  // They are about references from before the key.
    if (!picture || picture.coded->pts != stamp) return false;
    frames_ = frame;
    ahead_ = make_frame(std::move(picture));
    return true;
  }

  /// Whether a server has said that this was all.
  bool was_sent_whole() {
    return complaints_.chunks == Complaints::Chunks::Finished && !packets().demuxer().is_playlist();
  }

  /// The first picture of a new connection. Empty after an interruption, or where a broadcast is over.
  Picture reconnect() {
    std::string cause = decoder_->ending();
    options_.notify(fmt::format("lost {} ({}); reconnecting", info_.name, cause));
    const double lost_at = steady_seconds();
    for (double pause = 0.1;; pause = std::min(2 * pause, 2.0)) {
      decoder_.reset();
      if (steady_seconds() - lost_at >= options_.reconnect_for) {
        fail("it was lost, and did not come back in {} s ({})", options_.reconnect_for, cause);
      }
      for (const double until = steady_seconds() + pause; steady_seconds() < until;) {
        if (options_.interrupted()) return {};
        std::this_thread::sleep_for(std::chrono::milliseconds(20));
      }
      try {
        open_again(clock_.resume());
        if (packets().demuxer().is_playlist() && !packets().demuxer().is_live()) return {};
        if (Picture picture = decoder_->next()) {
          ++reconnections_;
          options_.notify(fmt::format("{} is back", info_.name));
          return picture;
        }
        cause = decoder_->ending();
      } catch (const Error& error) {
        cause = error.what();
      }
    }
  }

  DecodedFrame pixels_of(Picture picture, Turn turn) {
    if (picture.frame) return std::move(*picture.frame);
    if (picture.coded->format != AV_PIX_FMT_CUDA) return maker_.make(std::move(picture.coded), turn);
    DecodedFrame frame = nvdec_->start_copy(*picture.coded, turn);
    decoder_->work_ahead();  // The engine need not wait for the copy.
    nvdec_->finish_copy();
    return frame;
  }

  DecodedFrame make_frame(Picture picture) {
    AVStream& video = packets().video();
    clock_.advance(*picture.coded, video.time_base);
    const Turn turn = turn_of(*picture.coded, turn_of(video));
    const AVRational stated =
        av().av_guess_sample_aspect_ratio(&packets().demuxer().format(), &video, picture.coded.get());
    const double aspect = stated.num > 0 ? av_q2d(turn.transpose ? av_inv_q(stated) : stated) : 1;
    DecodedFrame frame = with_square_pixels(pixels_of(std::move(picture), turn), aspect);
    frame.index = frames_++;
    frame.time = clock_.time();
    frame.duration = clock_.duration();
    return frame;
  }

  std::string source_;
  ReaderOptions options_;
  bool interrupted_ = false;
  VideoInfo info_;
  Complaints complaints_;
  std::unique_ptr<Nvdec> nvdec_;
  std::optional<Decoder> decoder_;
  FrameMaker maker_;
  FrameClock clock_;
  std::optional<DecodedFrame> ahead_;
  std::optional<FrameIndex> index_;
  std::string damage_;
  std::int64_t frames_ = 0;
  int reconnections_ = 0;
};

VideoReader::VideoReader(const std::string& source, ReaderOptions options)
    : state_(naming(source, [&] { return std::make_unique<State>(source, std::move(options)); })) {}

VideoReader::~VideoReader() = default;

std::optional<DecodedFrame> VideoReader::read() {
  return naming(state_->source(), [&] { return state_->read(); });
}

std::span<const double> VideoReader::frame_times() {
  return naming(state_->source(), [&] { return std::span<const double>(state_->index().times); });
}

void VideoReader::seek(std::int64_t frame) {
  naming(state_->source(), [&] { state_->seek(frame); });
}

VideoInfo VideoReader::info_with_own_sound() const {
  VideoInfo info = state_->info();
  if (info.soundtrack && info.is_seekable) {
    info.soundtrack = naming(state_->source(), [&] { return open_soundtrack(state_->source()); });
  }
  return info;
}

const VideoInfo& VideoReader::info() const { return state_->info(); }
std::string VideoReader::damage() const { return state_->damage(); }
int VideoReader::reconnections() const { return state_->reconnections(); }

}  // namespace saccade::media

#include "media/video/decoder.hpp"

#include <algorithm>
#include <limits>

#include "core/parallel.hpp"

namespace saccade::media {
namespace {

constexpr int kMaxFramePixels = 8192 * 8192;

void open_decoder(AVCodecContext& codec, const AVCodecParameters& coding, AVRational time_base) {
  av_check(av().avcodec_parameters_to_context(&codec, &coding));
  codec.pkt_timebase = time_base;
  codec.max_pixels = kMaxFramePixels;
  codec.flags |= AV_CODEC_FLAG_UNALIGNED;  // Else a crop on the left is not made in full.
  av_check(av().avcodec_open2(&codec, codec.codec, nullptr));
}

/// By its header, and infinite where that does not tell.
double likely_frames(const Packets& packets) {
  const std::int64_t duration = packets.demuxer().format().duration;
  const double frames = to_seconds(duration, {1, AV_TIME_BASE}) * av_q2d(packets.video().avg_frame_rate);
  return duration > 0 && frames > 0 ? frames : std::numeric_limits<double>::infinity();
}

bool repays_nvdec(const Packets& packets) {
  // The driver starts one decoder at a time. Meanwhile each core would decode about so many.
  constexpr double kPixelsForEachCore = 16e6;
  constexpr int kMostCores = 16;  // FFmpeg gives one stream no more.
  const AVCodecParameters& coding = *packets.video().codecpar;
  const double pixels = likely_frames(packets) * std::max(coding.width * coding.height, 1);
  return !packets.demuxer().is_repeatable() || pixels >= kPixelsForEachCore * std::min(usable_cores(), kMostCores);
}

bool repays_splitting(const Packets& packets) {
  // One engine decodes so many in the time that it takes to start the others.
  constexpr double kFewestFrames = 300;
  return packets.demuxer().is_repeatable() && likely_frames(packets) >= kFewestFrames;
}

}  // namespace

Decoder::Decoder(const std::string& source, const ReaderOptions& options, Complaints& complaints, Nvdec* nvdec,
                 double start)
    : complaints_(complaints), nvdec_(nvdec), threads_(options.threads), packets_(source, options, complaints, start) {
  const AVStream& video = packets_.video();
  const AVCodecParameters& coding = *video.codecpar;
  if (std::int64_t{coding.width} * coding.height > kMaxFramePixels) {
    fail("it has {}x{} pixels; the limit is {} megapixels", coding.width, coding.height, kMaxFramePixels / 1'000'000);
  }
  if (nvdec_ != nullptr && (!options.short_in_software || repays_nvdec(packets_))) {
    codec_ = nvdec_->open_codec(coding, packets_.demuxer().is_live(),
                                [&](AVCodecContext& codec) { open_decoder(codec, coding, video.time_base); });
  }
  if (!codec_) {
    turn_to_software();
    return;
  }
  const gpu::Device& device = nvdec_->device();
  engine_use_.emplace(device);
  if (!options.may_split || !repays_splitting(packets_)) return;
  if (const int engines = nvdec_engines(device); engines > EngineUse::count_on(device)) {
    split_.emplace(device, engines, video, open_decoder);
    codec_.reset();
  }
}

void Decoder::turn_to_software() {
  split_.reset();
  engine_use_.reset();
  const AVCodecParameters& coding = *packets_.video().codecpar;
  const AVCodec* const codec = av().avcodec_find_decoder(coding.codec_id);
  if (codec == nullptr) fail("this FFmpeg has no decoder for its video ({})", av().avcodec_get_name(coding.codec_id));
  nvdec_ = nullptr;
  is_draining_ = false;
  codec_ = own(av().avcodec_alloc_context3(codec));
  complaints_.listen_to(*codec_);
  codec_->thread_count = threads_;
  // Each thread that works on a frame of its own delays the output by a frame.
  if (packets_.demuxer().is_live() && coding.width * coding.height <= 1920 * 1088)
    codec_->thread_type = FF_THREAD_SLICE;
  open_decoder(*codec_, coding, packets_.video().time_base);
}

void Decoder::work_ahead() {
  if (!packets_.demuxer().is_live() && !packets_.demuxer().is_pipe()) ahead_ = next();
}

Picture Decoder::next() {
  if (ahead_) return std::exchange(ahead_, {});
  Picture picture{own(av().av_frame_alloc())};
  for (int errors = 0; errors < kMaxErrorsInARow;) {
    const int status = receive(picture);
    if (status >= 0) {
      const AVFrame& frame = *picture.coded;
      if (nvdec_ == nullptr && handover_.was_shown(frame)) continue;
      if (frame.decode_error_flags != 0 || (frame.flags & AV_FRAME_FLAG_CORRUPT) != 0) {
        complaints_.add("a frame is incomplete");
      }
      return picture;
    }
    if (status == AVERROR_EOF || (status == AVERROR(EAGAIN) && is_draining_)) break;
    if (status == AVERROR(EAGAIN)) {
      Av<AVPacket> again = nvdec_ == nullptr ? handover_.next_packet() : nullptr;
      send(again ? std::move(again) : packets_.next());
      errors = 0;
    } else {
      complaints_.add(av_error_text(status));
      ++errors;
    }
  }
  return {};
}

int Decoder::receive(Picture& picture) {
  if (nvdec_ != nullptr) {
    if (const std::optional<int> status =
            split_ ? split_->receive(picture) : nvdec_->receive(*codec_, *picture.coded)) {
      if (*status >= 0) handover_.note_shown(*picture.coded);
      return *status;
    }
    if (split_) nvdec_->give_way(split_->failure());
    turn_to_software();
  }
  return av().avcodec_receive_frame(codec_.get(), picture.coded.get());
}

/// Null tells the codec to give up the frames that it holds.
void Decoder::send(Av<AVPacket> packet) {
  is_draining_ = !packet;
  if (nvdec_ == nullptr) {
    if (!packet) handover_.prepare_end(*codec_);
    if (const int sent = Handover::send(*codec_, packet.get()); sent < 0) complaints_.add(av_error_text(sent));
    return;
  }
  const AVPacket* const kept =
      packet ? &handover_.keep(std::move(packet), split_ ? SplitDecoder::kMostBytesAhead : 0) : nullptr;
  // NVDEC would hide damage in a way of its own. A live source is damaged too often to leave it for that.
  if (kept != nullptr && !packets_.demuxer().is_live() && !complaints_.first().empty()) {
    nvdec_->give_way("it is damaged");
    turn_to_software();
  } else if (split_) {
    split_->send(kept);
  } else if (!nvdec_->send(*codec_, kept)) {
    turn_to_software();
  }
}

}  // namespace saccade::media

#include "media/video/soundtrack.hpp"

namespace saccade::media {
namespace {

constexpr std::size_t kMaxWaitingAudio = std::size_t{64} << 20;

}  // namespace

Soundtrack::Soundtrack(const AVStream& stream) : parameters_(copy_of(*stream.codecpar)), time_base_(stream.time_base) {}

Av<AVCodecContext> Soundtrack::open_decoder() const {
  const AVCodec* const codec = av().avcodec_find_decoder(parameters_->codec_id);
  if (codec == nullptr || parameters_->sample_rate <= 0 || parameters_->ch_layout.nb_channels <= 0) return nullptr;
  Av<AVCodecContext> decoder = own(av().avcodec_alloc_context3(codec));
  av_check(av().avcodec_parameters_to_context(decoder.get(), parameters_.get()));
  decoder->pkt_timebase = time_base_;
  if (av().avcodec_open2(decoder.get(), nullptr, nullptr) < 0) return nullptr;
  return decoder;
}

bool Soundtrack::continues_with(const AVStream& stream) const {
  const AVCodecParameters& other = *stream.codecpar;
  return other.codec_id == parameters_->codec_id && other.sample_rate == parameters_->sample_rate &&
         other.ch_layout.nb_channels == parameters_->ch_layout.nb_channels &&
         av_cmp_q(stream.time_base, time_base_) == 0;
}

void Soundtrack::add(Av<AVPacket> packet) {
  const std::lock_guard lock(mutex_);
  bytes_ += footprint(*packet);
  packets_.push_back(std::move(packet));
  while (bytes_ > kMaxWaitingAudio) take_oldest();
}

Av<AVPacket> Soundtrack::take_before(double time) {
  const std::lock_guard lock(mutex_);
  if (packets_.empty() || static_cast<double>(packets_.front()->pts) * av_q2d(time_base_) >= time) return nullptr;
  return take_oldest();
}

Av<AVPacket> Soundtrack::take_oldest() {
  Av<AVPacket> packet = std::move(packets_.front());
  packets_.pop_front();
  bytes_ -= footprint(*packet);
  return packet;
}

bool Soundtrack::is_empty() {
  const std::lock_guard lock(mutex_);
  return packets_.empty();
}

void Soundtrack::end_after(double time) {
  const std::lock_guard lock(mutex_);
  last_frame_ = time;
}

bool Soundtrack::is_last_frame(double time) {
  const std::lock_guard lock(mutex_);
  return last_frame_ == time;
}

}  // namespace saccade::media

#pragma once

#include <deque>
#include <mutex>
#include <optional>

#include "media/video/ffmpeg.hpp"

namespace saccade::media {

/// A source's audio packets, on their way from its reader to a writer on any thread. They do not travel with the
/// frames, which may be dropped. Their times count from the same start as the frames'.
class Soundtrack {
 public:
  explicit Soundtrack(const AVStream& stream);
  virtual ~Soundtrack() = default;

  [[nodiscard]] const AVCodecParameters& parameters() const { return *parameters_; }
  [[nodiscard]] AVRational time_base() const { return time_base_; }
  /// Null if the audio's header is damaged, or its coding unknown.
  [[nodiscard]] Av<AVCodecContext> open_decoder() const;
  /// Whether the packets of `stream`, from a later connection, can follow those so far.
  [[nodiscard]] bool continues_with(const AVStream& stream) const;

  /// The oldest packets give way if nobody takes them.
  void add(Av<AVPacket> packet);
  /// The next packet, if it starts before `time`.
  virtual Av<AVPacket> take_before(double time);

  /// Notes that the source was read to its end, and the time of its last frame.
  void end_after(double time);
  /// Whether the source has no frame after the one at this time.
  [[nodiscard]] virtual bool is_last_frame(double time);

 protected:
  [[nodiscard]] bool is_empty();

 private:
  Av<AVPacket> take_oldest();

  Av<AVCodecParameters> parameters_;
  AVRational time_base_;
  std::mutex mutex_;
  std::deque<Av<AVPacket>> packets_;
  std::size_t bytes_ = 0;
  std::optional<double> last_frame_;
};

}  // namespace saccade::media

#include "media/video/file_soundtrack.hpp"

#include <algorithm>
#include <cmath>

#include "media/video/packets.hpp"

namespace saccade::media {
namespace {

/// Whoever reads the frames is told of any damage, so the complaints go nowhere.
struct OpenFile {
  explicit OpenFile(const std::string& file) {
    const Complaints::Scope scope(complaints);
    packets.emplace(file, options, complaints, 0);
  }

  ReaderOptions options{.interrupted = [] { return false; }};
  Complaints complaints;
  std::optional<Packets> packets;
};

class FileSoundtrack final : public Soundtrack {
 public:
  explicit FileSoundtrack(std::unique_ptr<OpenFile> file)
      : Soundtrack(*file->packets->audio()), file_(std::move(file)) {
    file_->packets->send_audio_to(*this);
  }

  Av<AVPacket> take_before(double time) override {
    while (is_empty() && pass_frame()) continue;
    return Soundtrack::take_before(time);
  }

  bool is_last_frame(double time) override {
    constexpr double kRounding = 1e-6;
    while (latest_frame_ <= time + kRounding) {
      if (!pass_frame()) return true;
    }
    return false;
  }

 private:
  /// Adds the sound that comes before the next frame. False at the end.
  bool pass_frame() {
    const Complaints::Scope scope(file_->complaints);
    const Av<AVPacket> packet = file_->packets->next();
    if (!packet) return false;
    const std::int64_t stamp = packet->pts != AV_NOPTS_VALUE ? packet->pts : packet->dts;
    latest_frame_ = std::max(latest_frame_, to_seconds(stamp, file_->packets->video().time_base));
    return true;
  }

  std::unique_ptr<OpenFile> file_;
  double latest_frame_ = -HUGE_VAL;
};

}  // namespace

std::unique_ptr<Soundtrack> open_soundtrack(const std::string& file) {
  auto opened = std::make_unique<OpenFile>(file);
  return opened->packets->audio() != nullptr ? std::make_unique<FileSoundtrack>(std::move(opened)) : nullptr;
}

}  // namespace saccade::media

// Stands in for video/ and display/ where SACCADE_VIDEO is off, so that callers need no conditions.

#include "core/error.hpp"
#include "media/display/display.hpp"
#include "media/video/names.hpp"
#include "media/video/writer.hpp"

namespace saccade::media {
namespace {

[[noreturn]] void refuse_video(std::string_view action) {
  fail("cannot {}: this build has no video (SACCADE_VIDEO is off)", action);
}

}  // namespace

class VideoReader::State {};
class Recorder::State {};

VideoReader::VideoReader(const std::string& source, ReaderOptions /*options*/) {  // NOLINT(performance-*)
  refuse_video("read " + public_name(source));
}
VideoReader::~VideoReader() = default;
const VideoInfo& VideoReader::info() const { refuse_video("read"); }
VideoInfo VideoReader::info_with_own_sound() const { refuse_video("read"); }
std::optional<DecodedFrame> VideoReader::read() { refuse_video("read"); }
std::span<const double> VideoReader::frame_times() { refuse_video("read"); }
void VideoReader::seek(std::int64_t /*frame*/) { refuse_video("read"); }
std::string VideoReader::damage() const { refuse_video("read"); }
int VideoReader::reconnections() const { refuse_video("read"); }

Recorder::Recorder(const std::filesystem::path& path, const VideoInfo& /*source*/) {
  refuse_video("write " + path.string());
}
Recorder::~Recorder() = default;
void Recorder::write(const DecodedFrame& /*frame*/) { refuse_video("write"); }
std::filesystem::path Recorder::finish(bool /*is_whole*/) { refuse_video("write"); }

std::unique_ptr<Display> open_display(const std::string& /*where*/, int /*sources*/) { refuse_video("show pictures"); }

}  // namespace saccade::media

#include "media/picture_reader.hpp"

#include <algorithm>
#include <mutex>
#include <utility>

#include "core/fair_semaphore.hpp"
#include "core/trace.hpp"
#include "media/pictures/nvjpeg.hpp"
#include "media/upright.hpp"

namespace saccade::media {
namespace {

/// Whether a JPEG is for cores that the engines leave idle. The two round differently, so this goes by the file alone,
/// and never by which happens to be free.
bool is_for_the_cores(std::string_view bytes, int cores) {
  // They check the files, run the lanes and serve requests. Sharing them would lengthen every wait.
  constexpr int kCoresThatFeedTheEngines = 16;
  constexpr int kCoresAsFastAsTheEngines = 50;
  const std::uint64_t spare = std::max(cores - kCoresThatFeedTheEngines, 0);
  constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;  // Scatters sizes that are alike.
  return (bytes.size() * kGoldenRatio >> 32) % (spare + kCoresAsFastAsTheEngines) < spare;
}

/// The rest are for the threads that feed the engines and the network. A whole batch waits while one of those does.
int cores_for_files(int cores) { return cores - cores / 5; }

DecodedFrame decode_in_software(std::string_view bytes, std::string_view name, std::uint64_t max_pixels) {
  auto picture = std::make_shared<const Image>(decode_within(bytes, name, max_pixels));
  return {.view = picture->view(), .owner = picture};
}

}  // namespace

class PictureReader::State {
 public:
  State(int gpu, std::function<void(const std::string&)> notify, int cores)
      : gpu_(gpu), cores_(cores), free_cores_(cores_for_files(cores)), notify_(std::move(notify)) {}

  DecodedFrame decode(std::string_view bytes, std::string_view name, std::uint64_t max_pixels) {
    if (!bytes.starts_with("\xff\xd8") || !has_engines()) return decode_in_software(bytes, name, max_pixels);
    if (std::optional<DecodedFrame> frame = decode_on_gpu(bytes, max_pixels)) return std::move(*frame);
    return decode_in_software(bytes, name, max_pixels);
  }

  /// The first call starts them.
  bool has_engines() {
    const std::lock_guard lock(mutex_);
    try {
      if (const gpu::Device* device = find_device(std::exchange(gpu_, -1))) {
        frames_.emplace(*device);
        engines_ = JpegEngines::of(*device);
      }
    } catch (const Error& error) {
      tell_once(error);
    }
    return engines_ != nullptr;
  }

 private:
  std::optional<DecodedFrame> decode_on_gpu(std::string_view bytes, std::uint64_t max_pixels) try {
    if (is_for_the_cores(bytes, cores_)) return std::nullopt;
    const std::optional<PlainJpeg> jpeg = inspect(bytes);
    if (!jpeg || static_cast<std::uint64_t>(jpeg->width) * jpeg->height > max_pixels) return std::nullopt;
    return engines_->decode(bytes, *jpeg, *frames_);
  } catch (const Error& error) {
    const std::lock_guard lock(mutex_);
    tell_once(error);
    return std::nullopt;
  }

  std::optional<PlainJpeg> inspect(std::string_view bytes) {
    const std::lock_guard core(free_cores_);
    const trace::Span span("check JPEG");
    return inspect_jpeg(bytes);
  }

  void tell_once(const Error& error) {
    if (notify_) std::exchange(notify_, nullptr)(fmt::format("decoding JPEG in software: {}", error.what()));
  }

  std::mutex mutex_;
  int gpu_;  ///< -1 once it has been tried.
  int cores_;
  FairSemaphore free_cores_;
  std::function<void(const std::string&)> notify_;
  JpegEngines* engines_ = nullptr;
  std::optional<gpu::MemoryPool> frames_;
};

PictureReader::PictureReader(int gpu, std::function<void(const std::string&)> notify, int cores)
    : state_(std::make_unique<State>(gpu, std::move(notify), cores)) {}

PictureReader::~PictureReader() = default;

bool PictureReader::start_engines() const { return state_->has_engines(); }

DecodedFrame PictureReader::read(const std::filesystem::path& path) const {
  return decode(read_image_file(path), path.native());
}

DecodedFrame PictureReader::decode(std::string_view bytes, std::string_view name, std::uint64_t max_pixels) const {
  return state_->decode(bytes, name, max_pixels);
}

int threads_for_engines(int cores) {
  constexpr int kThreadsForEachCore = 4;
  // Enough for every decoder's batch, and for as many files being checked.
  constexpr int kMostThreads = 64;
  return std::max(std::min(kThreadsForEachCore * cores, kMostThreads), cores);
}

}  // namespace saccade::media

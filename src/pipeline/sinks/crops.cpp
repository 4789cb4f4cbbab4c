// Each result as a picture of its own: DIR/LABEL/STEM_1.jpg and so on, best first.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/trace.hpp"
#include "media/codecs.hpp"
#include "media/convert.hpp"
#include "pipeline/sinks/frame_files.hpp"

namespace saccade::pipeline {
namespace {

constexpr std::string_view kCropExtension = ".jpg";
constexpr int kCropChannels = 3;

/// A label comes from a model's file, and must stay one name inside the folder.
std::string folder_for(std::string label) {
  constexpr std::size_t kLongestName = 255;
  label.resize(std::clamp<std::size_t>(label.size(), 1, kLongestName), '_');
  std::ranges::replace_if(
      label, [](unsigned char letter) { return letter == '/' || letter < ' '; }, '_');
  if (label[0] == '.') label[0] = '_';
  return label;
}

/// All pixels that the box touches, and at least one. Only those are converted, and fetched from a GPU.
Image crop_of(const media::DecodedFrame& frame, const Box& box) {
  const auto span = [](float from, float to, int size) {
    const int first = std::clamp(static_cast<int>(from), 0, size - 1);
    return std::pair(first, std::clamp(static_cast<int>(std::ceil(to)) - first, 1, size - first));
  };
  const auto [left, width] = span(box[0], box[2], frame.view.width);
  const auto [top, height] = span(box[1], box[3], frame.view.height);
  const int odd_column = left % 2;
  const int odd_row = top % 2;
  Image crop =
      media::to_rgb(media::window_of(frame, {left - odd_column, top - odd_row, width + odd_column, height + odd_row}));
  const std::size_t row_bytes = std::size_t{kCropChannels} * width;
  for (std::size_t y = 0; y < static_cast<std::size_t>(height); ++y) {
    std::memmove(&crop.pixels[y * row_bytes], &crop.pixels[((y + odd_row) * crop.width + odd_column) * kCropChannels],
                 row_bytes);
  }
  crop.pixels.resize(row_bytes * height);
  return {width, height, std::move(crop.pixels)};
}

/// Turned upright by bilinear sampling, and black where it leaves the picture.
Image crop_of(const Image& picture, const TurnedBox& box) {
  const float diagonal = std::hypot(static_cast<float>(picture.width), static_cast<float>(picture.height));
  const auto side = [&](float length) {
    return std::max(static_cast<int>(std::lround(std::fmin(length, diagonal))), 1);
  };
  Image crop{side(box.width), side(box.height)};
  crop.pixels.resize(std::size_t{kCropChannels} * crop.width * crop.height);
  const float cosine = std::cos(box.angle);
  const float sine = std::sin(box.angle);
  std::uint8_t* out = crop.pixels.data();
  for (int row = 0; row < crop.height; ++row) {
    for (int column = 0; column < crop.width; ++column, out += kCropChannels) {
      const float along = static_cast<float>(2 * column + 1 - crop.width) / 2;
      const float across = static_cast<float>(2 * row + 1 - crop.height) / 2;
      const float x = box.centre.x + along * cosine - across * sine - 0.5F;
      const float y = box.centre.y + along * sine + across * cosine - 0.5F;
      if (!(x > -1 && y > -1 && x < static_cast<float>(picture.width) && y < static_cast<float>(picture.height)))
        continue;
      const int left = static_cast<int>(std::floor(x));
      const int top = static_cast<int>(std::floor(y));
      for (int channel = 0; channel < kCropChannels; ++channel) {
        const auto at = [&](int right, int down) {
          const std::size_t line = std::clamp(top + down, 0, picture.height - 1);
          const std::size_t pixel = line * picture.width + std::clamp(left + right, 0, picture.width - 1);
          return static_cast<float>(picture.pixels[pixel * kCropChannels + channel]);
        };
        const auto between = [&](int down) { return std::lerp(at(0, down), at(1, down), x - std::floor(x)); };
        out[channel] = static_cast<std::uint8_t>(std::lround(std::lerp(between(0), between(1), y - std::floor(y))));
      }
    }
  }
  return crop;
}

class CropsOutput final : public Output {
 public:
  explicit CropsOutput(const Destination& to)
      : folder_(to.path),
        overwrite_(to.files.overwrites()),
        stems_(to),
        earlier_(folder_, true, std::bind_front(&CropsOutput::stem_of_file, this), to.files),
        was_empty_(std::filesystem::is_empty(folder_)) {}

  /// A frame without results has no file, so only the loss of all can be seen.
  [[nodiscard]] bool holds(const Item& /*item*/) const override { return !was_empty_; }

  void render(Frame& frame, std::string& /*text*/) override {
    const trace::Span span("crops");
    const Results& results = frame.results;
    const Image whole = results.turned_boxes && !results.empty() ? media::to_rgb(frame) : Image();
    const bool is_yuv = frame.view.format >= PixelFormat::Nv12;
    const std::string stem = stems_.of(frame);
    std::vector<std::filesystem::path> paths;
    for (std::size_t row = 0; row < results.size(); ++row) {
      paths.push_back(folder_ / folder_for(label_of(results, row)) /
                      fmt::format("{}_{}{}", stem, row + 1, kCropExtension));
      const Image crop =
          results.turned_boxes ? crop_of(whole, results.turned_boxes[row]) : crop_of(frame, results.boxes[row]);
      media::write_image_file(paths.back(), crop, overwrite_, is_yuv ? media::Chroma::Halved : media::Chroma::Full);
    }
    earlier_.replace(stem, paths);
  }

  void end_sequence(const Item& item, bool is_whole, std::string& /*text*/) override {
    if (is_whole && item.is_video) earlier_.remove_rest_of(stems_.of(item));
  }

 private:
  [[nodiscard]] std::optional<std::string> stem_of_file(const std::string& below) const {
    const std::size_t slash = below.find('/');
    if (slash == std::string::npos || !below.ends_with(kCropExtension)) return std::nullopt;
    const auto stem = without_number(below.substr(slash + 1, below.size() - slash - 1 - kCropExtension.size()));
    return stem && stems_.is_taken(*stem) ? stem : std::nullopt;
  }

  std::filesystem::path folder_;
  bool overwrite_;
  FrameStems stems_;
  EarlierFiles earlier_;
  bool was_empty_;
};

}  // namespace

std::unique_ptr<Output> crops_output(const Destination& to) { return std::make_unique<CropsOutput>(to); }

}  // namespace saccade::pipeline

#include "pipeline/building/samples.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "core/error.hpp"
#include "core/hash.hpp"
#include "core/npy.hpp"
#include "engine/names.hpp"
#include "engine/profile.hpp"
#include "media/formats.hpp"
#include "media/video/reader.hpp"
#include "saccade/video.hpp"

namespace saccade::pipeline {
namespace {

namespace fs = std::filesystem;
using tasks::Tensors;

/// With fewer, neither the ranges nor the agreement mean much.
constexpr std::size_t kFewestSamples = 8;
/// More pictures hardly move the ranges, and each costs time and memory. Small inputs may have more.
constexpr std::int64_t kMostLargeSamples = 64;
constexpr std::int64_t kMostSmallSamples = 192;
constexpr std::int64_t kElementsOfSamples = std::int64_t{1} << 25;
constexpr std::size_t kHeldOutEvery = 3;
/// A lens cap's noise, or a JPEG's, stays within so many grey levels.
constexpr int kRangeOfBlank = 16;

std::size_t most_samples(const std::vector<Shape>& shapes) {
  std::int64_t elements = 1;
  for (const Shape& shape : shapes) elements += element_count(shape);
  return std::clamp(kElementsOfSamples / elements, kMostLargeSamples, kMostSmallSamples);
}

/// At most `most` of the numbers below `count`.
std::vector<std::size_t> evenly_spread(std::size_t count, std::size_t most) {
  std::vector<std::size_t> chosen(std::min(count, most));
  for (std::size_t k = 0; k < chosen.size(); ++k) chosen[k] = k * count / chosen.size();
  return chosen;
}

/// In order, without hidden ones.
std::vector<fs::path> files_in(const fs::path& path) {
  std::error_code error;
  if (fs::is_regular_file(path, error)) return {path};
  std::vector<fs::path> files;
  for (fs::recursive_directory_iterator entry(path, error); !error && entry != fs::end(entry); entry.increment(error)) {
    if (entry->path().filename().native().starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (std::error_code dangling; !entry->is_directory(dangling)) {
      files.push_back(entry->path());
    }
  }
  if (error) fail("cannot read {} to calibrate on: {}", path.string(), error.message());
  std::ranges::sort(files);
  return files;
}

bool names_array(const fs::path& path) { return media::has_extension(path, {".npy"}); }

bool is_blank(const Image& picture) {
  for (std::size_t at = 0; at < picture.pixels.size(); ++at) {
    if (std::abs(picture.pixels[at] - picture.pixels[at % 3]) > kRangeOfBlank) return false;
  }
  return true;
}

bool is_blank(const Tensor& tensor) {
  const auto step = static_cast<std::ptrdiff_t>(size_of(tensor.dtype));
  return tensor.bytes.empty() || std::equal(tensor.bytes.begin() + step, tensor.bytes.end(), tensor.bytes.begin());
}

template <typename Bytes>
std::string hash_of(const Bytes& bytes) {
  return content_hash(std::as_bytes(std::span(bytes)));
}

/// Deals samples into those to calibrate on and those to hold out. All that one picture gives go the same way.
class Dealer {
 public:
  Dealer(const fs::path& path, std::string_view kind) : path_(path), kind_(kind) {}

  /// Whether a picture or array is worth a sample.
  bool admits(bool is_blank, const std::string& hash) {
    const bool is_new = !is_blank && hashes_.insert(hash).second;
    if (!is_new) ++(is_blank ? blank_ : repeated_);
    return is_new;
  }

  void deal(std::vector<Tensors> samples) {
    if (samples.empty()) return void(++empty_);
    std::ranges::move(samples,
                      std::back_inserter(dealt_++ % kHeldOutEvery == 1 ? samples_.held_out : samples_.calibration));
  }

  tasks::Samples finish(const EngineOptions& options) && {
    std::string passed_over;
    for (const auto& [count, what] :
         {std::pair{blank_, "blank"}, {repeated_, "repeated"}, {empty_, "with nothing to crop"}}) {
      if (count > 0) passed_over += fmt::format("{}{} {}", passed_over.empty() ? "" : ", ", count, what);
    }
    if (dealt_ < kFewestSamples) {
      fail("calibration needs at least {} different {}, and {} has {}{}", kFewestSamples, kind_, path_.string(), dealt_,
           passed_over.empty() ? "" : ", besides " + passed_over);
    }
    if (!passed_over.empty())
      engine::notify(options, fmt::format("passing over {} of {}: {}", kind_, path_.string(), passed_over));
    return std::move(samples_);
  }

 private:
  const fs::path& path_;
  std::string_view kind_;
  tasks::Samples samples_;
  std::set<std::string> hashes_;
  std::size_t dealt_ = 0;
  int blank_ = 0;
  int repeated_ = 0;
  int empty_ = 0;
};

/// The samples in an array: it is one, with or without its first axis, or several along that.
std::vector<Tensor> items_of(const fs::path& path, const graph::Port& port, const Shape& shape, std::size_t most,
                             const EngineOptions& options) {
  const Tensor array = engine::fitted_to(port, read_npy(path), path.string(), options);
  Shape own = array.shape;
  if (own.size() + 1 == shape.size()) own.insert(own.begin(), 1);
  if (own.empty() || own.size() != shape.size() || !std::equal(own.begin() + 1, own.end(), shape.begin() + 1) ||
      own[0] == 0 || shape[0] == 0 || own[0] % shape[0] != 0) {
    fail("{} holds {}, and input '{}' takes {}", path.string(), to_string(array.shape), port.name, to_string(shape));
  }
  const auto count = static_cast<std::size_t>(own[0] / shape[0]);
  const std::size_t bytes = array.bytes.size() / count;
  std::vector<Tensor> items;
  for (const std::size_t item : evenly_spread(count, most)) {
    items.push_back({array.dtype, shape, {array.bytes.data() + item * bytes, array.bytes.data() + (item + 1) * bytes}});
    if (!std::ranges::all_of(items.back().floats(), [](float value) { return std::isfinite(value); })) {
      fail("{} holds values that are not finite", path.string());
    }
  }
  return items;
}

}  // namespace

CalibrationSource::CalibrationSource(fs::path path, const engine::ModelFile& model, FileLedger& files)
    : path_(std::move(path)), model_(model) {
  Paths arrays;
  for (const fs::path& file : files_in(path_)) {
    Paths* kind = media::names_picture(file)                           ? &pictures_
                  : names_array(file)                                  ? &arrays
                  : media::names_video(file.string()) || file == path_ ? &videos_
                                                                       : nullptr;
    if (kind != nullptr) files.will_read(kind->emplace_back(file));
  }
  if (!pictures_.empty() || !videos_.empty()) return;
  if (arrays.empty() || model.inputs().empty())
    fail("{} holds no pictures, videos or .npy files to calibrate on", path_.string());
  if (model.inputs().size() == 1) arrays_ = {arrays};
  while (arrays_.size() < model.inputs().size()) {
    const fs::path folder = path_ / fs::path(model.inputs()[arrays_.size()].name).relative_path();
    Paths& own = arrays_.emplace_back();
    std::ranges::copy_if(arrays, std::back_inserter(own),
                         [&](const fs::path& file) { return file.parent_path() == folder; });
    if (own.empty() || own.size() != arrays_[0].size()) {
      fail(
          "{} has the inputs {}, so {} needs a folder for each, called like it and with as many .npy files as the "
          "others",
          model.path().string(), engine::names_of(model.inputs()), path_.string());
    }
  }
}

void CalibrationSource::settle_sizes(EngineOptions& options) const {
  for (std::size_t input = 0; input < arrays_.size(); ++input) {
    const graph::Port& port = model_.inputs()[input];
    Shape shape = read_npy(arrays_[input][0]).shape;
    if (shape.size() + 1 == port.shape.size()) shape.insert(shape.begin(), 1);
    if (!shape.empty()) shape[0] = port.shape.empty() ? 1 : std::max<std::int64_t>(port.shape[0], 1);
    if (!port.has_shape || !is_bounded(port.shape)) options.shapes.emplace(port.name, shape);
  }
}

tasks::Samples CalibrationSource::read_arrays(const std::vector<Shape>& shapes, const EngineOptions& options) const {
  Dealer dealer(path_, "samples");
  const std::vector<std::size_t> files = evenly_spread(arrays_[0].size(), most_samples(shapes));
  for (const std::size_t file : files) {
    std::vector<Tensors> samples;
    for (std::size_t input = 0; input < shapes.size(); ++input) {
      const fs::path& path = arrays_[input][file];
      std::vector<Tensor> items =
          items_of(path, model_.inputs()[input], shapes[input], most_samples(shapes) / files.size(), options);
      if (input == 0) samples.resize(items.size());
      if (items.size() != samples.size())
        fail("{} holds other samples than {}", path.string(), arrays_[0][file].string());
      for (std::size_t item = 0; item < items.size(); ++item) samples[item].push_back(std::move(items[item]));
    }
    for (Tensors& sample : samples) {
      std::string hashes;
      for (const Tensor& tensor : sample) hashes += hash_of(tensor.bytes);
      const bool are_blank = std::ranges::all_of(sample, [](const Tensor& tensor) { return is_blank(tensor); });
      if (dealer.admits(are_blank, hashes)) dealer.deal({std::move(sample)});
    }
  }
  return std::move(dealer).finish(options);
}

tasks::Samples CalibrationSource::read_pictures(tasks::SampleFeed& feed, const std::vector<Shape>& shapes,
                                                const EngineOptions& options, const tasks::Progress& progress) const {
  // Videos share what the pictures leave.
  const std::size_t most = most_samples(shapes);
  const std::vector<std::size_t> chosen = evenly_spread(pictures_.size() + videos_.size(), most);
  const auto video_count =
      static_cast<std::size_t>(std::ranges::count_if(chosen, [&](auto k) { return k >= pictures_.size(); }));
  const std::size_t frames_of_video = video_count == 0 ? 0 : (most - (chosen.size() - video_count)) / video_count;
  const std::size_t total = chosen.size() - video_count + video_count * frames_of_video;

  Dealer dealer(path_, "pictures");
  std::size_t done = 0;
  const auto add = [&](const Image& picture) {
    progress("reading pictures", done++, total);
    if (dealer.admits(is_blank(picture), hash_of(picture.pixels))) dealer.deal(feed.samples_of(picture));
  };
  for (const std::size_t index : chosen) {
    if (index < pictures_.size()) {
      add(read_image(pictures_[index]));
      continue;
    }
    Video video(fs::absolute(videos_[index - pictures_.size()]).string());
    for (const std::size_t number : evenly_spread(video.length().value_or(0), frames_of_video)) {
      video.seek(static_cast<std::int64_t>(number));
      if (const std::optional<VideoFrame> frame = video.read()) add(to_rgb(frame->image));
    }
  }
  return std::move(dealer).finish(options);
}

}  // namespace saccade::pipeline

// The life of a run and of its sources: which threads there are, and when they start and end.
#include "pipeline/pipeline.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "core/parallel.hpp"
#include "media/formats.hpp"
#include "media/upright.hpp"
#include "pipeline/batcher.hpp"
#include "pipeline/run.hpp"

namespace saccade::pipeline {
namespace {

/// Further video files wait for their turn. Cameras, streams and pipes never do.
constexpr int kMostOpenFilesForEachDevice = 16;
/// More videos than this leave too few of any GPU's decoders idle to be split among them.
constexpr int kMostVideosToSplit = 4;
/// More than this do not decode faster, even on a GPU, and each holds a picture.
constexpr int kMostPictureThreads = 64;
constexpr int kMostVideoOutputThreads = 4;
/// Less does not repay the time that nvJPEG takes to start.
constexpr std::uintmax_t kFewestJpegBytesForGpu = std::uintmax_t{512} << 20;
constexpr auto kPollInterval = std::chrono::milliseconds(100);

bool repays_gpu(std::span<const Item* const> pictures, const Selection& selection) {
  const std::int64_t count = selection.count_among(std::ssize(pictures));
  std::uintmax_t bytes = 0;
  for (std::int64_t k = 0; k < count && bytes < kFewestJpegBytesForGpu; ++k) {
    const std::filesystem::path path = pictures[selection.index_of(k)]->path;
    if (media::format_of_name(path) != media::ImageFormat::Jpeg) continue;
    std::error_code unreadable;
    if (const std::uintmax_t size = std::filesystem::file_size(path, unreadable); !unreadable) bytes += size;
  }
  return bytes >= kFewestJpegBytesForGpu;
}

class Pipeline {
 public:
  explicit Pipeline(const Setup& setup) : setup_(setup), run_{setup}, gpus_(setup.decoding_gpus) {
    for (std::size_t input = 0; input < setup.inputs.size(); ++input) {
      std::error_code ignored;
      const Item& item = *setup.inputs[input].items[0];
      (item.is_video && std::filesystem::is_regular_file(item.path, ignored) ? files_ : others_).push_back(input);
    }
    if (gpus_.empty()) gpus_.push_back(-1);
    videos_at_.resize(gpus_.size());
    open_files_ = std::min<int>(kMostOpenFilesForEachDevice * std::ssize(gpus_), std::ssize(files_));
  }

  Summary run() {
    {
      Threads threads;
      try {
        start_sources(threads);
        if (const std::optional<FirstFrame> first = await_first_frame()) start_inference(setup_.load(*first), threads);
        supervise();
      } catch (...) {
        run_.abandon();
      }
    }
    if (run_.error) std::rethrow_exception(run_.error);
    Summary& summary = run_.summary;
    summary.seconds = run_.seconds_since({});
    summary.inference.available = summary.seconds * static_cast<double>(run_.lanes);
    return summary;
  }

 private:
  // The run as a whole.

  void start_sources(Threads& threads) {
    for (const std::size_t input : others_) run_.spawn(threads, "source", [this, input] { serve(input); });
    for (int k = 0; k < open_files_; ++k) {
      run_.spawn(threads, "source", [this] {
        for (std::size_t next = 0; !run_.stopped && (next = files_begun_++) < files_.size();) serve(files_[next]);
      });
    }
  }

  [[nodiscard]] bool is_over() const { return run_.stopped || inputs_done_ == setup_.inputs.size(); }

  std::optional<FirstFrame> await_first_frame() {
    Lock lock(run_.mutex);
    while (!run_.changed.wait_for(lock, kPollInterval, [&] { return run_.first_frame || is_over(); })) {
      if (setup_.is_stopped()) run_.stop();
    }
    return run_.stopped ? std::nullopt : run_.first_frame;
  }

  void start_inference(Sessions sessions, Threads& threads) {
    // A lane that meets the same failure tells of it.
    for (const auto& session : sessions)
      failure_of([&] { session->prepare_runners(lanes_for(*session), setup_.thresholds); });
    const Lock lock(run_.mutex);
    for (auto& session : sessions) run_.devices.emplace_back().session = std::move(session);
    for (int& gpu : gpus_) {
      const auto runs_there = [&](const Device& device) { return device.session->gpu() == gpu; };
      if (std::ranges::none_of(run_.devices, runs_there)) gpu = -1;
    }
    run_.started = trace::Clock::now();
    for (Device& device : run_.devices) {
      const int lanes = lanes_for(*device.session);
      for (int lane = 0; lane < lanes; ++lane) {
        run_.spawn(threads, "infer " + device.session->device(), [&] { infer_frames(run_, device); });
      }
      run_.lanes += lanes;
      run_.appetite += lanes * device.session->batch();
    }
    run_.changed.notify_all();
    for (Source* source : run_.open) source->has_room.notify_all();
  }

  void supervise() {
    Lock lock(run_.mutex);
    while (!run_.changed.wait_for(lock, kPollInterval, [&] { return is_over(); })) {
      const bool knows_all = inputs_counted_ == setup_.inputs.size();
      const Progress progress{run_.summary.frames, knows_all ? expected_ : 0, run_.seconds_since({})};
      lock.unlock();
      setup_.on_progress(progress);
      lock.lock();
      if (setup_.is_stopped()) break;
    }
    run_.stop();
  }

  // One source.

  void serve(std::size_t input) {
    const bool is_video = setup_.inputs[input].is_video();
    Lock lock(run_.mutex);
    std::vector<int> gpus = gpus_;
    const auto least_busy = std::ranges::min_element(videos_at_);
    if (is_video) {
      ++*least_busy;
      // A GPU would keep the video to itself, and with too few videos another device would get nothing.
      gpus = {setup_.inputs.size() < gpus_.size() ? -1 : gpus_[least_busy - videos_at_.begin()]};
    }
    lock.unlock();
    {
      Source source{.input = input};
      const auto failure = failure_of([&] { is_video ? open_video(source, gpus[0]) : open_pictures(source, gpus); });
      failure ? run_.report(*failure) : carry(source);
    }
    lock.lock();
    if (is_video) --*least_busy;
    ++inputs_done_;
    run_.changed.notify_all();
  }

  [[nodiscard]] int sources_at_once() const { return open_files_ + static_cast<int>(others_.size()); }
  [[nodiscard]] int share_of_cores() const { return std::max(usable_cores() / sources_at_once(), 1); }

  void open_pictures(Source& source, std::vector<int> gpus) const {
    const std::vector<const Item*>& pictures = setup_.inputs[source.input].items;
    const std::int64_t count = setup_.selection.count_among(std::ssize(pictures));
    const auto threads = [&](int wanted) { return std::clamp<int>(count, 1, std::min(wanted, kMostPictureThreads)); };
    // Cheapest first: the files' sizes take a call each, and a few pictures need not wait for the GPU to start.
    const bool on_gpu = std::ranges::max(gpus) >= 0 &&
                        (setup_.prefers_gpu_decoding || repays_gpu(pictures, setup_.selection)) &&
                        std::ranges::any_of(gpus, media::find_device);
    source.decoders = threads(on_gpu ? media::threads_for_engines(share_of_cores()) : share_of_cores());
    source.outputs = threads(share_of_cores());
    if (!on_gpu) gpus = {-1};
    for (const int gpu : gpus) source.picture_readers.emplace_back(gpu, setup_.on_notice);
  }

  void open_video(Source& source, int gpu) const {
    const trace::Span span("open video");
    source.outputs = std::min(share_of_cores(), kMostVideoOutputThreads);
    source.reader.emplace(
        setup_.inputs[source.input].items[0]->path,
        media::ReaderOptions{.threads = sources_at_once() == 1 ? 0 : share_of_cores(),
                             .gpu = gpu,
                             .may_split = sources_at_once() <= kMostVideosToSplit * std::ssize(setup_.decoding_gpus),
                             .short_in_software = !setup_.prefers_gpu_decoding,
                             .keep_audio = setup_.keep_audio,
                             .camera_width = setup_.camera_size.width,
                             .camera_height = setup_.camera_size.height,
                             .interrupted = [&] { return run_.stopped || source.halted; },
                             .notify = setup_.on_notice});
  }

  void carry(Source& source) {
    const trace::Clock::time_point start = trace::Clock::now();
    enrol(source);
    {
      Threads threads;
      try {
        for (int k = 0; k < source.decoders; ++k) {
          run_.spawn(threads, fmt::format("decode {}", source.input), [&] { decode_frames(run_, source); });
        }
        if (make_sink(source)) {
          for (int k = 0; k < source.outputs; ++k) {
            run_.spawn(threads, fmt::format("output {}", source.input), [&] { output_frames(run_, source); });
          }
        }
      } catch (...) {
        run_.abandon();
      }
    }
    retire(source, start);
    const trace::Span span("finish");
    const std::string damage = source.reader ? source.reader->damage() : "";
    const bool is_whole = !source.halted && !source.has_lost_frames && damage.empty();
    if (source.sink && !source.has_write_error) source.sink->finish(is_whole);
    if (!damage.empty()) run_.report(damage);
  }

  void enrol(Source& source) {
    const std::int64_t count =
        source.reader ? source.reader->info().frames : std::ssize(setup_.inputs[source.input].items);
    const Lock lock(run_.mutex);
    run_.open.push_back(&source);
    source.halted = run_.stopped.load();
    expected_ += setup_.selection.count_among(count);
    if (count > 0) ++inputs_counted_;
  }

  /// False where the source ends before the model is ready.
  bool make_sink(Source& source) {
    Lock lock(run_.mutex);
    run_.changed.wait(lock, [&] { return run_.started || source.is_drained(); });
    if (!run_.started) return false;
    lock.unlock();
    const std::lock_guard one_at_a_time(sink_mutex_);
    source.sink = setup_.make_sink(setup_.inputs[source.input], *run_.devices.front().session);
    return true;
  }

  void retire(Source& source, trace::Clock::time_point start) {
    Lock lock(run_.mutex);
    // Only where its output threads could not be started does inference still hold frames.
    source.has_results.wait(lock, [&] { return std::ranges::all_of(source.inferring, &Slot::is_ready); });
    std::erase(run_.open, &source);
    Summary& summary = run_.summary;
    const double seconds = run_.seconds_since(start);
    summary.following.available += seconds;
    summary.rendering.available += seconds * source.outputs;
    summary.writing.available += seconds;
    if (source.is_live()) {
      summary.live.push_back({source.reader->info().name, source.dropped, source.reader->reconnections()});
    } else {
      summary.decoding.available += seconds * source.decoders;
    }
  }

  const Setup& setup_;
  Run run_;
  std::vector<std::size_t> files_;  ///< The inputs that are video files.
  std::vector<std::size_t> others_;
  int open_files_ = 0;
  std::atomic<std::size_t> files_begun_ = 0;
  std::mutex sink_mutex_;

  // The run's mutex guards these.
  std::vector<int> gpus_;       ///< For each device, where its frames are decoded.
  std::vector<int> videos_at_;  ///< For each device, how many open videos were dealt to it.
  std::size_t inputs_done_ = 0;
  std::size_t inputs_counted_ = 0;
  std::int64_t expected_ = 0;
};

}  // namespace

std::int64_t Selection::count_among(std::int64_t frames) const {
  const std::int64_t end = std::min(last, frames - 1);
  return end < first ? 0 : (end - first) / step + 1;
}

Summary run_stages(const Setup& setup) {
  const Selection& selection = setup.selection;
  if (selection.first < 0 || selection.step < 1) fail("frames count from 0, and their step is at least 1");
  if (selection.rotate < 0 || selection.rotate > 270 || selection.rotate % 90 != 0) {
    fail("frames can be rotated by 0, 90, 180 or 270 degrees, not {}", selection.rotate);
  }
  return Pipeline(setup).run();
}

}  // namespace saccade::pipeline

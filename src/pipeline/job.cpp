#include "pipeline/job.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "backends/table.hpp"
#include "core/trace.hpp"
#include "pipeline/batcher.hpp"
#include "pipeline/failure.hpp"
#include "pipeline/usage_error.hpp"
#include "saccade/tracking.hpp"
#include "tasks/card_keys.hpp"

namespace saccade::pipeline {
namespace {

/// Fewer frames take less time one by one than loading the plans for batches does.
constexpr std::int64_t kFewestFramesForBatches = 200;

StreamOptions checked(StreamOptions options, bool has_boxes) {
  options.track |= options.smooth || !options.lines.empty() || options.exports.contains("mot");
  if (!has_boxes && (options.track || !options.zones.empty())) fail_usage("classes cannot be tracked or counted");
  if (options.batch < 0 || options.batch > kLargestFrameBatch) {
    fail_usage("a batch has at most {} frames, not {}", kLargestFrameBatch, options.batch);
  }
  try {
    Zones({options.lines, options.zones});
  } catch (const Error& error) {
    fail_usage("{}", error.what());
  }
  return options;
}

/// 0 where that is not known. Of several videos, only the first has shown its length by now.
std::int64_t frames_in(std::span<const Input> inputs, FirstFrame first) {
  if (inputs.size() > 1 || first.is_live) return 0;
  return inputs[0].is_video() ? first.frames : std::ssize(inputs[0].items);
}

tasks::Workload workload_for(std::span<const Input> inputs, FirstFrame first, const StreamOptions& options) {
  const std::int64_t frames = frames_in(inputs, first);
  const bool is_video = std::ranges::all_of(inputs, &Input::is_video);
  const bool is_urgent = inputs.size() == 1 && (is_video ? first.is_live : aim_for(frames) == backends::Aim::Latency);
  const bool is_short = frames > 0 && frames < kFewestFramesForBatches;
  const int usual_batch = is_urgent || is_short ? 1 : kUsualBatch;
  return {.batch = options.batch != 0 ? options.batch : usual_batch,
          .aim = is_urgent ? backends::Aim::Latency : backends::Aim::Throughput,
          .for_tracking = options.track,
          .frames = frames,
          .is_video = is_video};
}

std::string settings_of(const StreamOptions& options) {
  const auto [score, iou, part_score, peak, max_results] = options.thresholds;
  std::string text =
      fmt::format("{} {} {} {} {} {} {}", options.track, options.smooth, score.value_or(-1), iou.value_or(-1),
                  part_score.value_or(-1), peak.value_or(-1), max_results.value_or(-1));
  for (const auto* shapes : {&options.lines, &options.zones}) {
    for (const Zone& zone : *shapes) {
      text += '\n' + zone.name;
      for (const Point& point : zone.points) text += fmt::format(" {} {}", point.x, point.y);
    }
  }
  return text;
}

}  // namespace

std::string settings_of(const tasks::Task& task, const std::filesystem::path& model, const TaskOptions& options) {
  return fmt::format("{} {} {} {} {} {} {} {} {} {} {}", task.name, fingerprint_of(model), tasks::portable_card(model),
                     options.card, options.detector.filename().string(), options.hands, options.face, options.keypoints,
                     options.classes, options.tile, options.embedder.filename().string());
}

/// Takes one sequence's frames through its tracker, its zones and all outputs.
class Job::SequenceSink final : public Sink {
 public:
  SequenceSink(Job& job, const JobControl& control, const Item& first, const tasks::Session& session)
      : job_(job), outputs_(job.outputs_), control_(control), first_(first) {
    const StreamOptions& options = job.options_;
    const float sure_score = options.thresholds.score.value_or(session.score_threshold());
    if (options.track) tracker_.emplace(TrackerOptions{sure_score, options.smooth});
    if (!options.lines.empty() || !options.zones.empty()) zones_.emplace(ZonesOptions{options.lines, options.zones});
  }

  void follow(Frame& frame) override {
    if (tracker_) {
      const trace::Span span("track");
      frame.results = tracker_->update(std::move(frame.results), frame.time_in_sequence());
    }
    if (zones_) {
      zones_->update(frame.results);
      frame.counts = zones_->counts();
    }
    frame.texts.resize(outputs_.size());
    for (std::size_t k = 0; k < outputs_.size(); ++k) outputs_[k]->follow(frame, frame.texts[k]);
  }

  void render(Frame& frame) override {
    for (std::size_t k = 0; k < outputs_.size(); ++k) outputs_[k]->render(frame, frame.texts[k]);
  }

  void write(Frame& frame) override {
    has_frames_ = true;
    for (const auto& output : outputs_) output->write(frame);
    // A resumed run replays a sequence for the sake of its tracker and its drawn video.
    if (frame.number() < job_.journal_.frames_done(*frame.item)) return;
    job_.journal_.write(lines_of(frame.texts), *frame.item, frame.number() + 1);
    if (control_.on_frame) control_.on_frame(frame);
  }

  void finish(bool is_whole) override {
    if (!has_frames_) return;
    std::vector<std::string> texts(outputs_.size());
    for (std::size_t k = 0; k < outputs_.size(); ++k) outputs_[k]->end_sequence(first_, is_whole, texts[k]);
    Journal& journal = job_.journal_;
    const std::span<const Journal::Lines> endings = lines_of(texts);
    // What ends a sequence that may yet grow is not noted, so a resumed run takes it back.
    if (journal.frames_done(first_) != Journal::kAllFrames) {
      journal.write(endings, first_, is_whole && first_.is_video ? Journal::kAllFrames : 0);
    }
    // Thousands of videos may each have a file.
    for (const Journal::Lines& lines : endings) journal.close(*lines.file);
    const std::lock_guard lock(job_.mutex_);
    if (zones_) job_.counts_[first_.sequence] = {first_.is_video ? first_.source() : "the pictures", zones_->counts()};
    job_.whole_sequences_ += is_whole ? 1 : 0;
  }

 private:
  std::span<const Journal::Lines> lines_of(std::span<const std::string> texts) {
    lines_.clear();
    for (std::size_t k = 0; k < outputs_.size(); ++k) {
      if (LineFile* file = outputs_[k]->file_for(first_.sequence)) lines_.push_back({file, texts[k]});
    }
    return lines_;
  }

  Job& job_;
  std::span<const std::unique_ptr<Output>> outputs_;
  const JobControl& control_;
  const Item& first_;
  std::optional<Tracker> tracker_;
  std::optional<Zones> zones_;
  std::vector<Journal::Lines> lines_;
  bool has_frames_ = false;
};

Job::Job(const tasks::Task& task, const std::vector<std::string>& sources, StreamOptions options, FileLedger& files)
    : has_boxes_(task != tasks::Task::Classify),
      options_(checked(std::move(options), has_boxes_)),
      files_(files),
      sources_(find_sources(sources, options_)),
      journal_(sources_.items, options_) {
  if (sources_.items.empty()) return;
  for (const std::filesystem::path& list : options_.lists) files.will_read(list);
  for (const Item& item : sources_.items) files.will_read(item.path);
  for (const auto& [format, path] : options_.exports) add(make_export(format, destination(path)));
}

Destination Job::destination(const std::filesystem::path& path) {
  return {path, sources_, options_, has_boxes_, files_, journal_};
}

std::vector<Input> Job::inputs_to_do() const {
  const auto is_done = [&](const Item& item) {
    // A tracker needs all the pictures before the next.
    const std::int64_t done = journal_.frames_done(item);
    return (item.is_video ? done == Journal::kAllFrames : done > 0 && !options_.track) &&
           std::ranges::all_of(outputs_, [&](const auto& output) { return output->holds(item); });
  };
  std::vector<Input> inputs(sources_.sequences);
  std::size_t done = 0;
  for (const Item& item : sources_.items) {
    if (is_done(item)) {
      ++done;
    } else {
      inputs[item.sequence].items.push_back(&item);
    }
  }
  std::erase_if(inputs, [](const Input& input) { return input.items.empty(); });
  if (options_.resume) {
    options_.on_notice(journal_.is_resumed()
                           ? fmt::format("resuming: {} of {} files are done", done, sources_.items.size())
                           : "there is no run to resume, so this one starts at the beginning");
  }
  return inputs;
}

Sessions Job::load(const JobModel& model, std::span<const Input> inputs, FirstFrame first) const {
  const auto load_all = [&](std::optional<ops::Size> likely_picture) {
    Sessions sessions;
    for (const std::string& device : model.devices) {
      sessions.push_back(model.load(device, workload_for(inputs, first, options_), likely_picture));
    }
    return sessions;
  };
  try {
    return load_all(first.size);
  } catch (const Error&) {
    // The fault may lie in that frame's size, which must not stop the other sources.
    if (sources_.items.size() == 1) throw;
    return load_all(std::nullopt);
  }
}

Summary Job::run(const JobModel& model, const JobControl& control) {
  if (sources_.items.empty()) return {};
  journal_.begin(model.settings + settings_of(options_));
  const std::vector<Input> inputs = inputs_to_do();
  Setup setup{.inputs = inputs,
              .selection = control.selection,
              .thresholds = options_.thresholds,
              .keep_audio = control.keep_audio || options_.exports.contains("output"),
              .camera_size = {options_.camera_width, options_.camera_height},
              .prefers_gpu_decoding = options_.decoding == Decoding::Gpu,
              .on_progress = control.on_progress,
              .on_failure = options_.on_failure,
              .on_notice = options_.on_notice};
  for (const std::string& device : model.devices) {
    setup.decoding_gpus.push_back(options_.decoding == Decoding::Software ? -1 : backends::likely_gpu(device));
  }
  setup.load = [&](FirstFrame first) {
    Sessions sessions = load(model, inputs, first);
    for (const auto& output : outputs_) output->begin(*sessions[0]);
    control.on_ready();
    return sessions;
  };
  setup.is_stopped = [&] { return has_lost_reader() || control.is_stopped(); };
  setup.has_had_enough = control.is_stopped;
  setup.make_sink = [&](const Input& input, const tasks::Session& session) {
    return std::make_unique<SequenceSink>(*this, control, *input.items[0], session);
  };

  try {
    Summary summary = run_stages(setup);
    const bool is_whole =
        whole_sequences_ == inputs.size() && summary.failures + sources_.failures == 0 && !has_lost_reader();
    for (const auto& output : outputs_) output->finish(is_whole);
    journal_.finish(is_whole);
    for (auto& [sequence, counts] : counts_) summary.counts.push_back(std::move(counts));
    return summary;
  } catch (...) {
    // The first failure is the one to tell of.
    failure_of([&] { journal_.finish(false); });
    throw;
  }
}

}  // namespace saccade::pipeline

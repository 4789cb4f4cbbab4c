#include "server/picture_service.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/error.hpp"
#include "core/parse_whole.hpp"
#include "pipeline/failure.hpp"
#include "saccade/stream.hpp"
#include "tasks/kernel_preload.hpp"

namespace saccade::server {
namespace {

using tasks::Task;

/// Above a phone's 64 megapixels.
constexpr std::uint64_t kMaxPixels = std::uint64_t{1} << 26;
/// With so many decoded, the rest wait in their smaller form. It is two batches of 4K.
constexpr std::int64_t kPixelsAhead = std::int64_t{1} << 27;

TaskOptions options_for(Task task, TaskOptions options) {
  if (task != Task::Pose) {
    options.detector.clear();
    options.keypoints.clear();
    options.hands = options.face = false;
  }
  if (task != Task::Detect) {
    options.classes.clear();
    options.embedder.clear();
    options.tile = 0;
  }
  return options;
}

std::shared_ptr<tasks::Session> open_session(const std::filesystem::path& model, const TaskOptions& options,
                                             int batch) {
  // Or else one request with a low threshold would hold up every client while they compile.
  tasks::KernelPreload kernels(options.engine.device);
  kernels.add_crowded_heads();
  std::vector<std::string> causes;
  for (const Task task : {Task::Pose, Task::Detect, Task::Classify}) {
    try {
      return std::make_shared<tasks::Session>(task, model, options_for(task, options),
                                              tasks::Workload{batch, backends::Aim::ByLoad});
    } catch (const Error& error) {
      if (std::ranges::count(causes, error.what()) == 0) causes.emplace_back(error.what());
    }
  }
  fail("{}", fmt::join(causes, "\n"));
}

Thresholds thresholds_in(const Fields& query) {
  Thresholds thresholds;
  for (const auto& [name, text] : query) {
    const auto read = [&, &name = name, &text = text](std::string_view key, auto& value) {
      if (name == key && !parse_whole(text, value.emplace())) fail("{} must be a number, not '{}'", name, text);
      return name == key;
    };
    if (!(read("score", thresholds.score) || read("iou", thresholds.iou) || read("peak", thresholds.peak) ||
          read("part_score", thresholds.part_score) || read("max_results", thresholds.max_results))) {
      fail("there is no parameter '{}'; there are score, iou, peak, part_score and max_results", name);
    }
  }
  tasks::check_thresholds(thresholds);
  return thresholds;
}

std::string json_of(Results results) {
  StreamFrame frame;
  frame.source = "-";
  frame.results = std::move(results);
  return to_json(frame) + '\n';
}

}  // namespace

PictureService::PictureService(const std::filesystem::path& model, const ServerOptions& options, int batch)
    : batcher_(open_session(model, options.task, batch)),
      reader_(options.software_decoding ? -1 : session().gpu(), options.task.engine.on_notice) {
  batcher_.session().prepare({options.task.likely_width, options.task.likely_height});
  batcher_.session().prepare_runners(pipeline::lanes_for(session()), {});
}

int PictureService::decoding_threads() const {
  return reader_.start_engines() ? media::threads_for_engines() : usable_cores();
}

void PictureService::answer(const Request& request, const Respond& respond) {
  const Thresholds thresholds = thresholds_in(request.query);
  {
    std::unique_lock lock(mutex_);
    has_room_.wait(lock, [this] { return pixels_ < kPixelsAhead; });
  }
  media::DecodedFrame picture = reader_.decode(request.body, "the request's body", kMaxPixels);
  const int width = picture.view.width;
  const int height = picture.view.height;
  // Here, so that an engine for a new size holds up no lane.
  batcher_.session().prepare({width, height});
  add_pixels(std::int64_t{width} * height);
  batcher_.submit(std::move(picture), thresholds, [=, this](Results results, std::optional<std::string> failure) {
    add_pixels(-std::int64_t{width} * height);
    Reply reply;
    if (!failure) failure = pipeline::failure_of([&] { reply.body = json_of(std::move(results)); });
    respond(failure ? refusal(Status::InternalError, *failure) : std::move(reply));
  });
}

void PictureService::add_pixels(std::int64_t pixels) {
  const std::lock_guard lock(mutex_);
  pixels_ += pixels;
  if (pixels < 0) has_room_.notify_all();
}

BatchCounts PictureService::counts() const {
  const pipeline::Batcher::Counts counts = batcher_.counts();
  return {counts.batches, counts.pictures};
}

}  // namespace saccade::server

#include "tasks/session.hpp"

#include <algorithm>
#include <limits>
#include <optional>

#include "core/error.hpp"
#include "engine/profile.hpp"
#include "gpu/device.hpp"
#include "tasks/runners/cascade_runner.hpp"
#include "tasks/tiles.hpp"

namespace saccade::tasks {
namespace {

/// Enough for the aspects of a folder of photographs. An evicted size comes back from the engine cache on disk.
constexpr std::size_t kMostSizes = 12;
/// ByteTrack's: weaker detections keep no track alive.
constexpr float kLowestTrackedScore = 0.1F;

ops::Size size_of(const ImageView& picture) { return {picture.width, picture.height}; }

const backends::Program& program_of(const Cascade& cascade) { return *cascade.first->likely().network.program; }

}  // namespace

struct Session::Sized {
  ops::Size size;
  std::mutex loading;
  std::optional<Stage> stage;
  std::vector<std::unique_ptr<CascadeRunner>> idle;
};

Session::Session(Task task, const std::filesystem::path& model, const TaskOptions& options, Workload workload)
    : task_(task),
      options_(options),
      workload_(workload),
      cascade_(std::make_unique<const Cascade>(load_cascade(task, model, options, workload))) {
  const ops::InputFormat& likely = cascade_->first->likely().format;
  Sized& sized = *engine_for({likely.width, likely.height});
  sized.idle.push_back(std::make_unique<CascadeRunner>(*cascade_, *sized.stage));
  // A CPU's batch of tiles is for the cores to share one picture.
  batch_ = cascade_->tile == 0 ? sized.stage->batch : gpu() < 0 ? 1 : std::min(workload.batch, sized.stage->batch);
}

Session::~Session() = default;

int Session::parallel_runs() const { return program_of(*cascade_).description().parallel_runs; }
const std::string& Session::device() const { return program_of(*cascade_).description().device; }
const Model& Session::model() const { return *cascade_->main; }
const std::vector<std::filesystem::path>& Session::model_paths() const { return cascade_->paths; }
bool Session::places_hidden_keypoints() const { return model().likely().decoder->places_hidden_keypoints(); }
const Legend& Session::legend() const { return *cascade_->blank.legend; }
float Session::score_threshold() const { return cascade_->thresholds.score.value_or(0); }

int Session::gpu() const {
  const gpu::Device* device = program_of(*cascade_).gpu();
  return device != nullptr ? device->ordinal() : -1;
}

Results Session::blank_results() const {
  Results results = cascade_->blank;
  for (const auto& [column, mapping] : cascade_->mappings) results.*column = mapping(results.keypoints);
  return results;
}

ops::Size Session::input_size(ops::Size picture) const {
  return cascade_->first->feed().input_size(cascade_->tile != 0 ? ops::Size{cascade_->tile, cascade_->tile} : picture);
}

ops::Placement Session::placement(ops::Size picture) const {
  return cascade_->first->feed().place(picture, input_size(picture));
}

Thresholds Session::settled(const Thresholds& given) const {
  Thresholds thresholds = given;
  const auto settle = [&](auto... keys) {
    ((thresholds.*keys = given.*keys ? given.*keys : cascade_->thresholds.*keys), ...);
  };
  settle(&Thresholds::score, &Thresholds::iou, &Thresholds::part_score, &Thresholds::peak, &Thresholds::max_results);
  if (workload_.for_tracking) thresholds.score = std::min(thresholds.score.value_or(0), kLowestTrackedScore);
  return thresholds;
}

/// Only threads that need the same size wait while its engine is built.
std::shared_ptr<Session::Sized> Session::engine_for(ops::Size input) {
  std::shared_ptr<Sized> sized;
  std::shared_ptr<Sized> evicted;
  {
    const std::lock_guard lock(mutex_);
    if (const auto found = std::ranges::find(sizes_, input, &Sized::size); found != sizes_.end()) {
      sizes_.splice(sizes_.begin(), sizes_, found);
    } else {
      sizes_.push_front(std::make_shared<Sized>());
      sizes_.front()->size = input;
    }
    sized = sizes_.front();
    if (sizes_.size() > kMostSizes) {
      evicted = std::move(sizes_.back());
      sizes_.pop_back();
    }
  }
  const std::lock_guard lock(sized->loading);
  if (sized->stage) return sized;
  const Model& model = *cascade_->first;
  const int batch = gpu() >= 0 || workload_.aim == backends::Aim::Latency ? workload_.batch : 1;
  sized->stage = load_stage(model, input, cascade_->tile != 0 ? cascade_->tile_batch : batch);
  return sized;
}

void Session::prepare(ops::Size picture) {
  if (has_overflowed_) return fp32_->prepare(picture);
  engine_for(input_size(picture));
}

void Session::prepare_runners(int count, const Thresholds& thresholds) {
  if (gpu() < 0 || batch_ == 1 || has_overflowed_) return;
  const ops::InputFormat& likely = cascade_->first->likely().format;
  const std::shared_ptr<Sized> sized = engine_for({likely.width, likely.height});
  std::vector<std::unique_ptr<CascadeRunner>> runners;
  while (std::ssize(runners) < count) runners.emplace_back(borrow_runner(*sized))->prepare(settled(thresholds));
  const std::lock_guard lock(mutex_);
  std::ranges::move(runners, std::back_inserter(sized->idle));
}

std::unique_ptr<CascadeRunner> Session::borrow_runner(Sized& sized) {
  if (const std::lock_guard lock(mutex_); !sized.idle.empty()) {
    std::unique_ptr<CascadeRunner> runner = std::move(sized.idle.back());
    sized.idle.pop_back();
    return runner;
  }
  return std::make_unique<CascadeRunner>(*cascade_, *sized.stage);
}

void Session::run(std::span<const Request> requests) {
  for (const Request& request : requests) {
    ops::check_picture(*request.picture);
    check_thresholds(request.thresholds);
  }
  while (!requests.empty()) {
    if (has_overflowed_) return fp32_->run(requests);
    try {
      requests = requests.subspan(run_batch(requests));
    } catch (const backends::Fp16Overflow& overflow) {
      if (options_.engine.precision != Precision::Default) throw;
      turn_to_fp32(overflow.what());
    }
  }
}

/// Runs the first few, and says how many.
std::size_t Session::run_batch(std::span<const Request> requests) {
  const Request& first = requests[0];
  const std::shared_ptr<Sized> sized = engine_for(input_size(size_of(*first.picture)));
  const std::span most = requests.first(std::min<std::size_t>(std::min(batch_, sized->stage->batch), requests.size()));
  std::size_t count = 0;
  for (std::ptrdiff_t tiles = 0; const Request& request : most) {
    if (request.thresholds != first.thresholds || input_size(size_of(*request.picture)) != sized->size) break;
    // Pictures of many tiles fill batches by themselves, and together would only take more memory.
    if (cascade_->tile != 0) tiles += std::ssize(tile_windows(size_of(*request.picture), cascade_->tile));
    if (count > 0 && tiles > sized->stage->batch) break;
    ++count;
  }
  const std::span batch = most.first(count);

  std::unique_ptr<CascadeRunner> runner = borrow_runner(*sized);
  runner->run(batch, settled(first.thresholds));
  const std::lock_guard lock(mutex_);
  sized->idle.push_back(std::move(runner));
  return batch.size();
}

void Session::turn_to_fp32(std::string_view overflow) {
  const std::lock_guard lock(siblings_mutex_);
  if (fp32_) return;
  engine::notify(options_.engine, fmt::format("going on in fp32: {}", overflow));
  TaskOptions options = options_for_sibling();
  options.engine.precision = Precision::Fp32;
  fp32_ = std::make_unique<Session>(task_, model_paths()[0], options, workload_);
  has_overflowed_ = true;
}

TaskOptions Session::options_for_sibling() const {
  TaskOptions options = options_;
  options.engine.device = device();
  options.engine.on_notice = nullptr;  // All has been said.
  return options;
}

Results Session::run(const ImageView& picture, const Thresholds& thresholds) {
  Results results;
  const Request request{&picture, &results, thresholds};
  run(std::span(&request, 1));
  return results;
}

std::shared_ptr<Session> Session::for_workload(const Workload& workload) {
  const auto serves = [&](const Session& session) {
    const Workload& own = session.workload_;
    return own.batch >= workload.batch && own.for_tracking == workload.for_tracking &&
           (own.aim == workload.aim || device() != "cpu") &&
           (own.has_many_photographs() == workload.has_many_photographs() || !cascade_->first->gains_from_canvases());
  };
  if (serves(*this)) return shared_from_this();
  const std::lock_guard lock(siblings_mutex_);
  for (const std::shared_ptr<Session>& sibling : siblings_) {
    if (serves(*sibling)) return sibling;
  }
  // It is kept for later jobs, of any length.
  Workload lasting = workload;
  lasting.frames = workload.has_many_photographs() ? std::numeric_limits<int>::max() : 0;
  return siblings_.emplace_back(std::make_shared<Session>(task_, model_paths()[0], options_for_sibling(), lasting));
}

void check_thresholds(const Thresholds& thresholds) {
  const auto check = [](std::string_view name, std::optional<float> value, float most) {
    if (value && !(*value >= 0 && *value <= most)) fail("{} must be from 0 to {}, not {}", name, most, *value);
  };
  check("score", thresholds.score, 1);
  check("iou", thresholds.iou, 1);
  check("peak", thresholds.peak, 1);
  check("part_score", thresholds.part_score, 2);
  if (thresholds.max_results.value_or(0) < 0) fail("max_results cannot be {}", thresholds.max_results.value_or(0));
}

}  // namespace saccade::tasks

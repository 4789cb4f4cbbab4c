#include "server/tensor_batcher.hpp"

#include <algorithm>
#include <cmath>
#include <random>
#include <utility>

#include "core/error.hpp"
#include "engine/program.hpp"
#include "pipeline/failure.hpp"

namespace saccade::server {
namespace {

/// One gathers its inputs while the other runs.
constexpr int kLanes = 2;
/// Clients choose the shapes, and each engine holds the weights.
constexpr std::size_t kEnginesKept = 8;
/// A longer first axis is hardly a batch, and runs whole.
constexpr std::int64_t kMostItems = 1024;

std::vector<Tensor> run_context(Context& context, const Engine& engine, std::span<const TensorView> inputs) {
  for (std::size_t k = 0; k < inputs.size(); ++k) context.bind(engine.inputs()[k].name, inputs[k]);
  context.run();
  std::vector<Tensor> outputs;
  for (const TensorInfo& info : engine.outputs()) {
    const TensorView& view = context.output(info.name);
    const auto* first = static_cast<const std::byte*>(view.data);
    outputs.push_back({view.dtype, view.shape, {first, first + view.bytes()}});
  }
  return outputs;
}

std::vector<TensorView> views_of(std::span<Tensor> tensors) {
  std::vector<TensorView> views;
  for (Tensor& tensor : tensors) views.push_back(tensor.view());
  return views;
}

/// Adds `count` of each tensor's items, from `first` on, to those of `batch`.
void append_items(std::vector<Tensor>& batch, std::span<const Tensor> tensors, std::int64_t first, std::int64_t count) {
  for (std::size_t k = 0; k < tensors.size(); ++k) {
    const Tensor& from = tensors[k];
    if (k == batch.size()) batch.emplace_back(Tensor{from.dtype, from.shape}).shape[0] = 0;
    const std::int64_t item_bytes = std::ssize(from.bytes) / from.shape[0];
    batch[k].bytes.insert(batch[k].bytes.end(), from.bytes.begin() + first * item_bytes,
                          from.bytes.begin() + (first + count) * item_bytes);
    batch[k].shape[0] += count;
  }
}

std::int64_t items_in(std::span<const Tensor> tensors) { return tensors.empty() ? 0 : tensors[0].shape[0]; }

/// One item, of numbers from 0 to 1 so that they also serve as indices.
std::vector<Tensor> noise_for(const Engine& engine, unsigned seed) {
  std::minstd_rand random(seed);
  std::uniform_real_distribution<float> unit;
  std::vector<Tensor> inputs;
  for (const TensorInfo& info : engine.inputs()) {
    Tensor& tensor = inputs.emplace_back(Tensor::zeros(info.dtype, info.shape));
    for (std::int64_t k = 0, count = tensor.size(); k < count; ++k) {
      tensor.set_float(k, is_float(info.dtype) ? unit(random) : std::round(unit(random)));
    }
  }
  return inputs;
}

/// Whether every tensor has a row for each item, and an item's rows stay the same beside another item. Otherwise
/// clients would change, and could read, each other's numbers.
bool keeps_items_apart(const Engine& engine) {
  const auto has_rows = [](const TensorInfo& info) { return info.batched && info.shape[0] == 1; };
  if (!std::ranges::all_of(engine.inputs(), has_rows) || !std::ranges::all_of(engine.outputs(), has_rows)) return false;
  Context context(engine);
  const auto item_of = [&](unsigned first_seed, unsigned second_seed, int item) {
    std::vector<Tensor> inputs;
    for (const unsigned seed : {first_seed, second_seed}) append_items(inputs, noise_for(engine, seed), 0, 1);
    const std::vector<Tensor> outputs = run_context(context, engine, views_of(inputs));
    if (!std::ranges::all_of(outputs, [](const Tensor& output) { return output.shape[0] == 2; })) {
      fail("the number of rows depends on the data");
    }
    std::vector<Tensor> rows;
    append_items(rows, outputs, item, 1);
    return rows;
  };
  const auto same = [](const std::vector<Tensor>& a, const std::vector<Tensor>& b) {
    return std::ranges::equal(a, b, {}, &Tensor::bytes, &Tensor::bytes);
  };
  return same(item_of(1, 2, 0), item_of(1, 3, 0)) && same(item_of(1, 2, 1), item_of(3, 2, 1));
}

}  // namespace

struct TensorBatcher::Shaped {
  std::vector<Shape> shapes;
  bool as_items;  ///< `shapes` are one item's, and the engine takes batches of them.
  std::once_flag tried{};
  std::optional<Engine> engine{};
  std::optional<std::string> failure{};
  std::mutex mutex{};
  std::vector<Context> idle{};

  std::vector<Tensor> run(std::span<Tensor> inputs) {
    std::unique_lock lock(mutex);
    if (idle.empty()) idle.emplace_back(*engine);
    Context context = std::move(idle.back());
    idle.pop_back();
    lock.unlock();
    std::vector<Tensor> outputs = run_context(context, *engine, views_of(inputs));
    lock.lock();
    idle.push_back(std::move(context));
    return outputs;
  }

  /// Any number of them.
  std::vector<Tensor> run_items(std::span<Tensor> inputs) {
    const std::int64_t batch = engine->max_batch();
    if (items_in(inputs) <= batch) return run(inputs);
    std::vector<Tensor> outputs;
    for (std::int64_t first = 0; first < items_in(inputs); first += batch) {
      std::vector<Tensor> piece;
      append_items(piece, inputs, first, std::min(batch, items_in(inputs) - first));
      append_items(outputs, run(piece), 0, items_in(piece));
    }
    return outputs;
  }
};

TensorBatcher::TensorBatcher(engine::ModelFile file, EngineOptions options, int batch)
    : file_(std::move(file)), options_(std::move(options)), batch_(batch) {
  while (lanes_.size() < kLanes) lanes_.emplace_back([this](const std::stop_token& stop) { run_lane(stop); });
}

TensorBatcher::~TensorBatcher() = default;

std::shared_ptr<TensorBatcher::Shaped> TensorBatcher::prepare(const std::vector<Shape>& shapes) {
  bool are_items = batch_ > 1 && !shapes.empty();
  std::vector<Shape> item = shapes;
  for (std::size_t k = 0; are_items && k < item.size(); ++k) {
    const Shape& declared = file_.inputs()[k].shape;
    are_items = !declared.empty() && declared[0] <= 1 && shapes[k][0] == shapes[0][0] && shapes[k][0] >= 1 &&
                std::exchange(item[k][0], 1) <= kMostItems;
  }
  if (are_items) {
    if (std::shared_ptr<Shaped> shared = find_or_load(item, true); !shared->failure) return shared;
  }
  std::shared_ptr<Shaped> exact = find_or_load(shapes, false);
  if (!exact->failure) return exact;
  // The cause may pass, as a lack of memory does.
  const std::lock_guard lock(mutex_);
  engines_.remove(exact);
  throw Error(*exact->failure);
}

std::shared_ptr<TensorBatcher::Shaped> TensorBatcher::find_or_load(const std::vector<Shape>& shapes, bool as_items) {
  std::list<std::shared_ptr<Shaped>> dropped;  // Freed outside the lock.
  std::unique_lock lock(mutex_);
  const auto found = std::ranges::find_if(
      engines_, [&](const auto& known) { return known->as_items == as_items && known->shapes == shapes; });
  if (found == engines_.end()) {
    engines_.emplace_front(new Shaped{shapes, as_items});
  } else {
    engines_.splice(engines_.begin(), engines_, found);
  }
  if (engines_.size() > kEnginesKept) dropped.splice(dropped.end(), engines_, std::prev(engines_.end()));
  std::shared_ptr<Shaped> shaped = engines_.front();
  lock.unlock();
  std::call_once(shaped->tried, [&] { shaped->failure = pipeline::failure_of([&] { load(*shaped); }); });
  return shaped;
}

void TensorBatcher::load(Shaped& shaped) const {
  EngineOptions options = options_;
  options.max_batch = shaped.as_items ? batch_ : 0;
  for (std::size_t k = 0; k < shaped.shapes.size(); ++k) options.shapes[file_.inputs()[k].name] = shaped.shapes[k];
  const Engine loaded = engine::engine_of(engine::load_program(file_, options, backends::Aim::ByLoad));
  if (shaped.as_items && !keeps_items_apart(loaded)) fail("the items of a batch affect each other");
  shaped.engine = loaded;
}

void TensorBatcher::submit(std::shared_ptr<Shaped> engine, std::span<Tensor> inputs, Done done) {
  {
    const std::lock_guard lock(mutex_);
    waiting_.push_back({std::move(engine), inputs, std::move(done)});
  }
  submitted_.notify_one();
}

BatchCounts TensorBatcher::counts() const {
  const std::lock_guard lock(mutex_);
  return counts_;
}

/// The oldest job, and those for the same engine that fit beside it.
std::list<TensorBatcher::Job> TensorBatcher::take_batch() {
  std::list<Job> jobs;
  jobs.splice(jobs.end(), waiting_, waiting_.begin());
  const Job& first = jobs.front();
  std::int64_t room = first.engine->as_items ? batch_ - items_in(first.inputs) : 0;
  for (auto next = waiting_.begin(); room > 0 && next != waiting_.end();) {
    const auto job = next++;
    if (job->engine != first.engine || items_in(job->inputs) > room) continue;
    room -= items_in(job->inputs);
    jobs.splice(jobs.end(), waiting_, job);
  }
  ++counts_.batches;
  counts_.requests += jobs.size();
  return jobs;
}

/// A job that fails does so alone.
void TensorBatcher::run(std::list<Job>& jobs) {
  Shaped& shaped = *jobs.front().engine;
  const auto run_together = [&] {
    std::vector<Tensor> inputs;
    for (const Job& job : jobs) append_items(inputs, job.inputs, 0, items_in(job.inputs));
    const std::vector<Tensor> outputs = shaped.run_items(inputs);
    std::int64_t first = 0;
    for (Job& job : jobs) {
      append_items(job.outputs, outputs, first, items_in(job.inputs));
      first += items_in(job.inputs);
    }
  };
  const bool ran = jobs.size() > 1 && !pipeline::failure_of(run_together);
  for (Job& job : jobs) {
    const auto run_alone = [&] {
      job.outputs = shaped.as_items ? shaped.run_items(job.inputs) : shaped.run(job.inputs);
    };
    std::optional<std::string> failure = ran ? std::nullopt : pipeline::failure_of(run_alone);
    job.done(std::move(job.outputs), std::move(failure));
  }
}

void TensorBatcher::run_lane(const std::stop_token& stop) {
  while (true) {
    std::unique_lock lock(mutex_);
    if (!submitted_.wait(lock, stop, [this] { return !waiting_.empty(); })) return;
    std::list<Job> jobs = take_batch();
    lock.unlock();
    run(jobs);
  }
}

}  // namespace saccade::server

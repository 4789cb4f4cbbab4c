#include <algorithm>
#include <bit>
#include <list>
#include <optional>
#include <utility>

#include "core/trace.hpp"
#include "tasks/runners/crop_graph.hpp"
#include "tasks/runners/device_stage.hpp"
#include "tasks/runners/runner.hpp"

namespace saccade::tasks {
namespace {

/// Thresholds are constants of a graph. Besides one for each size of batch, this many are kept for calls with their
/// own.
constexpr std::size_t kSpareRecordings = 8;

class GraphRunner final : public Runner {
 public:
  GraphRunner(const Stage& stage, gpu::Stream& stream, std::unique_ptr<DeviceStage> on_device, CropGraph* crops)
      : stage_(stage),
        stream_(stream),
        on_device_(std::move(on_device)),
        crops_(crops),
        results_(stream.device(), Memory::Pinned, stage.batch, stage.model.decoder->most_rows(),
                 stage.model.decoder->layout().width),
        staging_(gpu::Allocation::pinned(stream.device(), stage.batch * sizeof(ops::Region))),
        sent_(reinterpret_cast<ops::Region*>(staging_.data()), stage.batch) {
    std::ranges::fill(sent_, ops::Region{});
  }

  [[nodiscard]] Memory memory() const override { return Memory::Cuda; }

  void start(std::span<const ops::Region> regions, const Thresholds& thresholds) override {
    const auto count = static_cast<int>(regions.size());
    const int items = items_for(count);
    const ops::Region spare = regions.back().as_spare();
    bool has_changed = false;
    for (int item = 0; item < items; ++item) {
      const ops::Region& region = item < count ? regions[item] : spare;
      has_changed |= std::exchange(sent_[item], region) != region;
    }
    // They stay the same through most folders.
    if (has_changed) stream_.copy(on_device_->regions(), sent_.data(), items * sizeof(ops::Region));
    launch(recording_for(items, thresholds));
  }

  void wait() override {
    while (true) {
      wait_for_graph();
      on_device_->execution().check_overflow();
      if (crops_ != nullptr) crops_->check_overflow();
      const int items = recordings_.front().count;
      if (!on_device_->decoding().grow(items) && (crops_ == nullptr || !crops_->grow())) return;
      const Thresholds thresholds = recordings_.front().thresholds;
      recordings_.clear();
      launch(recording_for(items, thresholds));
    }
  }

  void prepare(const Thresholds& thresholds) override {
    for (int count = 1; count <= stage_.batch; ++count) recording_for(items_for(count), thresholds);
  }

  Findings findings(int item) override {
    return {results_.rows_of(item), on_device_->decoding().masks(item, results_.buffer().counts[item], sent_[item])};
  }

 private:
  /// One graph, unless the network cannot be recorded: then it runs between two, on the same stream.
  struct Recording {
    int count;
    Thresholds thresholds;
    gpu::Graph first;
    std::optional<gpu::Graph> last;
    std::vector<TensorView> inputs;
    std::vector<TensorView> outputs;
  };

  struct Timing {
    gpu::Stopwatch stopwatch;
    trace::GpuLane lane;
  };

  /// With its branches for crops a graph is slow to record, so there is not one for every count.
  [[nodiscard]] int items_for(int count) const {
    return crops_ != nullptr ? std::min(static_cast<int>(std::bit_ceil(static_cast<unsigned>(count))), stage_.batch)
                             : count;
  }

  Recording& recording_for(int count, const Thresholds& thresholds) {
    const auto found = std::ranges::find_if(recordings_, [&](const Recording& recording) {
      return recording.count == count && recording.thresholds == thresholds;
    });
    if (found != recordings_.end()) {
      recordings_.splice(recordings_.begin(), recordings_, found);
    } else {
      if (recordings_.size() == stage_.batch + kSpareRecordings) recordings_.pop_back();
      recordings_.push_front(record(count, thresholds));
    }
    return recordings_.front();
  }

  Recording record(int count, const Thresholds& thresholds) {
    const trace::Span span("record graph");
    const auto finish = [&](gpu::GraphBuilder& graph) {
      on_device_->record_decoding(graph, count, thresholds, results_.buffer());
      if (crops_ != nullptr) crops_->record(graph, {on_device_->regions(), results_.buffer(), count}, thresholds);
      return graph.instantiate();
    };
    gpu::GraphBuilder graph(stream_.device());
    on_device_->record_preprocessing(graph, count);
    if (stage_.program().records()) {
      on_device_->record_network(graph, count);
      return {count, thresholds, finish(graph)};
    }
    gpu::GraphBuilder after(stream_.device());
    return {
        count, thresholds, graph.instantiate(), finish(after), on_device_->inputs(count), on_device_->outputs(count)};
  }

  void launch(Recording& recording) {
    const trace::Span span("launch graph");
    is_timed_ = trace::is_collecting();
    if (is_timed_ && !timing_)
      timing_ = {gpu::Stopwatch(stream_), trace::GpuLane(stage_.program().description().device)};
    if (is_timed_) timing_->stopwatch.start();
    recording.first.launch(stream_);
    if (recording.last) {
      on_device_->execution().enqueue(stream_.handle(), recording.count, recording.inputs, recording.outputs);
      recording.last->launch(stream_);
    }
    if (is_timed_) timing_->stopwatch.stop();
  }

  void wait_for_graph() {
    const trace::Span span("graph");
    if (!is_timed_) return stream_.synchronize();
    timing_->lane.add("graph", std::to_string(recordings_.front().count), timing_->stopwatch.microseconds());
  }

  const Stage& stage_;
  gpu::Stream& stream_;
  std::unique_ptr<DeviceStage> on_device_;
  CropGraph* crops_;
  RowMemory results_;
  gpu::Allocation staging_;
  std::span<ops::Region> sent_;      ///< What the device holds.
  std::list<Recording> recordings_;  ///< The latest to be used is first.
  std::optional<Timing> timing_;
  bool is_timed_ = false;  ///< The run that was launched last.
};

}  // namespace

std::unique_ptr<Runner> make_graph_runner(const Stage& stage, gpu::Stream& stream, CropGraph* crops) {
  std::unique_ptr<DeviceStage> on_device = DeviceStage::of(stage, stream);
  return on_device ? std::make_unique<GraphRunner>(stage, stream, std::move(on_device), crops) : nullptr;
}

}  // namespace saccade::tasks

#include "tasks/decoders/heads.hpp"

#include <algorithm>

#include "core/tensor.hpp"

namespace saccade::tasks {
namespace {

void apply(const Thresholds& thresholds, const ops::DetectPlan& defaults, ops::DetectPlan& plan) {
  plan.score_threshold = thresholds.score.value_or(defaults.score_threshold);
  plan.limit = thresholds.max_results.value_or(defaults.limit);
  if (defaults.iou_threshold) plan.iou_threshold = thresholds.iou.value_or(*defaults.iou_threshold);
  if (plan.keypoints && defaults.keypoints) {
    plan.keypoints->threshold = thresholds.peak.value_or(defaults.keypoints->threshold);
  }
}

class HeadsOnHost final : public HostDecoding {
 public:
  explicit HeadsOnHost(const ops::DetectPlan& plan) : defaults_(plan), plan_(plan) {}

  Findings decode(std::span<const TensorView> outputs, const ops::Region& region,
                  const Thresholds& thresholds) override {
    apply(thresholds, defaults_, plan_);
    pointers_.clear();
    for (const TensorView& output : outputs) pointers_.push_back(output.data);
    for (std::size_t k = 0; k < plan_.heads.size(); ++k) {
      plan_.heads[k].rows =
          ops::listed_rows(defaults_.heads[k], [&](int output) { return element_count(outputs[output].shape); });
    }
    const std::span rows = detect_.run(plan_, pointers_);
    return {rows, plan_.masks ? detect_.masks(plan_, pointers_, region) : std::span<Mask>()};
  }

 private:
  ops::DetectPlan defaults_;
  ops::DetectPlan plan_;
  ops::CpuDetect detect_;
  std::vector<void*> pointers_;
};

class HeadsInGraph final : public GraphDecoding {
 public:
  HeadsInGraph(const gpu::Device& device, const ops::DetectPlan& plan, int batch)
      : defaults_(plan), detect_(device, plan, batch) {}

  void record(gpu::GraphBuilder& graph, const ops::DeviceBatch& batch, const Thresholds& thresholds) override {
    ops::DetectPlan plan = defaults_;
    apply(thresholds, defaults_, plan);
    detect_.record(graph, plan, batch);
  }

  bool grow(int count) override { return defaults_.masks && detect_.masks()->grow(count); }

  std::span<Mask> masks(int item, int rows, const ops::Region& region) override {
    if (!defaults_.masks) return {};
    masks_.resize(rows);
    detect_.masks()->collect(item, region, masks_);
    return masks_;
  }

 private:
  ops::DetectPlan defaults_;
  ops::CudaDetect detect_;
  std::vector<Mask> masks_;
};

class HeadsDecoder final : public Decoder {
 public:
  explicit HeadsDecoder(ops::DetectPlan plan) : plan_(std::move(plan)) {}

  [[nodiscard]] ops::RowLayout layout() const override { return plan_.layout(); }
  [[nodiscard]] int most_rows() const override { return plan_.most_detections(); }
  [[nodiscard]] std::unique_ptr<HostDecoding> on_host() const override { return std::make_unique<HeadsOnHost>(plan_); }

  [[nodiscard]] std::unique_ptr<GraphDecoding> in_graph(const gpu::Device& device, int batch) const override {
    return std::make_unique<HeadsInGraph>(device, plan_, batch);
  }

 private:
  ops::DetectPlan plan_;
};

}  // namespace

std::unique_ptr<Decoder> make_heads_decoder(ops::DetectPlan plan) {
  return std::make_unique<HeadsDecoder>(std::move(plan));
}

}  // namespace saccade::tasks

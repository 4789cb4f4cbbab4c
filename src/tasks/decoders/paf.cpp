#include "tasks/decoders/paf.hpp"

#include "core/tensor.hpp"

namespace saccade::tasks {
namespace {

using ops::paf::PafPlan;

PafPlan with_thresholds(PafPlan plan, const Thresholds& thresholds) {
  plan.problem.part_score_threshold = thresholds.part_score.value_or(plan.problem.part_score_threshold);
  plan.problem.peak_threshold = thresholds.peak.value_or(plan.problem.peak_threshold);
  return plan;
}

class PafOnHost final : public HostDecoding {
 public:
  explicit PafOnHost(const PafPlan& plan) : plan_(plan), decoder_(plan) {}

  Findings decode(std::span<const TensorView> outputs, const ops::Region& /*region*/,
                  const Thresholds& thresholds) override {
    if (thresholds != thresholds_) decoder_ = ops::paf::CpuDecoder(with_thresholds(plan_, thresholds));
    thresholds_ = thresholds;
    pointers_.clear();
    for (const TensorView& output : outputs) pointers_.push_back(output.data);
    return {decoder_.run(pointers_)};
  }

 private:
  PafPlan plan_;
  Thresholds thresholds_;  ///< Those of decoder_.
  ops::paf::CpuDecoder decoder_;
  std::vector<void*> pointers_;
};

class PafInGraph final : public GraphDecoding {
 public:
  PafInGraph(const gpu::Device& device, PafPlan plan, int batch) : device_(device), plan_(std::move(plan)) {
    plan_.problem.images = batch;
    workspace_ = gpu::Allocation::on_device(device, ops::paf::cuda_workspace_bytes(plan_));
  }

  void record(gpu::GraphBuilder& graph, const ops::DeviceBatch& batch, const Thresholds& thresholds) override {
    PafPlan plan = with_thresholds(plan_, thresholds);
    plan.problem.images = batch.count;
    for (ops::paf::MapField* field : {&plan.problem.confidence, &plan.problem.affinity}) {
      field->image_stride = static_cast<ops::i64>(batch.outputs.item_bytes[field->output] / size_of(plan.dtype));
    }
    ops::paf::enqueue(device_, graph, plan, batch.outputs.starts, workspace_.data(),
                      {batch.results.rows, batch.results.counts, batch.results.most_rows, false});
  }

 private:
  const gpu::Device& device_;
  PafPlan plan_;
  gpu::Allocation workspace_;
};

class PafDecoder final : public Decoder {
 public:
  PafDecoder(PafPlan plan, int stride) : plan_(std::move(plan)), stride_(stride) {}

  [[nodiscard]] ops::RowLayout layout() const override {
    const int parts = plan_.problem.part_count;
    // A whole person's sum has a term for each part, and one for each limb of the tree that joins them.
    return {.width = ops::paf::floats_per_person(plan_.problem),
            .keypoints = 1,
            .parts = parts,
            .score_unit = 1 / static_cast<float>(2 * parts - 1),
            .keypoint_unit = static_cast<float>(stride_),
            .keypoints_count_from_corner = true};
  }

  [[nodiscard]] bool places_hidden_keypoints() const override { return false; }
  [[nodiscard]] int most_rows() const override { return ops::paf::most_people(plan_.problem); }

  [[nodiscard]] std::unique_ptr<HostDecoding> on_host() const override { return std::make_unique<PafOnHost>(plan_); }

  [[nodiscard]] std::unique_ptr<GraphDecoding> in_graph(const gpu::Device& device, int batch) const override {
    return std::make_unique<PafInGraph>(device, plan_, batch);
  }

 private:
  PafPlan plan_;
  int stride_;
};

}  // namespace

std::unique_ptr<Decoder> make_paf_decoder(PafPlan plan, int stride) {
  return std::make_unique<PafDecoder>(std::move(plan), stride);
}

}  // namespace saccade::tasks

#include "ops/detect/detect.hpp"

#include <algorithm>

#include "ops/detect/scan.hpp"
#include "ops/detect/segment.hpp"
#include "ops/kernels.hpp"

namespace saccade::ops {
namespace {

/// The use of a workspace: candidates, then what NMS needs.
struct DetectWorkspace {
  DetectWorkspace(const DetectPlan& plan, void* workspace, int items, std::size_t (*nms_bytes)(const NmsProblem&)) {
    const int count = plan.candidate_count();
    const std::int64_t total = std::int64_t{items} * count;
    Carver carver(workspace);
    candidates.per_item = count;
    candidates.scores = carver.take<float>(total);
    if (!plan.activation) {
      candidates.boxes = carver.take<float>(4 * total);
      candidates.classes = carver.take<int>(total);
    }
    if (plan.is_turned()) candidates.turned = carver.take<TurnedRectangle>(total);
    problem = {.boxes = plan.iou_threshold ? candidates.boxes : nullptr,
               .scores = candidates.scores,
               .groups = candidates.classes,
               .turned = candidates.turned,
               .images = items,
               .count = count,
               .limit = plan.most_detections(),
               .iou_threshold = plan.iou_threshold.value_or(1),
               .score_threshold = plan.score_threshold,
               .has_score_threshold = true};
    nms = carver.take<std::byte>(static_cast<std::int64_t>(nms_bytes(problem)));
    bytes = carver.used();
  }

  Candidates candidates{};
  NmsProblem problem;
  void* nms;
  std::size_t bytes;
};

Head bound_to(Head head, const OutputMemory& outputs) {
  for (Field* field : fields_of(head)) outputs.bind(*field);
  return head;
}

Keypoints bound_keypoints(const DetectPlan& plan, const OutputMemory& outputs) {
  Keypoints keypoints = plan.keypoints.value_or(Keypoints());
  for (std::size_t k = 0; plan.keypoints && k < plan.heads.size(); ++k) {
    outputs.bind(keypoints.heads[k].values);
    keypoints.heads[k].rows = plan.heads[k].rows;
  }
  return keypoints;
}

MaskHead bound_masks(const DetectPlan& plan, const OutputMemory& outputs) {
  MaskHead masks = *plan.masks;
  outputs.bind(masks.prototypes);
  outputs.bind(masks.coefficients);
  masks.candidates_per_row = plan.heads.front().candidates_per_row();
  return masks;
}

/// Calls `decode` with the job of each head that has rows. Their candidates follow each other.
template <typename Decode>
void for_each_head(const DetectPlan& plan, const OutputMemory& outputs, const void* wanted_classes,
                   Candidates candidates, Decode decode) {
  const auto filtered = static_cast<int>(plan.wanted_classes.size());
  const ClassFilter filter{filtered != 0 ? static_cast<const u8*>(wanted_classes) : nullptr, filtered};
  for (const Head& head : plan.heads) {
    const std::ptrdiff_t count = head.candidate_count();
    if (count != 0) decode(DecodeArguments{bound_to(head, outputs), plan.score_threshold, filter, candidates, nullptr});
    candidates = candidates.from(count);
  }
}

/// A value that a row's best class must be above, for the row to score above the threshold. It errs on the low side.
float least_class_value(const Head& head, float threshold) {
  // For the rounding of the sigmoid.
  constexpr float kMargin = 0.01F;
  if (head.class_coding == ClassCoding::Probability) return threshold;
  const float below = std::min(threshold, 1 - kMargin);
  return below > 0 ? std::log(below / (1 - below)) - kMargin : -infinity();
}

/// Without an objectness every class of every row must be looked at, and most rows hold nothing.
void decode_head(const DecodeArguments& job) {
  const Head& head = job.head;
  float* const scores = job.candidates.scores;
  const bool scans = head.objectness.output < 0 && head.classes.type == Stored::Float32 && head.class_power == 1 &&
                     (head.class_coding == ClassCoding::Probability || head.class_coding == ClassCoding::Sigmoid);
  if (scans) mark_rows_above(head, least_class_value(head, job.threshold), scores);
  // Backwards, since a row's scores may overwrite the marks of later rows.
  const int each = head.candidates_per_row();
  for (int row = head.rows - 1; row >= 0; --row) {
    const bool hopeless = scans && scores[row] == 0;
    for (int index = row * each; index < (row + 1) * each; ++index) {
      scores[index] = hopeless ? not_a_number() : decode_candidate(job, index, AllClasses{}, true);
    }
  }
}

void score_classes(const Head& head, Activation wanted, float* scores) {
  const std::span values(scores, head.class_count);
  for (int k = 0; k < head.class_count; ++k) values[k] = read(head.classes, 0, k);
  LogitSummary summary{values[0], values[0], 0};
  for (const float logit : values) summary = combined(summary, {logit, logit, logit});
  double exp_sum = 0;
  for (const float logit : values) exp_sum += std::exp(logit - summary.highest);
  const Activation activation = resolved(wanted, summary);
  for (float& value : values) value = activated(activation, value, summary.highest, static_cast<float>(exp_sum));
}

}  // namespace

int DetectPlan::candidate_count() const {
  if (activation) return heads.front().class_count;
  int count = 0;
  for (const Head& head : heads) count += head.candidate_count();
  return count;
}

int DetectPlan::most_detections() const {
  const int most = candidate_count() / heads.front().candidates_per_row();
  return limit > 0 ? std::min(limit, most) : most;
}

RowLayout DetectPlan::layout() const {
  RowLayout layout{.has_masks = masks.has_value()};
  const auto append = [&](int columns) { return std::exchange(layout.width, layout.width + columns); };
  if (has_classes) layout.class_index = append(1);
  if (!activation) layout.box = append(4);
  if (is_turned()) layout.turned_box = append(5);
  if (keypoints) {
    layout.parts = keypoints->parts;
    layout.keypoints = append(3 * layout.parts);
  }
  return layout;
}

int listed_rows(const Head& head, const std::function<std::int64_t(int)>& elements_of) {
  if (head.class_coding != ClassCoding::Index) return head.rows;
  std::int64_t rows = head.rows > 0 ? head.rows : INT32_MAX;
  for (const Field& field : {head.boxes, head.objectness, head.classes}) {
    if (field.output >= 0) rows = std::min<std::int64_t>(rows, elements_of(field.output) / field.row_stride);
  }
  return static_cast<int>(rows);
}

std::vector<std::vector<float>> decode_every_row(const DetectPlan& plan, std::span<void* const> outputs) {
  Keypoints keypoints = bound_keypoints(plan, {outputs});
  keypoints.threshold = -infinity();
  std::vector<std::byte> memory(DetectWorkspace(plan, nullptr, 1, cpu_nms_workspace_bytes).bytes);
  const Candidates candidates = DetectWorkspace(plan, memory.data(), 1, cpu_nms_workspace_bytes).candidates;
  for_each_head(plan, {outputs}, plan.wanted_classes.data(), candidates, [](DecodeArguments job) {
    job.threshold = -infinity();
    decode_head(job);
  });
  std::vector<std::vector<float>> rows;
  for (int index = 0; index < plan.candidate_count(); ++index) {
    const auto [x1, y1, x2, y2] = load_numbers<float>(candidates.boxes, index);
    std::vector<float>& row =
        rows.emplace_back(std::vector{candidates.scores[index], widen(candidates.classes[index]), x1, y1, x2, y2});
    for (int part = 0; part < keypoints.parts; ++part) {
      row.resize(row.size() + 3);
      write_part(keypoints, 0, index, part, &row[row.size() - 3]);
    }
  }
  return rows;
}

std::span<const float> CpuDetect::run(const DetectPlan& plan, std::span<void* const> outputs) {
  workspace_.resize(DetectWorkspace(plan, nullptr, 1, cpu_nms_workspace_bytes).bytes);
  const DetectWorkspace workspace(plan, workspace_.data(), 1, cpu_nms_workspace_bytes);
  if (plan.activation) {
    score_classes(bound_to(plan.heads.front(), {outputs}), *plan.activation, workspace.candidates.scores);
  } else {
    for_each_head(plan, {outputs}, plan.wanted_classes.data(), workspace.candidates, decode_head);
  }
  kept_ = cpu_nms(workspace.problem, workspace.nms);
  const RowLayout layout = plan.layout();
  rows_.resize(kept_.size() * layout.width);
  const GatherArguments job{.candidates = workspace.candidates,
                            .keypoints = bound_keypoints(plan, {outputs}),
                            .layout = layout,
                            .ranks = kept_.data(),
                            .results = {rows_.data(), nullptr, 0, layout.width}};
  for (int result = 0; result < std::ssize(kept_); ++result) {
    for (int piece = 0; piece <= layout.parts; ++piece) write_piece(job, 0, result, piece);
  }
  return rows_;
}

std::span<Mask> CpuDetect::masks(const DetectPlan& plan, std::span<void* const> outputs, const Region& region) {
  const MaskHead head = bound_masks(plan, {outputs});
  const RowLayout layout = plan.layout();
  masks_.resize(kept_.size());
  for (std::size_t k = 0; k < kept_.size(); ++k) {
    masks_[k] = tracer_.trace(head, region, index_in(kept_[k]), &rows_[k * layout.width + layout.box]);
  }
  return masks_;
}

CudaDetect::CudaDetect(const gpu::Device& device, const DetectPlan& plan, int batch)
    : device_(&device),
      workspace_(
          gpu::Allocation::on_device(device, DetectWorkspace(plan, nullptr, batch, cuda_nms_workspace_bytes).bytes)) {
  if (plan.masks) masks_.emplace(device, batch);
  if (plan.wanted_classes.empty()) return;
  wanted_classes_ = gpu::Allocation::on_device(device, plan.wanted_classes.size());
  gpu::Stream stream(device);
  stream.copy(wanted_classes_.data(), plan.wanted_classes.data(), wanted_classes_.size());
  stream.synchronize();
}

void CudaDetect::record(gpu::Queue& queue, const DetectPlan& plan, const DeviceBatch& batch) const {
  constexpr std::string_view kFile = "ops/detect/detect.cuh";
  const auto for_each_item = [&](gpu::Launch launch) {
    launch.grid[1] = batch.count;
    queue.launch(launch);
  };
  const DetectWorkspace pieces(plan, workspace_.data(), batch.count, cuda_nms_workspace_bytes);
  const Head first = bound_to(plan.heads.front(), batch.outputs);
  if (plan.activation) {
    for_each_item(
        launch_of(*device_, kFile, "score_classes", 1, kClassifyThreads,
                  ClassifyArguments{first.classes, first.class_count, *plan.activation, pieces.candidates.scores}));
  } else {
    const bool is_list = first.class_coding == ClassCoding::Index;
    for_each_head(plan, batch.outputs, wanted_classes_.data(), pieces.candidates, [&](DecodeArguments job) {
      if (is_list) job.listed_rows = reinterpret_cast<const i64*>(batch.output_sizes[first.boxes.output]);
      const std::int64_t blocks = ceil_div(job.head.candidate_count(), kDecodeThreads / kLanesPerRow);
      for_each_item(launch_of(*device_, kFile, "decode_head", blocks, kDecodeThreads, job));
    });
  }
  const NmsSelection kept = enqueue_nms_selection(*device_, queue, pieces.problem, pieces.nms);
  const GatherArguments rows{
      pieces.candidates, bound_keypoints(plan, batch.outputs), plan.layout(), kept.ranks, kept.counts, batch.results};
  if (!masks_) return for_each_item(launch_of(*device_, kFile, "gather_rows", 1, kGatherThreads, rows));

  const MaskArguments masks = masks_->arguments(batch.count, bound_masks(plan, batch.outputs), batch.regions);
  gpu::Launch segment = launch_of(*device_, "ops/detect/segment.cuh", "gather_and_trace", 1 + masks.blocks,
                                  kMaskThreads, SegmentArguments{rows, masks});
  segment.shared_bytes = sizeof(float) * kMaskStripCells * plan.masks->grid_height;
  for_each_item(std::move(segment));
}

}  // namespace saccade::ops

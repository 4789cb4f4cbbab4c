#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "gpu/queue.hpp"
#include "ops/detect/classes.hpp"
#include "ops/detect/gather.hpp"
#include "ops/masks/masks.hpp"
#include "ops/nms/nms.hpp"
#include "ops/regions/device_batch.hpp"

// From a network's outputs to rows of results, best first: decode, threshold, NMS within each class, limit.
namespace saccade::ops {

struct DetectPlan {
  std::vector<Head> heads;
  /// Set for a classifier. It has one head of one row, whose every class is a candidate without a box.
  std::optional<Activation> activation;
  float score_threshold = 0;
  std::optional<float> iou_threshold;
  int limit = 0;  ///< 0 means none.
  std::optional<Keypoints> keypoints;
  std::optional<MaskHead> masks;  ///< For a plan of one head.
  bool has_classes = true;
  std::vector<u8> wanted_classes;  ///< As ClassFilter has them. Empty keeps all.

  [[nodiscard]] int candidate_count() const;
  /// A head that ranks every class still gives no more results than it has rows.
  [[nodiscard]] int most_detections() const;
  [[nodiscard]] bool is_turned() const { return heads.front().angle.output >= 0; }
  [[nodiscard]] RowLayout layout() const;
};

inline std::array<Field*, 4> fields_of(Head& head) {
  return {&head.boxes, &head.objectness, &head.classes, &head.angle};
}

/// The head's rows, given the number of elements of each output: a model with NMS inside lists as many as it found.
int listed_rows(const Head& head, const std::function<std::int64_t(int)>& elements_of);

/// Without thresholds or NMS, to compare two models. Each row is a score, a class, a box and any keypoints. Where
/// those are not finite, the score is NaN.
std::vector<std::vector<float>> decode_every_row(const DetectPlan& plan, std::span<void* const> outputs);

class CpuDetect {
 public:
  /// The rows last until the next call. Memory is allocated only when a plan needs more than any before it.
  std::span<const float> run(const DetectPlan& plan, std::span<void* const> outputs);
  /// After run(), one for each row.
  std::span<Mask> masks(const DetectPlan& plan, std::span<void* const> outputs, const Region& region);

 private:
  std::vector<std::byte> workspace_;
  std::span<const Rank> kept_;
  std::vector<float> rows_;
  CpuMasks tracer_;
  std::vector<Mask> masks_;
};

/// The kernels and the workspace for one batch at a time. Its items share each launch.
class CudaDetect {
 public:
  /// Later plans may differ from this one, which has no limit, in their thresholds and limit alone.
  CudaDetect(const gpu::Device& device, const DetectPlan& plan, int batch);

  void record(gpu::Queue& queue, const DetectPlan& plan, const DeviceBatch& batch) const;
  /// Null unless the plan has masks.
  [[nodiscard]] CudaMasks* masks() { return masks_ ? &*masks_ : nullptr; }

 private:
  const gpu::Device* device_;
  gpu::Allocation workspace_;
  gpu::Allocation wanted_classes_;
  std::optional<CudaMasks> masks_;
};

}  // namespace saccade::ops

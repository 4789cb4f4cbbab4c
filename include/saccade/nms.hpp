#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "saccade/launch.hpp"
#include "saccade/tensor.hpp"

// Exact greedy non-maximum suppression, with the same result on the CPU and the GPU. Boxes and scores are Float32 or
// Float16. Equal scores go to the lower index. A NaN score is never selected. A box without a positive, finite area
// neither suppresses nor is suppressed. See docs/nms.md.
namespace saccade::ops {

enum class NmsConvention : std::uint8_t {
  /// Any two opposite corners. A score must be above the threshold. A limit per class of 0 or less selects nothing.
  Onnx,
  /// Ordered corners. A score must reach the threshold, if that is positive. A limit per class of 0 or less is no
  /// limit.
  Mmcv,
};

struct NmsOptions {
  float iou_threshold = 0;  ///< From 0 to 1. A box is dropped if its IoU with a kept box is above it.
  std::optional<float> score_threshold;
  std::optional<std::int64_t> limit_per_class;
  /// Keeps the best of each image. Its rows then go by falling score, whatever their classes.
  std::optional<std::int64_t> limit_per_image;
  /// Each box counts with its best class alone, and all classes are suppressed, ordered and limited as one.
  bool class_agnostic = false;
  bool centre_boxes = false;  ///< Centre and size, in place of corners.
  int offset = 0;             ///< 0 or 1, added to every width and height.
  NmsConvention convention = NmsConvention::Onnx;
};

struct NmsOutput {
  TensorView selected;            ///< Int32 or Int64, with room for at least nms_capacity() rows.
  std::int64_t* count = nullptr;  ///< If not null, takes the number selected. For a GPU, in CUDA or pinned memory.
  bool pad = true;                ///< Fills the other rows with -1. Without it they may hold anything.
};

/// The most that can be selected. `scores` is the shape [B,C,N], or [N] for nms() and batched_nms().
std::int64_t nms_capacity(const Shape& scores, const NmsOptions& options = {});
std::size_t nms_workspace_bytes(const Shape& scores, Memory memory, const NmsOptions& options = {});

/// From boxes [B,N,4] and scores [B,C,N] to rows of (image, class, box): by image, then class, then falling score.
void non_max_suppression(const TensorView& boxes, const TensorView& scores, const NmsOptions& options,
                         const NmsOutput& output, const Launch& launch);

/// As torchvision's: from boxes [N,4], with ordered corners, and scores [N] to indices, by falling score.
void nms(const TensorView& boxes, const TensorView& scores, float iou_threshold, const NmsOutput& output,
         const Launch& launch);

/// As nms(), but boxes of different `groups`, Int32 or Int64 [N], ignore each other.
void batched_nms(const TensorView& boxes, const TensorView& scores, const TensorView& groups, float iou_threshold,
                 const NmsOutput& output, const Launch& launch);

}  // namespace saccade::ops

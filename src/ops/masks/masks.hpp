#pragma once

#include <span>
#include <vector>

#include "gpu/queue.hpp"
#include "ops/masks/tracing.hpp"
#include "saccade/results.hpp"

// Instance masks at the picture's own size, cut to their boxes and run-length encoded. A head's fields have their data.
namespace saccade::ops {

class CpuMasks {
 public:
  /// `box` is the candidate's, in pixels of the input.
  Mask trace(const MaskHead& head, const Region& region, int candidate, const float* box);

 private:
  std::vector<float> logits_;
};

/// The memory for tracing the masks of a batch with masks.cuh. Only their edges leave the GPU.
class CudaMasks {
 public:
  CudaMasks(const gpu::Device& device, int batch);

  /// For a run of so many items. `regions` are in device memory.
  [[nodiscard]] MaskArguments arguments(int items, const MaskHead& head, const Region* regions) const;
  /// After such a run. If the edges had no room, it makes more and gives true: record and run again.
  bool grow(int items);
  /// Once that has given false, gives an item's first so many masks.
  void collect(int item, const Region& region, std::span<Mask> masks) const;

 private:
  [[nodiscard]] int blocks_per_item(int items) const;
  [[nodiscard]] MaskBuffer buffer_for(int items) const;

  const gpu::Device* device_;
  gpu::Allocation words_needed_;
  gpu::Allocation words_;
  int items_ = 0;  ///< Of the last run.
};

}  // namespace saccade::ops

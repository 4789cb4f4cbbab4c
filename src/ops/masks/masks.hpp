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

  /// `regions` are in device memory.
  [[nodiscard]] MaskArguments arguments(const MaskHead& head, const Region* regions) const;
  /// After a run of so many items. If the edges had no room, it makes more and gives true: record and run again.
  bool grow(int items);
  /// After a run in which they had, gives an item's first so many masks.
  void collect(int item, const Region& region, std::span<Mask> masks) const;

 private:
  void make_room(u64 words);

  const gpu::Device* device_;
  int batch_;
  gpu::Allocation counters_;
  gpu::Allocation pinned_;
  MaskBuffer buffer_{};
};

}  // namespace saccade::ops

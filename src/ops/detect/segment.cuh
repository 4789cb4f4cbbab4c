#include "ops/detect/gather.cuh"
#include "ops/detect/segment.hpp"
#include "ops/masks/masks.cuh"

namespace saccade::ops {

/// The grid has a row of blocks for each item: one writes its rows, while the others trace its masks. As two branches
/// of a graph, they would wait longer for each other than they work.
extern "C" __global__ void __launch_bounds__(kMaskThreads, kMaskBlocksPerMultiprocessor)
    gather_and_trace(const __grid_constant__ SegmentArguments arguments) {
  const GatherArguments& rows = arguments.rows;
  const int item = blockIdx.y;
  wait_for_inputs();
  release_dependents();
  if (blockIdx.x == 0) return gather_in_block(rows, item);
  const MaskOwners owners{rows.ranks + i64{item} * rows.candidates.per_item, rows.kept[item],
                          rows.candidates.of_item(item).boxes};
  trace_masks(arguments.masks.of_item(item), owners, blockIdx.x - 1);
}

}  // namespace saccade::ops

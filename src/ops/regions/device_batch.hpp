#pragma once

#include <cstdint>
#include <span>

#include "ops/detect/field.hpp"
#include "ops/preprocess/sampling.hpp"
#include "ops/regions/rows.hpp"

namespace saccade::ops {

/// Where a network's outputs lie.
struct OutputMemory {
  std::span<void* const> starts;
  std::span<const std::size_t> item_bytes{};  ///< From one item of each to the next. Empty for a single item.

  /// Gives a field its data, if it is present.
  void bind(Field& field) const {
    if (field.output < 0) return;
    field.data = starts[field.output];
    if (!item_bytes.empty()) field.item_bytes = static_cast<i64>(item_bytes[field.output]);
  }
};

/// A batch on a GPU, to be decoded. The addresses are the same whenever the graph runs.
struct DeviceBatch {
  int count = 0;
  OutputMemory outputs;
  const Region* regions = nullptr;  ///< In device memory.
  RowBuffer results{};              ///< To be filled. It may be pinned memory.
  /// For each output whose size depends on the data, where that lies in device memory. Null for the others.
  std::span<const std::int64_t* const> output_sizes{};
};

}  // namespace saccade::ops

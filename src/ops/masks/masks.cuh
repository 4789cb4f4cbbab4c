#pragma once

#include "ops/masks/tracing.hpp"

namespace saccade::ops {

template <typename T>
SACCADE_DEVICE void mix_prototypes(const MaskHead& head, const MaskWindow& window, const MaskTerms& terms,
                                   const float* coefficients, float* logits) {
  const int pitch = window.columns.cells();
  for (int k = threadIdx.x; k < pitch * window.rows.cells(); k += kMaskThreads) {
    const int cell = (window.rows.first_cell + k / pitch) * head.grid_width + window.columns.first_cell + k % pitch;
    const T* values = address_of<T>(head.prototypes, cell, terms.first);
    float sum = 0;
#pragma unroll 32
    for (int term = 0; term < terms.count; ++term) {
      sum += coefficients[term] * widen(values[term * head.prototypes.column_stride]);
    }
    logits[k] = sum;
  }
}

/// A warp traces 32 columns. The slice is in the host's memory, where each scattered store would cross the bus alone,
/// so the chunk is first put together in shared memory. A column with many edges is traced again.
SACCADE_DEVICE void write_chunk(const MaskBuffer& slice, u64* words_used, const MaskWindow& window, const float* logits,
                                u32 mask, int first_column, int height) {
  constexpr int kKeptEdges = 8;  // Of a column. A person has two to six.
  __shared__ u32 kept[kKeptEdges][kMaskThreads];
  __shared__ u32 staging[kMaskThreads / 32][kMaskChunkWords + 32 * kKeptEdges];
  const int lane = threadIdx.x % 32;
  const int column = first_column + lane;
  const u32 top = static_cast<u32>(column) * height;
  u32 own = 0;
  if (column < window.columns.end_pixel) {
    window.trace_column(logits, column, [&](int row) { kept[own++ % kKeptEdges][threadIdx.x] = top + row; });
  }
  u32 through_own = own;
  for (int step = 1; step < 32; step *= 2) {
    const u32 lower = __shfl_up_sync(kAllLanes, through_own, step);
    if (lane >= step) through_own += lower;
  }
  const u32 edges = __shfl_sync(kAllLanes, through_own, 31);
  if (edges == 0) return;
  const u64 words = u64{edges} + kMaskChunkWords;
  const u64 start = __shfl_sync(kAllLanes, lane == 0 ? atomicAdd(words_used, words) : u64{0}, 0);
  if (start + words > slice.slice_words) return;
  const bool is_staged = edges <= 32 * kKeptEdges;
  u32* const chunk = is_staged ? staging[threadIdx.x / 32] : slice.words + start;
  if (lane == 0) *reinterpret_cast<MaskChunk*>(chunk) = {mask, static_cast<u32>(first_column), edges};
  u32* next = chunk + kMaskChunkWords + (through_own - own);
  if (own > kKeptEdges) {
    window.trace_column(logits, column, [&](int row) { *next++ = top + row; });
  } else {
    for (u32 k = 0; k < own; ++k) next[k] = kept[k][threadIdx.x];
  }
  __syncwarp();
  for (u32 word = lane; is_staged && word < words; word += 32) slice.words[start + word] = chunk[word];
  __syncwarp();
}

/// An item's blocks share out the strips of its masks. Atomics decide where a chunk lies, and never what it holds.
SACCADE_DEVICE void trace_masks(const MaskArguments& arguments, const MaskOwners& owners, int block) {
  constexpr int kStep = kMaskStripCells - 1;
  __shared__ float coefficients[kMostPrototypes];
  __shared__ u64 words_used;
  const MaskHead& head = arguments.head;
  const MaskBuffer slice = arguments.buffer.from(block);
  if (threadIdx.x == 0) words_used = 0;
  auto* const logits = reinterpret_cast<float*>(dynamic_shared_memory());

  const Region region = *arguments.region;
  const int strips = (head.grid_width + kStep - 1) / kStep;
  const i64 tasks = i64{owners.count} * strips;
  for (i64 task = block; task < tasks; task += arguments.blocks) {
    const auto mask = static_cast<u32>(task / strips);
    const auto strip = static_cast<int>(task % strips);
    const int candidate = index_in(owners.ranks[mask]);
    const MaskTerms terms = MaskTerms::of(head, candidate);
    const float coefficient = threadIdx.x < terms.count ? terms.coefficient(head, threadIdx.x) : 0;
    MaskWindow window = MaskWindow::of(head, region, owners.boxes + 4 * i64{candidate});
    if (window.empty()) continue;
    window.columns.keep_between(strip == 0 ? -infinity() : widen(strip * kStep),
                                strip == strips - 1 ? infinity() : widen((strip + 1) * kStep));
    if (window.empty()) continue;

    static_assert(kMostPrototypes == kMaskThreads);
    coefficients[threadIdx.x] = coefficient;
    __syncthreads();
    if (head.prototypes.type == Stored::Float16) {
      mix_prototypes<Half>(head, window, terms, coefficients, logits);
    } else {
      mix_prototypes<float>(head, window, terms, coefficients, logits);
    }
    __syncthreads();
    const int first = window.columns.first_pixel + threadIdx.x / 32 * 32;
    for (int column = first; column < window.columns.end_pixel; column += kMaskThreads) {
      write_chunk(slice, &words_used, window, logits, mask, column, region.picture_height);
    }
  }

  __syncthreads();
  if (threadIdx.x == 0) *slice.words_needed = words_used;
}

}  // namespace saccade::ops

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

/// A warp traces 32 columns twice: to count their edges, and once it has room for them, to write them. The buffer is
/// the host's, where each scattered store would cross the bus alone, so a chunk is first put together in shared memory.
SACCADE_DEVICE void write_chunk(const MaskArguments& arguments, const MaskWindow& window, const float* logits, u32 mask,
                                int first_column, int height) {
  constexpr int kStagedWords = 512;  // Up to 15 edges a column. A more ragged chunk is written directly.
  __shared__ u32 staging[kMaskThreads / 32][kStagedWords];
  const MaskBuffer& buffer = arguments.buffer;
  const int lane = threadIdx.x % 32;
  const int column = first_column + lane;
  u32 own = 0;
  if (column < window.columns.end_pixel) window.trace_column(logits, column, [&](int) { ++own; });
  u32 through_own = own;
  for (int step = 1; step < 32; step *= 2) {
    const u32 lower = __shfl_up_sync(kAllLanes, through_own, step);
    if (lane >= step) through_own += lower;
  }
  const u32 edges = __shfl_sync(kAllLanes, through_own, 31);
  if (edges == 0) return;
  const u64 words = u64{edges} + kMaskChunkWords;
  const u64 start = __shfl_sync(kAllLanes, lane == 0 ? atomicAdd(&arguments.counters->words, words) : u64{0}, 0);
  if (start + words > buffer.capacity) return;
  const bool is_staged = words <= kStagedWords;
  u32* const chunk = is_staged ? staging[threadIdx.x / 32] : buffer.words + start;
  if (lane == 0) *reinterpret_cast<MaskChunk*>(chunk) = {mask, static_cast<u32>(first_column), edges};
  u32* next = chunk + kMaskChunkWords + (through_own - own);
  const u32 top = static_cast<u32>(column) * height;
  if (own != 0) window.trace_column(logits, column, [&](int row) { *next++ = top + row; });
  __syncwarp();
  for (u32 word = lane; is_staged && word < words; word += 32) buffer.words[start + word] = chunk[word];
  __syncwarp();
}

/// So many blocks share out the strips of one item's masks. Atomics decide where a chunk lies, and never what it holds.
SACCADE_DEVICE void trace_masks(const MaskArguments& arguments, const MaskOwners& owners, u32 block, u32 blocks) {
  constexpr int kStep = kMaskStripCells - 1;
  __shared__ float coefficients[kMostPrototypes];
  const MaskHead& head = arguments.head;
  auto* const logits = reinterpret_cast<float*>(dynamic_shared_memory());

  const Region region = *arguments.region;
  const int strips = (head.grid_width + kStep - 1) / kStep;
  const i64 tasks = i64{owners.count} * strips;
  for (i64 task = block; task < tasks; task += blocks) {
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
      write_chunk(arguments, window, logits, mask, column, region.picture_height);
    }
  }

  __syncthreads();
  if (threadIdx.x != 0) return;
  __threadfence();
  if (atomicAdd(&arguments.counters->finished_blocks, 1) + 1 != blocks) return;
  *arguments.buffer.words_needed = atomicExch(&arguments.counters->words, u64{0});
  arguments.counters->finished_blocks = 0;
}

}  // namespace saccade::ops

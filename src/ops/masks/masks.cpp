#include "ops/masks/masks.hpp"

#include <algorithm>
#include <functional>
#include <limits>
#include <numeric>
#include <tuple>

#include "core/error.hpp"

namespace saccade::ops {
namespace {

/// For each block: some strips of a 1080p picture, of about 200 columns.
constexpr u64 kFirstSliceWords = 4096;
/// The strips of one large mask, even if a batch has the GPU full.
constexpr int kFewestBlocksPerItem = 8;

/// Takes a mask's edges in order, and keeps them where its runs will be.
class MaskEncoder {
 public:
  explicit MaskEncoder(const Region& region) : mask_{region.picture_width, region.picture_height, {}} {
    if (i64{mask_.width} * mask_.height > std::numeric_limits<u32>::max()) {
      fail("a picture of {}x{} is too large for masks, which count pixels in 32 bits", mask_.width, mask_.height);
    }
  }

  void reserve(std::size_t edges) { mask_.runs.reserve(edges + 1); }

  /// Two edges at one place are none.
  void add(u32 edge) {
    if (!mask_.runs.empty() && mask_.runs.back() == edge) return mask_.runs.pop_back();
    mask_.runs.push_back(edge);
  }

  Mask finish() && {
    std::vector<u32>& runs = mask_.runs;
    const u32 pixels = static_cast<u32>(mask_.width) * mask_.height;
    if (runs.empty() || runs.back() != pixels) runs.push_back(pixels);
    std::adjacent_difference(runs.begin(), runs.end(), runs.begin());
    return std::move(mask_);
  }

 private:
  Mask mask_;
};

template <typename T>
void add_prototype(const MaskHead& head, const MaskWindow& window, int prototype, float coefficient, float* logits) {
  const int pitch = window.columns.cells();
  const i64 step = head.prototypes.row_stride;
  for (int row = window.rows.first_cell; row <= window.rows.last_cell; ++row, logits += pitch) {
    const T* values = address_of<T>(head.prototypes, row * head.grid_width + window.columns.first_cell, prototype);
    for (int k = 0; k < pitch; ++k) logits[k] += coefficient * widen(values[k * step]);
  }
}

}  // namespace

Mask CpuMasks::trace(const MaskHead& head, const Region& region, int candidate, const float* box) {
  MaskEncoder encoder(region);
  const MaskWindow window = MaskWindow::of(head, region, box);
  if (window.empty()) return std::move(encoder).finish();

  logits_.assign(i64{window.columns.cells()} * window.rows.cells(), 0);
  const MaskTerms terms = MaskTerms::of(head, candidate);
  const auto add = head.prototypes.type == Stored::Float16 ? add_prototype<Half> : add_prototype<float>;
  for (int term = 0; term < terms.count; ++term) {
    add(head, window, terms.first + term, terms.coefficient(head, term), logits_.data());
  }
  for (int column = window.columns.first_pixel; column < window.columns.end_pixel; ++column) {
    const u32 top = static_cast<u32>(column) * region.picture_height;
    window.trace_column(logits_.data(), column, [&](int row) { encoder.add(top + row); });
  }
  return std::move(encoder).finish();
}

CudaMasks::CudaMasks(const gpu::Device& device, int batch) : device_(&device) {
  int slices = 0;
  for (int items = 1; items <= batch; ++items) slices = std::max(slices, items * blocks_per_item(items));
  words_needed_ = gpu::Allocation::pinned(device, slices * sizeof(u64));
  words_ = gpu::Allocation::pinned(device, slices * kFirstSliceWords * sizeof(u32));
}

/// With the block that writes its rows, they all run at once.
int CudaMasks::blocks_per_item(int items) const {
  return std::max(kMaskBlocksPerMultiprocessor * device_->facts().multiprocessors / items - 1, kFewestBlocksPerItem);
}

MaskBuffer CudaMasks::buffer_for(int items) const {
  return {reinterpret_cast<u32*>(words_.data()), words_.size() / sizeof(u32) / items / blocks_per_item(items),
          reinterpret_cast<u64*>(words_needed_.data())};
}

MaskArguments CudaMasks::arguments(int items, const MaskHead& head, const Region* regions) const {
  return {head, regions, buffer_for(items), blocks_per_item(items)};
}

bool CudaMasks::grow(int items) {
  items_ = items;
  const MaskBuffer buffer = buffer_for(items);
  const int slices = items * blocks_per_item(items);
  const u64 needed = *std::max_element(buffer.words_needed, buffer.words_needed + slices);
  if (needed <= buffer.slice_words) return false;
  words_ = gpu::Allocation::pinned(*device_, 2 * needed * slices * sizeof(u32));
  return true;
}

void CudaMasks::collect(int item, const Region& region, std::span<Mask> masks) const {
  const int blocks = blocks_per_item(items_);
  const MaskBuffer buffer = buffer_for(items_).from(item * blocks);
  std::vector<const MaskChunk*> chunks;
  for (int block = 0; block < blocks; ++block) {
    const MaskBuffer slice = buffer.from(block);
    for (u64 word = 0; word < *slice.words_needed; word += kMaskChunkWords + chunks.back()->edge_count) {
      chunks.push_back(reinterpret_cast<const MaskChunk*>(slice.words + word));
    }
  }
  std::ranges::sort(chunks, {}, [](const MaskChunk* chunk) { return std::tuple(chunk->mask, chunk->first_column); });

  auto chunk = chunks.begin();
  for (std::size_t index = 0; index < masks.size(); ++index) {
    MaskEncoder encoder(region);
    const auto end = std::find_if(chunk, chunks.end(), [&](const MaskChunk* one) { return one->mask != index; });
    encoder.reserve(
        std::transform_reduce(chunk, end, std::size_t{0}, std::plus(), std::mem_fn(&MaskChunk::edge_count)));
    for (; chunk != end; ++chunk) {
      for (const u32 edge : std::span(reinterpret_cast<const u32*>(*chunk + 1), (*chunk)->edge_count))
        encoder.add(edge);
    }
    masks[index] = std::move(encoder).finish();
  }
}

}  // namespace saccade::ops

#include "ops/masks/masks.hpp"

#include <algorithm>
#include <functional>
#include <limits>
#include <numeric>
#include <tuple>

#include "core/error.hpp"

namespace saccade::ops {
namespace {

/// About 50 objects of a 1080p picture.
constexpr u64 kFirstMaskWords = 1 << 16;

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

CudaMasks::CudaMasks(const gpu::Device& device, int batch)
    : device_(&device), batch_(batch), counters_(gpu::Allocation::on_device(device, batch * sizeof(MaskCounters))) {
  make_room(kFirstMaskWords);
  gpu::Stream stream(device);
  stream.fill(counters_.data(), std::byte{0}, counters_.size());
  stream.synchronize();
}

void CudaMasks::make_room(u64 words) {
  pinned_ = gpu::Allocation::pinned(*device_, batch_ * (sizeof(u64) + words * sizeof(u32)));
  auto* const words_needed = reinterpret_cast<u64*>(pinned_.data());
  std::fill_n(words_needed, batch_, 0);
  buffer_ = {reinterpret_cast<u32*>(words_needed + batch_), words, words_needed};
}

MaskArguments CudaMasks::arguments(const MaskHead& head, const Region* regions) const {
  return {head, regions, buffer_, reinterpret_cast<MaskCounters*>(counters_.data())};
}

bool CudaMasks::grow(int items) {
  const u64 needed = *std::max_element(buffer_.words_needed, buffer_.words_needed + items);
  if (needed <= buffer_.capacity) return false;
  make_room(2 * needed);
  return true;
}

void CudaMasks::collect(int item, const Region& region, std::span<Mask> masks) const {
  const MaskBuffer buffer = buffer_.of_item(item);
  std::vector<const MaskChunk*> chunks;
  for (u64 word = 0; word < *buffer.words_needed; word += kMaskChunkWords + chunks.back()->edge_count) {
    chunks.push_back(reinterpret_cast<const MaskChunk*>(buffer.words + word));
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

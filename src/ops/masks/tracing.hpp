// The arithmetic of instance masks. An object's logits lie on a coarse grid, and its mask is where their bilinear
// enlargement to the picture is above 0. Down a column of pixels that is a broken line, so its edges are found from
// the grid's rows alone, and no bitmap is ever made.
#pragma once

#include "ops/detect/field.hpp"
#include "ops/preprocess/sampling.hpp"

namespace saccade::ops {

constexpr int kMostPrototypes = 256;

/// A candidate's logits are its coefficients times the prototypes, on a grid that covers the network's input.
struct MaskHead {
  Field prototypes;    ///< A row for each cell, row by row, and a column for each prototype.
  Field coefficients;  ///< Absent where each row of the head has a prototype of its own.
  int prototype_count = 0;
  int grid_width = 0;
  int grid_height = 0;
  int input_width = 0;
  int input_height = 0;
  int candidates_per_row = 1;
  bool cut_to_box = true;
};

/// Some pixels of the picture along one axis, and the cells that they are interpolated from.
class MaskSpan {
 public:
  /// The pixels whose middles lie between two places in the input, whose place p is origin + p * unit in the picture.
  MaskSpan(int pixels, float origin, float unit, int cells, int input, float from, float to)
      : end_pixel(pixels),
        step_(widen(cells) / widen(input) / unit),
        origin_((0.5F - origin) * step_ - 0.5F),
        cells_(cells) {
    const auto on_grid = [&](float place) { return clamped(place / widen(input), 0.0F, 1.0F) * widen(cells) - 0.5F; };
    keep_between(on_grid(from), on_grid(to));
  }

  /// Drops the pixels that are not between two places on the grid, where the middle of cell k is at k.
  void keep_between(float from, float to) {
    first_pixel = pixel_from(from);
    end_pixel = pixel_from(to);
    first_cell = cell_at(larger(from, place_of(first_pixel)));
    last_cell = larger(cell_at(ceilf(smaller(to, place_of(end_pixel - 1)))), first_cell);
  }

  [[nodiscard]] bool empty() const { return first_pixel >= end_pixel; }
  [[nodiscard]] int cells() const { return last_cell - first_cell + 1; }
  [[nodiscard]] float place_of(int pixel) const { return origin_ + product(widen(pixel), step_); }
  /// The first of its pixels at or after a place, or else their end.
  [[nodiscard]] int pixel_from(float place) const {
    return static_cast<int>(clamped(ceilf((place - origin_) / step_), widen(first_pixel), widen(end_pixel)));
  }

  int first_pixel = 0;
  int end_pixel;
  int first_cell = 0;
  int last_cell = 0;

 private:
  [[nodiscard]] int cell_at(float place) const { return static_cast<int>(clamped(place, 0.0F, widen(cells_ - 1))); }

  float step_;
  float origin_;
  int cells_;
};

/// The part of a picture in which one mask may lie.
struct MaskWindow {
  MaskSpan columns;
  MaskSpan rows;

  /// `box` is finite, and in pixels of the input. The region is not turned.
  static MaskWindow of(const MaskHead& head, const Region& region, const float* box) {
    const Affine& map = region.to_picture;
    const bool cut = head.cut_to_box;
    return {{region.picture_width, map.origin.x, map.across.x, head.grid_width, head.input_width, cut ? box[0] : 0,
             cut ? box[2] : infinity()},
            {region.picture_height, map.origin.y, map.down.y, head.grid_height, head.input_height, cut ? box[1] : 0,
             cut ? box[3] : infinity()}};
  }

  [[nodiscard]] bool empty() const { return columns.empty() || rows.empty(); }

  /// Calls `on_edge` with each row of one column at which the mask begins or ends, in order. Two may be the same.
  /// `logits` are those of the window's cells, row by row.
  template <typename OnEdge>
  void trace_column(const float* logits, int column, OnEdge on_edge) const {
    const int pitch = columns.cells();
    const float place = clamped(columns.place_of(column) - widen(columns.first_cell), 0.0F, widen(pitch - 1));
    const auto left = static_cast<int>(place);
    const int right = smaller(left + 1, pitch - 1);
    const float weight = place - widen(left);
    float before = 0;
    for (int cell = rows.first_cell; cell <= rows.last_cell; ++cell, logits += pitch) {
      const float value = logits[left] + product(logits[right] - logits[left], weight);
      if ((value > 0) != (before > 0)) {
        const float share = fminf(fmaxf(before / (before - value), 0), 1);  // Never NaN.
        on_edge(cell == rows.first_cell ? rows.first_pixel : rows.pixel_from(widen(cell - 1) + share));
      }
      before = value;
    }
    if (before > 0) on_edge(rows.end_pixel);
  }
};

/// The prototypes that make one candidate's logits.
struct MaskTerms {
  int row;
  int first;
  int count;

  static MaskTerms of(const MaskHead& head, int candidate) {
    const int row = candidate / head.candidates_per_row;
    return head.coefficients.output < 0 ? MaskTerms{row, row, 1} : MaskTerms{row, 0, head.prototype_count};
  }

  [[nodiscard]] float coefficient(const MaskHead& head, int term) const {
    return head.coefficients.output < 0 ? 1 : read(head.coefficients, row, term);
  }
};

/// A slice for each block, so that none waits for another. A slice takes chunks in any order, each a MaskChunk and then
/// its edges. An edge is column * height + row.
struct MaskBuffer {
  u32* words;
  u64 slice_words;
  u64* words_needed;  ///< For each slice. A chunk that has no room is counted, but not written.

  [[nodiscard]] MaskBuffer from(int slice) const {
    return {words + slice * slice_words, slice_words, words_needed + slice};
  }
};

struct MaskChunk {
  u32 mask;
  u32 first_column;
  u32 edge_count;
};
constexpr int kMaskChunkWords = sizeof(MaskChunk) / sizeof(u32);

/// The candidates that were kept, best first.
struct MaskOwners {
  const Rank* ranks;
  int count;
  const float* boxes;  ///< Of all candidates.
};

struct MaskArguments {
  MaskHead head;
  const Region* region;
  MaskBuffer buffer;
  int blocks;  ///< For each item of the batch.

  [[nodiscard]] MaskArguments of_item(int item) const {
    MaskArguments own{head, region + item, buffer.from(item * blocks), blocks};
    own.head.prototypes = head.prototypes.of_item(item);
    own.head.coefficients = head.coefficients.of_item(item);
    return own;
  }
};

constexpr int kMaskThreads = 256;
constexpr int kMaskBlocksPerMultiprocessor = 2;  ///< That leaves registers for 32 prototypes' loads in flight.
/// A block takes so many columns of cells of one mask at a time: a sector of memory, in FP32. Strips share one column.
constexpr int kMaskStripCells = 8;

}  // namespace saccade::ops

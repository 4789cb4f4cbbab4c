#include "ops/paf/scan.hpp"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/paf/scan.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which includes this file once for each instruction set.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace saccade::ops::paf::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::CappedTag<float, 16>;

HWY_INLINE hn::Vec<Floats> load_cells(const float* cells) { return hn::LoadU(Floats(), cells); }

HWY_INLINE hn::Vec<Floats> load_cells(const Half* cells) {
  const Floats tag;
  const auto values = hn::PromoteTo(
      tag, hn::LoadU(hn::Rebind<hwy::float16_t, Floats>(), reinterpret_cast<const hwy::float16_t*>(cells)));
  // Where Highway emulates the conversion, it takes infinity and NaN for numbers beyond FP16's range.
  return hn::Or(values, hn::IfThenElseZero(hn::Ge(hn::Abs(values), hn::Set(tag, 65536)), hn::Set(tag, INFINITY)));
}

template <typename T>
void copy_rows(const T* cells, int cell_stride, int width, int height, int border, float* plane) {
  const Floats tag;
  const auto lanes = static_cast<int>(hn::Lanes(tag));
  const int pitch = width + 2 * border;
  float* row = plane + border * pitch + border;
  for (int y = 0; y < height; ++y, row += pitch, cells += width * cell_stride) {
    if (cell_stride == 1 && width >= lanes) {
      for (int x = 0; x < width - lanes; x += lanes) hn::StoreU(load_cells(cells + x), tag, row + x);
      hn::StoreU(load_cells(cells + width - lanes), tag, row + width - lanes);
    } else if constexpr (sizeof(T) == sizeof(float)) {
      for (int x = 0; x < width; ++x) row[x] = cells[x * cell_stride];
    } else {
      for (int x = 0; x < width; x += lanes) {
        T gathered[hn::MaxLanes(tag)] = {};
        for (int k = 0; k < std::min(lanes, width - x); ++k) gathered[k] = cells[(x + k) * cell_stride];
        hn::StoreU(load_cells(gathered), tag, row + x);  // What spills over is written again later.
      }
    }
  }
  row = plane + border * pitch + border;
  for (int y = 0; y < height; ++y, row += pitch) {
    const float left = row[0];
    const float right = row[width - 1];
    for (int k = 0; k < border; k += 2) {
      row[-k - 1] = row[-k - 2] = left;
      row[width + k] = row[width + k + 1] = right;
    }
  }
  for (int k = 0; k < border; ++k) {
    std::copy_n(plane + border * pitch, pitch, plane + k * pitch);
    std::copy_n(plane + (border + height - 1) * pitch, pitch, plane + (border + height + k) * pitch);
  }
}

void copy_channel(const Problem& problem, const MapField& field, bool is_half, int image, int channel, int border,
                  float* plane) {
  const auto copy = [&](const auto* cells)
                        HWY_ATTR { copy_rows(cells, field.cell_stride, problem.width, problem.height, border, plane); };
  is_half ? copy(first_cell<Half>(field, image, channel)) : copy(first_cell<float>(field, image, channel));
}

/// Nine times neighbour(), from three strips where the points lie in one column of cells, and otherwise from six.
HWY_INLINE void look_around(const ConfidenceMap& map, int column, int row, float* around) {
  const int left = std::max(column - 1, 0);
  const int right = std::min(column + 1, map.width * kEnlargement - 1);
  const auto in_one_cell = [](int a, int b) { return a >> kEnlargementBits == b >> kEnlargementBits; };
  const auto across = [&](int point) { return smooth_weights(*map.columns, map.width, point); };
#pragma GCC unroll 3
  for (int k = 0; k < 3; ++k) {
    const int line = clamped(row + k - 1, 0, map.height * kEnlargement - 1);
    const Quad* down = smooth_weights(*map.rows, map.height, line);
    const Strip first = strip_at(map.plane, down, left, line);
    const Strip last = in_one_cell(left, right) ? first : strip_at(map.plane, down, right, line);
    around[3 * k] = first.smoothed(across(left));
    around[3 * k + 1] = (in_one_cell(left, column) ? first : last).smoothed(across(column));
    around[3 * k + 2] = last.smoothed(across(right));
  }
}

/// Runs through the plane as one line, border and all, and leaves the exact test to the few cells that may pass it.
HWY_FLATTEN void climb_from_seeds(const ConfidenceMap& map, std::vector<Peak>& peaks) {
  const auto look = [&map](int column, int row, float* around) HWY_ATTR { look_around(map, column, row, around); };
  const Floats tag;
  const auto threshold = hn::Set(tag, map.threshold);
  const int pitch = map.plane.pitch;
  const int end = (map.height - 1) * pitch + map.width;
  for (int first = 0; first < end; first += static_cast<int>(hn::Lanes(tag))) {
    const float* cells = map.plane.origin + first;
    const auto values = load_cells(cells);
    const auto beside = hn::Max(load_cells(cells - 1), load_cells(cells + 1));
    const auto upright = hn::Max(load_cells(cells - pitch), load_cells(cells + pitch));
    const auto likely = hn::And(hn::Gt(values, threshold), hn::Ge(values, hn::Max(beside, upright)));
    if (hn::AllFalse(tag, likely)) continue;
    std::uint8_t bytes[8] = {};
    hn::StoreMaskBits(tag, likely, bytes);
    for (unsigned bits = bytes[0] | bytes[1] << 8; bits != 0; bits &= bits - 1) {
      const int place = first + std::countr_zero(bits);
      const int x = place % pitch;
      const int y = place / pitch;
      if (place < end && x < map.width && is_seed(map, x, y)) peaks.push_back(climb(map, x, y, look));
    }
  }
}

}  // namespace saccade::ops::paf::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace saccade::ops::paf {

HWY_EXPORT(copy_channel);
HWY_EXPORT(climb_from_seeds);

Plane load_plane(const Problem& problem, const MapField& field, bool is_half, int image, int channel, int border,
                 std::vector<float>& storage) {
  // Room for the widest vector to reach past the last cell.
  constexpr int kLastVector = 16;
  storage.resize(
      std::max<std::size_t>(storage.size(), plane_floats(problem.width, problem.height, border) + kLastVector));
  HWY_DYNAMIC_DISPATCH(copy_channel)(problem, field, is_half, image, channel, border, storage.data());
  return plane_in(storage.data(), problem.width, border);
}

void append_peaks(const ConfidenceMap& map, std::vector<Peak>& peaks) {
  const std::size_t first = peaks.size();
  HWY_DYNAMIC_DISPATCH(climb_from_seeds)(map, peaks);
  for (std::size_t k = peaks.size(); k-- > first;) {
    if (is_repeat(&peaks[first], static_cast<int>(k - first))) peaks[k] = no_peak();
  }
}

}  // namespace saccade::ops::paf
#endif

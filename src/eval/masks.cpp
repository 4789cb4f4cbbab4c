#include "eval/masks.hpp"

#include <algorithm>
#include <cmath>

#include "core/error.hpp"
#include "core/mask_overlap.hpp"

namespace saccade::eval {
namespace {

/// COCO draws a polygon's outline on a grid this much finer than the pixels.
constexpr int kFineness = 5;
/// In steps of that grid, for all polygons of a mask: 250 times round a 4K picture.
constexpr double kMaxOutline = 16e6;

Mask union_of(int width, int height, std::vector<MaskStretch> stretches) {
  std::ranges::sort(stretches, {}, &MaskStretch::start);
  Mask mask{width, height};
  std::int64_t covered = 0;
  for (const auto [start, end] : stretches) {
    if (end <= std::max(start, covered)) continue;
    if (start > covered || mask.runs.empty()) {
      mask.runs.push_back(start - covered);
      mask.runs.push_back(end - start);
    } else {
      mask.runs.back() += end - covered;
    }
    covered = end;
  }
  if (const std::int64_t rest = std::int64_t{width} * height - covered; rest > 0) mask.runs.push_back(rest);
  return mask;
}

using FinePoint = std::array<int, 2>;

/// Half up, but towards zero below it.
int rounded(double value) { return static_cast<int>(std::trunc(value + 0.5)); }

/// Adds the first pixel below each place where the edge passes the middle of a column.
void add_crossings(FinePoint from, FinePoint to, int width, int height, std::vector<std::int64_t>& crossings) {
  const int along = std::abs(to[0] - from[0]) >= std::abs(to[1] - from[1]) ? 0 : 1;
  const int across = 1 - along;
  if (from[along] > to[along]) std::swap(from, to);
  const int steps = to[along] - from[along];
  if (steps == 0) return;
  const double slope = static_cast<double>(to[across] - from[across]) / steps;
  const auto point_at = [&](int step) {
    FinePoint point{};
    point[along] = from[along] + step;
    point[across] = rounded(from[across] + slope * step);
    return point;
  };
  constexpr int kMiddle = kFineness / 2;
  for (int step = 0; step < steps; ++step) {
    const FinePoint here = point_at(step);
    const FinePoint next = point_at(step + 1);
    const int x = std::min(here[0], next[0]);
    if (here[0] == next[0] || x % kFineness != kMiddle || x / kFineness >= width) continue;
    const int row = std::clamp((std::min(here[1], next[1]) + kMiddle) / kFineness, 0, height);
    crossings.push_back(std::int64_t{x / kFineness} * height + row);
  }
}

void check_outline(std::span<const std::vector<double>> polygons) {
  double length = 0;
  for (const std::vector<double>& polygon : polygons) {
    if (polygon.size() % 2 != 0) fail("a polygon must be pairs of x and y, not {} numbers", polygon.size());
    for (std::size_t k = 0; k < polygon.size(); ++k) {
      if (std::abs(polygon[k]) * kFineness > kMaxOutline) fail("a polygon has a corner at {}", polygon[k]);
      length += std::abs(polygon[k] - polygon[(k + 2) % polygon.size()]) * kFineness;
    }
  }
  if (length > kMaxOutline) fail("a mask's outline is longer than {} pixels", kMaxOutline / kFineness);
}

}  // namespace

Mask mask_of_runs(int width, int height, std::span<const std::int64_t> runs) {
  Mask mask{width, height};
  std::int64_t rest = std::int64_t{width} * height;
  for (const std::int64_t run : runs) {
    if (run < 0 || run > rest) fail("a mask of {}x{} has a run of {} where {} pixels remain", width, height, run, rest);
    mask.runs.push_back(run);
    rest -= run;
  }
  if (rest > 0) fail("the runs of a mask of {}x{} end {} pixels short", width, height, rest);
  return mask;
}

Mask mask_of_counts(int width, int height, std::string_view counts) {
  constexpr int kDigitBits = 5;
  constexpr int kSign = 1 << (kDigitBits - 1);
  constexpr int kGoesOn = 1 << kDigitBits;
  constexpr int kMostBits = 7 * kDigitBits;  // For a difference of 32-bit runs.
  std::vector<std::int64_t> runs;
  std::int64_t run = 0;
  int bits = 0;
  for (const char letter : counts) {
    const int digit = letter - '0';
    if (digit < 0 || digit >= 2 * kGoesOn || bits == kMostBits) fail("a mask's \"counts\" are not COCO's text");
    run += std::int64_t{digit % kGoesOn} << bits;
    bits += kDigitBits;
    if (digit >= kGoesOn) continue;
    if (digit >= kSign) run -= std::int64_t{1} << bits;
    runs.push_back(run + (runs.size() > 2 ? runs[runs.size() - 2] : 0));
    run = bits = 0;
    if (runs.back() >> kMostBits != 0) break;  // Before it overflows. It is refused below.
  }
  if (bits > 0) fail("a mask's \"counts\" end within a number");
  return mask_of_runs(width, height, runs);
}

Mask mask_of_polygons(int width, int height, std::span<const std::vector<double>> polygons) {
  check_outline(polygons);
  std::vector<MaskStretch> stretches;
  for (const std::vector<double>& polygon : polygons) {
    const auto corner = [&](std::size_t k) {
      return FinePoint{rounded(kFineness * polygon[k]), rounded(kFineness * polygon[k + 1])};
    };
    std::vector<std::int64_t> crossings;
    for (std::size_t k = 0; k < polygon.size(); k += 2) {
      add_crossings(corner(k), corner((k + 2) % polygon.size()), width, height, crossings);
    }
    std::ranges::sort(crossings);
    for (std::size_t k = 0; k + 1 < crossings.size(); k += 2) stretches.push_back({crossings[k], crossings[k + 1]});
  }
  return union_of(width, height, std::move(stretches));
}

Mask resized(const Mask& mask, int width, int height) {
  if (mask.width == width && mask.height == height) return mask;
  // The first new pixel whose centre is at or past an old pixel's edge.
  const auto first_from = [](std::int64_t edge, int before, int after) {
    return (2 * edge * after + before - 1) / (2 * std::int64_t{before});
  };
  std::vector<MaskStretch> stretches;
  for (auto [start, end] : stretches_of(mask)) {
    while (start < end) {
      const std::int64_t column = start / mask.height;
      const std::int64_t top = column * mask.height;
      const std::int64_t stop = std::min(end, top + mask.height);
      for (auto x = first_from(column, mask.width, width); x < first_from(column + 1, mask.width, width); ++x) {
        stretches.push_back({x * height + first_from(start - top, mask.height, height),
                             x * height + first_from(stop - top, mask.height, height)});
      }
      start = stop;
    }
  }
  return union_of(width, height, std::move(stretches));
}

}  // namespace saccade::eval

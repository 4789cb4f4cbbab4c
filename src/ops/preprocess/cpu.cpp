// Each row of the picture that is needed is resized across once: shuffles copy each column's two pixels side by
// side, which is quicker than a gather, and the compiler then vectorises the arithmetic that the kernel has too.
// Highway compiles that for each instruction set.
#include <algorithm>
#include <cstring>

#include "ops/preprocess/pixels.hpp"
#include "ops/preprocess/preprocess.hpp"
#include "ops/resize/rows.hpp"
#include "ops/simd_targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/preprocess/cpu.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace saccade::ops::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using i16 = std::int16_t;
using u16 = std::uint16_t;

static_assert(std::endian::native == std::endian::little);

constexpr int kShuffleBytes = 16;
/// The word that holds a pair reaches into no more pixels, in any plane.
constexpr int kPixelsInWord = 4;

/// Each pair has `needed` bytes, and is stored in `word` bytes.
void plan_shuffles(PairPlaces& places, int count, int row_bytes, int needed, int word) {
  const int* offsets = places.offsets.data();
  const auto fits = [&](int x, int group) { return offsets[x + group - 1] + needed - offsets[x] <= kShuffleBytes; };
  places.group = HWY_TARGET == HWY_SCALAR ? 1 : kShuffleBytes / word;
  for (int x = 0; x + places.group <= count; ++x) {
    while (!fits(x, places.group)) --places.group;
  }
  places.shuffles.clear();
  for (int x = 0; places.group > 1 && x + places.group <= count && offsets[x] + kShuffleBytes <= row_bytes;
       x += places.group) {
    for (int k = 0; k < kShuffleBytes; ++k) {
      const bool is_needed = k / word < places.group && k % word < needed;
      places.shuffles.push_back(is_needed ? offsets[x + k / word] - offsets[x] + k % word : 0);
    }
  }
}

/// Copies each column's pair into a Word, without reading beyond the row. The processor cannot foresee which row comes
/// `later`, so that is fetched on the way.
template <typename Word>
void copy_pairs(const u8* row, const u8* later, int row_bytes, const PairPlaces& places, int count, Word* pairs) {
  constexpr int kBytes = sizeof(Word);
  const int* offsets = places.offsets.data();
  int x = 0;
#if HWY_TARGET != HWY_SCALAR
  const hn::Full128<u8> bytes;
  const int group = places.group;
  const u8* const end = std::to_address(places.shuffles.end());
  for (const u8* shuffle = places.shuffles.data(); shuffle != end; shuffle += kShuffleBytes, x += group) {
    __builtin_prefetch(later + offsets[x], 0, 2);
    const auto shuffled = hn::TableLookupBytes(hn::LoadU(bytes, row + offsets[x]), hn::LoadU(bytes, shuffle));
    hn::StoreU(shuffled, bytes, reinterpret_cast<u8*>(pairs + x));
  }
#endif
  for (; x < count && offsets[x] + kBytes <= row_bytes; ++x) {
    __builtin_prefetch(later + offsets[x], 0, 2);
    std::memcpy(&pairs[x], row + offsets[x], kBytes);
  }
  for (; x < count; ++x) {
    pairs[x] = 0;
    std::memcpy(&pairs[x], row + offsets[x], row_bytes - offsets[x]);
  }
}

/// The same where each column has its own row. A plane of chroma has `halvings` of 1.
template <typename Word>
void gather_pairs(const Plane plane, const int* rows, int below, int halvings, const PairPlaces& places, int count,
                  Word* pairs) {
  const int* offsets = places.offsets.data();
  for (int x = 0; x < count; ++x)
    std::memcpy(&pairs[x], plane.row((rows[x] + below) >> halvings) + offsets[x], sizeof(Word));
}

template <typename Word>
int byte_of(Word word, int index) {
  return static_cast<int>(word >> 8 * index & 255);
}

/// blend_across(), in a form that stays within 16 bits.
i16 narrow_blend_across(int left, int right, i16 right_weight) {
  const auto rise = static_cast<i16>(right - left);
  const auto fine = static_cast<i16>(rise * (right_weight & 15));
  return static_cast<i16>(left * (kWholeWeight >> 4) + rise * (right_weight >> 4) + (fine >> 4));
}

/// `pair(x)` gives a column's left and right pixels.
template <typename Pair>
void blend_row(const Pair pair, const i16* weights, int count, i16* __restrict first, i16* __restrict second,
               i16* __restrict third) {
  for (int x = 0; x < count; ++x) {
    const auto [left, right] = pair(x);
    first[x] = narrow_blend_across(left.of[0], right.of[0], weights[x]);
    second[x] = narrow_blend_across(left.of[1], right.of[1], weights[x]);
    third[x] = narrow_blend_across(left.of[2], right.of[2], weights[x]);
  }
}

struct PixelPair {
  Levels left;
  Levels right;
};

template <int PixelBytes>
struct PackedPairs {
  using Quarter [[gnu::may_alias]] = u16;
  const u64* pairs;

  PixelPair operator()(int x) const {
    const auto byte = [&](int k) { return byte_of(reinterpret_cast<const Quarter*>(pairs)[4 * x + k / 2], k % 2); };
    return {{{byte(0), byte(1), byte(2)}}, {{byte(PixelBytes), byte(PixelBytes + 1), byte(PixelBytes + 2)}}};
  }
};

struct GreyPairs {
  const u16* pairs;

  PixelPair operator()(int x) const {
    const int left = byte_of(pairs[x], 0);
    const int right = byte_of(pairs[x], 1);
    return {{{left, left, left}}, {{right, right, right}}};
  }
};

template <bool Converts>
struct YuvPairs {
  const u16* luma;
  const u32* chroma;
  const int* steps;
  int u_shift;
  YuvToRgb to_rgb;

  [[nodiscard]] Levels pixel(int y, u32 both) const {
    const int u = byte_of(both >> u_shift, 0);
    const int v = byte_of(both >> (8 - u_shift), 0);
    return Converts ? to_rgb(y, u, v) : Levels{{y, u, v}};
  }

  PixelPair operator()(int x) const {
    const u32 both = chroma[x];
    const u32 greys = luma[x];
    return {pixel(byte_of(greys, 0), both), pixel(byte_of(greys, 1), steps[x] != 0 ? both >> 16 : both)};
  }
};

void interleave_chroma(const u16* u, const u16* v, int count, u32* __restrict pairs) {
  for (int x = 0; x < count; ++x)
    pairs[x] = (u[x] & 255U) | (v[x] & 255U) << 8 | (u[x] & 0xff00U) << 8 | (v[x] & 0xff00U) << 16;
}

/// blend_down(), in a form that stays within 16 bits.
template <typename Weight>
void blend_rows(const i16* upper, const i16* lower, const Weight weight_of, int count, u8* __restrict levels) {
  for (int x = 0; x < count; ++x) {
    const i16 lower_weight = weight_of(x);
    const auto upper_weight = static_cast<i16>(kWholeWeight - lower_weight);
    const auto from_upper = static_cast<i16>(upper_weight * upper[x] >> 16);
    const auto from_lower = static_cast<i16>(lower_weight * lower[x] >> 16);
    levels[x] = static_cast<u8>(static_cast<i16>(from_upper + from_lower + 2) >> 2);
  }
}

void convert_to_grey(u8* __restrict red, const u8* green, const u8* blue, int count) {
  for (int x = 0; x < count; ++x) red[x] = static_cast<u8>(grey_of(red[x], green[x], blue[x]));
}

void convert_to_yuv(const RgbToYuv to_yuv, u8* __restrict red, u8* __restrict green, u8* __restrict blue, int count) {
  for (int x = 0; x < count; ++x) {
    const Levels yuv = to_yuv(red[x], green[x], blue[x]);
    red[x] = static_cast<u8>(yuv.of[0]);
    green[x] = static_cast<u8>(yuv.of[1]);
    blue[x] = static_cast<u8>(yuv.of[2]);
  }
}

void interleave_channels(const u8* first, const u8* second, const u8* third, int count, u8* result) {
  const hn::ScalableTag<u8> bytes;
  const auto lanes = static_cast<int>(hn::Lanes(bytes));
  int x = 0;
  for (; x + lanes <= count; x += lanes) {
    hn::StoreInterleaved3(hn::LoadU(bytes, first + x), hn::LoadU(bytes, second + x), hn::LoadU(bytes, third + x), bytes,
                          result + 3 * x);
  }
  for (; x < count; ++x) std::ranges::copy(std::array{first[x], second[x], third[x]}, result + 3 * x);
}

void normalise_row(const u8* levels, const float* gains, const float* biases, int count, float* __restrict values) {
  for (int k = 0; k < count; ++k) values[k] = normalised(levels[k], gains[k], biases[k]);
}

class FrameRun {
 public:
  FrameRun(const Region& frame, const InputFormat& format, DType dtype, PreprocessRows& rows, void* tensor)
      : frame_(frame),
        format_(format),
        dtype_(dtype),
        rows_(rows),
        tensor_(static_cast<u8*>(tensor)),
        left_(larger(frame.columns.start, 0)),
        count_(smaller(frame.columns.start + frame.columns.size, format.width) - left_) {}

  void run() {
    if (format_.sampling == Sampling::Resize) tabulate_columns();
    if (format_.sampling == Sampling::Antialiased) tabulate_triangles();
    rows_.levels = rows_.padding;
    for (int y = 0; y < format_.height; ++y) {
      if (frame_.rows.covers(y)) make_row(y);
      store_row(y, frame_.rows.covers(y) ? rows_.levels.data() : rows_.padding.data());
    }
  }

 private:
  void tabulate_columns() {
    for (int x = 0; x < count_; ++x) {
      const Blend blend = frame_.columns.blend_at(left_ + x);
      rows_.pixels.offsets[x] = blend.first * frame_.pixel_bytes;
      rows_.chroma.offsets[x] = blend.first / 2 * frame_.chroma_bytes;
      rows_.chroma_steps[x] = blend.first % 2;
      rows_.weights[x] = static_cast<i16>(blend.second == blend.first ? 0 : blend.second_weight);
    }
    const int pair_bytes = 2 * frame_.pixel_bytes;
    plan_shuffles(rows_.pixels, count_, plane_row_bytes(frame_, 0), pair_bytes, pair_bytes == 2 ? 2 : 8);
    const int chroma_bytes = 2 * frame_.chroma_bytes;
    if (chroma_bytes != 0) plan_shuffles(rows_.chroma, count_, plane_row_bytes(frame_, 1), chroma_bytes, chroma_bytes);
  }

  /// In a warp, `y` counts from each column's own upper row.
  template <typename Word>
  const Word* pairs_of(int plane, int y, std::vector<Word>& pairs) const {
    const auto row = [&](int at) { return frame_.planes[plane].row(plane == 0 ? at : frame_.chroma_row(at)); };
    const PairPlaces& places = plane == 0 ? rows_.pixels : rows_.chroma;
    if (format_.sampling == Sampling::Warp) {
      gather_pairs(frame_.planes[plane], rows_.upper_rows.data(), y, plane == 0 ? 0 : 1, places, count_, pairs.data());
    } else {
      copy_pairs(row(y), row(later_row_), plane_row_bytes(frame_, plane), places, count_, pairs.data());
    }
    return pairs.data();
  }

  const u32* chroma_pairs_of(int y) {
    u32* pairs = rows_.chroma_pairs.data();
    if (frame_.chroma_row(y) == chroma_row_) return pairs;
    chroma_row_ = frame_.chroma_row(y);
    if (frame_.chroma_bytes == 2) return pairs_of(1, y, rows_.chroma_pairs);
    interleave_chroma(pairs_of(1, y, rows_.byte_pairs[1]), pairs_of(2, y, rows_.byte_pairs[2]), count_, pairs);
    return pairs;
  }

  /// Gives R, G and B, or Y, U and V.
  void resize_across(int y, i16* channels) {
    const i16* weights = rows_.weights.data();
    i16* const first = channels;
    i16* const second = channels + count_;
    i16* const third = channels + 2 * count_;
    if (frame_.pixel_bytes > 1) {
      const u64* pairs = pairs_of(0, y, rows_.pixel_pairs);
      if (frame_.pixel_bytes == 4) return blend_row(PackedPairs<4>{pairs}, weights, count_, first, second, third);
      const bool is_bgr = frame_.is_swapped;
      return blend_row(PackedPairs<3>{pairs}, weights, count_, is_bgr ? third : first, second, is_bgr ? first : third);
    }
    const u16* luma = pairs_of(0, y, rows_.byte_pairs[0]);
    if (frame_.chroma_bytes == 0) return blend_row(GreyPairs{luma}, weights, count_, first, second, third);
    const u32* chroma = chroma_pairs_of(y);
    const int* steps = rows_.chroma_steps.data();
    const int u_shift = frame_.is_swapped ? 8 : 0;
    if (format_.keeps_yuv(frame_)) {
      return blend_row(YuvPairs<false>{luma, chroma, steps, u_shift}, weights, count_, first, second, third);
    }
    blend_row(YuvPairs<true>{luma, chroma, steps, u_shift, frame_.to_rgb}, weights, count_, first, second, third);
  }

  /// Neighbouring rows take different slots.
  const i16* blended_row(int y, int later) {
    later_row_ = later;
    i16* channels = rows_.blended[y % 2].data();
    if (blended_rows_[y % 2] != y) resize_across(y, channels);
    blended_rows_[y % 2] = y;
    return channels;
  }

  void resize_row(int y, u8* const* channels) {
    const Blend blend = frame_.row_blend(y);
    const Blend next = frame_.row_blend(frame_.rows.covers(y + 1) ? y + 1 : y);
    const i16* upper = blended_row(blend.first, next.first);
    const i16* lower = blended_row(blend.second, next.second);
    const auto weight = [same = static_cast<i16>(blend.second_weight)](int /*x*/) { return same; };
    for (int c = 0; c < 3; ++c) blend_rows(upper + c * count_, lower + c * count_, weight, count_, channels[c]);
  }

  /// A column whose pairs might reach beyond the picture takes the first ones instead. Says whether any is inside.
  bool tabulate_warp(int y) {
    const Region region = frame_;  // A copy, which the stores cannot change.
    int* __restrict offsets = rows_.pixels.offsets.data();
    int* __restrict chroma_offsets = rows_.chroma.offsets.data();
    int* __restrict chroma_steps = rows_.chroma_steps.data();
    int* __restrict upper_rows = rows_.upper_rows.data();
    i16* __restrict weights = rows_.weights.data();
    i16* __restrict lower_weights = rows_.lower_weights.data();
    Footprint* __restrict footprints = rows_.footprints.data();
    int inside = 0;
#pragma GCC ivdep
    for (int x = 0, count = count_; x < count; ++x) {
      const Spot spot = region.to_picture(widen(x) + 0.5F, widen(y) + 0.5F);
      const Blend column = blend_about(spot.x, region.picture_width);
      const Blend row = blend_about(spot.y, region.picture_height);
      // Signs are joined, and not conditions, which would branch.
      const auto lie_within = [&](int left, int right, int top, int bottom) {
        return (left | (region.picture_width - 1 - right) | top | (region.picture_height - 1 - bottom)) >= 0;
      };
      const bool is_inside = lie_within(column.first, column.first + kPixelsInWord - 1, row.first, row.second);
      const bool touches = lie_within(column.second, column.first, row.second, row.first);
      const int first = is_inside ? column.first : 0;
      offsets[x] = first * region.pixel_bytes;
      chroma_offsets[x] = first / 2 * region.chroma_bytes;
      chroma_steps[x] = first % 2;
      upper_rows[x] = is_inside ? row.first : 0;
      weights[x] = static_cast<i16>(column.second_weight);
      lower_weights[x] = static_cast<i16>(row.second_weight);
      footprints[x] = is_inside ? Footprint::Inside : touches ? Footprint::NearEdge : Footprint::Outside;
      inside += is_inside ? 1 : 0;
    }
    return inside > 0;
  }

  void warp_row(int y, u8* const* channels) {
    if (tabulate_warp(y)) {
      for (int below = 0; below < 2; ++below) {
        chroma_row_ = -1;
        resize_across(below, rows_.blended[below].data());
      }
      const auto weight = [weights = rows_.lower_weights.data()](int x) { return weights[x]; };
      for (int c = 0; c < 3; ++c)
        blend_rows(&rows_.blended[0][c * count_], &rows_.blended[1][c * count_], weight, count_, channels[c]);
    }
    const Footprint* footprints = rows_.footprints.data();
    with_pixels(frame_, false, [&, count = count_, pad = format_.pad_value](const auto& pixel) {
      for (int x = 0; x < count; ++x) {
        if (footprints[x] == Footprint::Inside) continue;
        const Levels levels =
            footprints[x] == Footprint::Outside ? Levels{{pad, pad, pad}} : warped_pixel(frame_, x, y, pad, pixel);
        for (int c = 0; c < 3; ++c) channels[c][x] = static_cast<u8>(levels.of[c]);
      }
    });
  }

  void tabulate_triangles() {
    rows_.column_weights.clear();
    for (int x = 0; x < count_; ++x) {
      const Triangle columns = Triangle::at(frame_.columns, left_ + x);
      for (int source = columns.first; source < columns.end; ++source) {
        rows_.column_weights.push_back(columns.weight(source));
      }
    }
  }

  /// Adds a row of the picture to the sums, from column `first` to `end`, as its bytes or else as R, G and B.
  void add_weighted(int y, u32 weight, int first, int end) {
    u32* __restrict sums = rows_.sums.data();
    if (frame_.chroma_bytes == 0) {
      const u8* bytes = frame_.planes[0].row(y) + static_cast<i64>(first) * frame_.pixel_bytes;
      for (int k = 0, count = (end - first) * frame_.pixel_bytes; k < count; ++k) sums[k] += weight * bytes[k];
      return;
    }
    const Region region = frame_;
    with_pixels(region, false, [&](const auto& pixel) {
      for (int x = first; x < end; ++x) {
        const Levels levels = pixel(y, x);
        for (int c = 0; c < 3; ++c) sums[3 * (x - first) + c] += weight * levels.of[c];
      }
    });
  }

  /// What antialiased_pixel() gives, down first and then across.
  void antialias_row(int y, u8* const* channels) {
    const int first = Triangle::at(frame_.columns, left_).first;
    const int end = Triangle::at(frame_.columns, left_ + count_ - 1).end;
    const int step = frame_.chroma_bytes == 0 ? frame_.pixel_bytes : 3;
    const Triangle rows = Triangle::at(frame_.rows, y);
    rows_.sums.assign(static_cast<std::size_t>(end - first) * step, 0);
    u64 row_weights = 0;
    for (int source = rows.first; source < rows.end; ++source) {
      add_weighted(source, rows.weight(source), first, end);
      row_weights += rows.weight(source);
    }
    const bool is_bgr = frame_.chroma_bytes == 0 && frame_.is_swapped;
    const u32* weight = rows_.column_weights.data();
    for (int x = 0; x < count_; ++x) {
      const Triangle columns = Triangle::at(frame_.columns, left_ + x);
      u64 sums[3] = {};
      u64 weights = 0;
      for (int source = columns.first; source < columns.end; ++source, ++weight) {
        for (int c = 0; c < 3; ++c) sums[c] += u64{*weight} * rows_.sums[(source - first) * step + (step > 1 ? c : 0)];
        weights += *weight * row_weights;
      }
      for (int c = 0; c < 3; ++c) channels[is_bgr ? 2 - c : c][x] = static_cast<u8>(weighted_mean(sums[c], weights));
    }
  }

  void make_row(int y) {
    u8* channels[3];
    for (int c = 0; c < 3; ++c) channels[c] = rows_.levels.data() + c * format_.width + left_;
    if (format_.sampling == Sampling::Resize) resize_row(y, channels);
    if (format_.sampling == Sampling::Antialiased) antialias_row(y, channels);
    if (format_.sampling == Sampling::Warp) warp_row(y, channels);
    if (format_.channels == 1) convert_to_grey(channels[0], channels[1], channels[2], count_);
    if (format_.is_yuv && !format_.keeps_yuv(frame_)) {
      convert_to_yuv(format_.to_yuv, channels[0], channels[1], channels[2], count_);
    }
  }

  /// `from` is the place of the first of them in a row of the input.
  void store_elements(const u8* levels, int from, int count, i64 position) {
    u8* result = tensor_ + position * size_of(dtype_);
    if (dtype_ == DType::UInt8) {
      std::memcpy(result, levels, count);
      return;
    }
    float* values = dtype_ == DType::Float32 ? reinterpret_cast<float*>(result) : rows_.values.data();
    normalise_row(levels, &rows_.gains[from], &rows_.biases[from], count, values);
    if (dtype_ == DType::Float16) narrow_row(values, count, dtype_, result);
  }

  void store_yuv_row(i64 y, const u8* levels) {
    const int width = format_.width;
    std::memcpy(tensor_ + y * width, levels, width);
    if (y % 2 != 0) return;
    const u8* first = levels + (format_.is_swapped ? 2 : 1) * width;
    const u8* second = levels + (format_.is_swapped ? 1 : 2) * width;
    u8* __restrict pairs = tensor_ + (format_.height + y / 2) * width;
    for (int x = 0; x < width; x += 2) {
      pairs[x] = first[x];
      pairs[x + 1] = second[x];
    }
  }

  void store_row(i64 y, const u8* levels) {
    if (format_.is_yuv) return store_yuv_row(y, levels);
    const int width = format_.width;
    if (format_.channels == 1) return store_elements(levels, 0, width, y * width);
    const u8* channels[] = {levels, levels + width, levels + 2 * width};
    if (format_.is_swapped) std::swap(channels[0], channels[2]);
    if (!format_.channels_last) {
      for (int c = 0; c < 3; ++c) store_elements(channels[c], c * width, width, (c * format_.height + y) * width);
      return;
    }
    interleave_channels(channels[0], channels[1], channels[2], width, rows_.interleaved.data());
    store_elements(rows_.interleaved.data(), 0, 3 * width, 3 * y * width);
  }

  const Region& frame_;
  const InputFormat& format_;
  DType dtype_;
  PreprocessRows& rows_;
  u8* tensor_;
  int left_;   ///< The first column that the picture covers.
  int count_;  ///< How many it covers.
  int blended_rows_[2] = {-1, -1};
  int chroma_row_ = -1;
  int later_row_ = 0;
};

void preprocess_frame(const Region& frame, const InputFormat& format, DType dtype, PreprocessRows& rows, void* tensor) {
  FrameRun(frame, format, dtype, rows, tensor).run();
}

}  // namespace
}  // namespace saccade::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace saccade::ops {

HWY_EXPORT(preprocess_frame);

PreprocessRows::PreprocessRows(const InputFormat& format) {
  const std::size_t width = format.width;
  const auto resize = [](std::size_t size, auto&... rows) { (rows.resize(size), ...); };
  resize(width, pixels.offsets, chroma.offsets, chroma_steps, weights, upper_rows, lower_weights, footprints);
  // The last shuffle may store past the last column.
  resize(width + 8, pixel_pairs, chroma_pairs, byte_pairs[0], byte_pairs[1], byte_pairs[2]);
  resize(3 * width, blended[0], blended[1], levels, padding, interleaved, gains, biases, values);
  const Levels pad = format.padding();
  for (std::size_t c = 0; c < 3; ++c) {
    std::fill_n(&padding[c * width], width, pad.of[c]);
    for (std::size_t x = 0; x < width; ++x) {
      const std::size_t element = format.channels_last && format.channels == 3 ? 3 * x + c : c * width + x;
      gains[element] = format.gain[c];
      biases[element] = format.bias[c];
    }
  }
}

void CpuPreprocess::run(const Region& frame, void* tensor) {
  HWY_DYNAMIC_DISPATCH(preprocess_frame)(frame, format_, dtype_, rows_, tensor);
}

}  // namespace saccade::ops
#endif

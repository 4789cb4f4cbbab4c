// The arithmetic of pre-processing. It is OpenCV's, in integers, so the CPU and the GPU agree in every bit.
#pragma once

#include "ops/portable.hpp"

namespace saccade::ops {

/// OpenCV's bilinear resize weighs in 11 bits, and models were evaluated on what it gives.
constexpr int kWeightBits = 11;
constexpr int kWholeWeight = 1 << kWeightBits;
constexpr int kStepBits = 40;
constexpr int kColourBits = 20;
constexpr int kNeutralChroma = 128;

/// The two source rows or columns behind one of the input. They are the same where one is enough.
struct Blend {
  int first;
  int second;
  int second_weight;
};

/// A picture's rows or columns, and those of the input that they are resized to.
struct Stretch {
  int source;
  int start;
  int size;
  i64 step;  ///< source / size, with kStepBits of fraction.

  bool operator==(const Stretch&) const = default;

  [[nodiscard]] bool covers(int position) const { return position >= start && position - start < size; }

  /// For a position that it covers.
  [[nodiscard]] Blend blend_at(int position) const {
    // (offset + 1/2) * step - 1/2, rounded, and raised by one to keep it positive.
    constexpr int kShift = kStepBits - kWeightBits;
    const i64 fixed = ((position - start) * step + (step + (1LL << kStepBits) + (1LL << kShift)) / 2) >> kShift;
    const auto next = static_cast<int>(fixed >> kWeightBits);
    const int weight = static_cast<int>(fixed) & (kWholeWeight - 1);
    const int first = larger(next - 1, 0);
    return {first, weight == 0 ? first : smaller(next, source - 1), weight};
  }
};

/// The channels of a pixel: R, G and B, or Y, U and V, or as the network orders them.
struct Levels {
  int of[3];
};

SACCADE_PORTABLE int colour_level(int fixed) { return clamped(fixed >> kColourBits, 0, 255); }

struct YuvToRgb {
  int black;
  int luma;
  int red_v;
  int green_u;
  int green_v;
  int blue_u;

  bool operator==(const YuvToRgb&) const = default;

  Levels operator()(int y, int u, int v) const {
    const int grey = larger(y - black, 0) * luma + (1 << (kColourBits - 1));
    u -= kNeutralChroma;
    v -= kNeutralChroma;
    return {{colour_level(grey + red_v * v), colour_level(grey + green_u * u + green_v * v),
             colour_level(grey + blue_u * u)}};
  }
};

struct RgbToYuv {
  int weights[3][3];
  int black;

  Levels operator()(int red, int green, int blue) const {
    const auto channel = [&](const int(&row)[3], int zero) {
      return colour_level(row[0] * red + row[1] * green + row[2] * blue + ((2 * zero + 1) << (kColourBits - 1)));
    };
    return {{channel(weights[0], black), channel(weights[1], kNeutralChroma), channel(weights[2], kNeutralChroma)}};
  }
};

SACCADE_PORTABLE int grey_of(int red, int green, int blue) {
  return (9798 * red + 19235 * green + 3735 * blue + (1 << 14)) >> 15;  // BT.601
}

SACCADE_PORTABLE int blend_across(int left, int right, int right_weight) {
  return (left * kWholeWeight + (right - left) * right_weight) >> 4;
}

/// Of two results of blend_across().
SACCADE_PORTABLE int blend_down(int upper, int lower, int lower_weight) {
  return (((kWholeWeight - lower_weight) * upper >> 16) + (lower_weight * lower >> 16) + 2) >> 2;
}

struct Plane {
  const u8* data;
  i64 pitch;

  bool operator==(const Plane&) const = default;

  [[nodiscard]] const u8* row(int y) const { return data + y * pitch; }
};

struct Spot {
  float x;
  float y;

  bool operator==(const Spot&) const = default;
};

/// Takes (x, y) to origin + x * across + y * down. Both sides count from the outer corner of their first pixel.
struct Affine {
  Spot origin;
  Spot across;
  Spot down;

  bool operator==(const Affine&) const = default;

  Spot operator()(float x, float y) const {
    return {origin.x + (product(x, across.x) + product(y, down.x)),
            origin.y + (product(x, across.y) + product(y, down.y))};
  }
};

/// A picture, and the part of it that a network's input shows: all of it, a tile, or a crop that may be turned.
struct Region {
  Plane planes[3];  ///< The pixels; or luma, and then one or two of chroma. A tile's begin at its corner.
  /// For resizing. A crop's have no step, and cover all of the input.
  Stretch columns;
  Stretch rows;
  Affine to_picture;  ///< From the network's input to the whole picture.
  int picture_width;
  int picture_height;
  YuvToRgb to_rgb;
  u8 coding;
  u8 pixel_bytes;   ///< In the first plane.
  u8 chroma_bytes;  ///< In a plane of chroma: 1 or 2. It is 0 unless the picture is YUV.
  bool is_swapped;  ///< Blue before red, or V before U.
  /// If 1 or 2, each plane holds only so many rows for each row of the input, which spares most of a large picture
  /// the upload.
  u8 rows_kept;

  bool operator==(const Region&) const = default;

  [[nodiscard]] bool is_crop() const { return columns.step == 0; }

  /// A spare only fills a batch up. It has no crops and no masks.
  [[nodiscard]] bool is_spare() const { return picture_width == 0; }
  [[nodiscard]] Region as_spare() const {
    Region spare = *this;
    spare.picture_width = 0;
    return spare;
  }

  [[nodiscard]] Blend row_blend(int y) const {
    const Blend blend = rows.blend_at(y);
    if (rows_kept == 0) return blend;
    const int first = (y - larger(rows.start, 0)) * rows_kept;
    return {first, first + rows_kept - 1, blend.second_weight};
  }

  [[nodiscard]] int chroma_row(int luma_row) const { return rows_kept == 0 ? luma_row >> 1 : luma_row; }
};

enum class Sampling : u8 {
  Resize,       ///< Bilinear, as OpenCV does it.
  Antialiased,  ///< The triangle widens as the picture shrinks, as in Pillow and torchvision.
  Warp,         ///< Bilinear through Region::to_picture, with padding outside the picture.
};

/// A network's input. A grey level v of channel c is stored as v * gain[c] + bias[c].
struct InputFormat {
  int width = 0;
  int height = 0;
  int channels = 3;  ///< 1 or 3.
  bool channels_last = false;
  bool is_swapped = false;  ///< Blue before red, or V before U.
  int pad_value = 0;
  float gain[3] = {1, 1, 1};
  float bias[3] = {0, 0, 0};
  /// NV12 or NV21. As in OpenCV, four pixels take the chroma of the first of them.
  bool is_yuv = false;
  u8 coding = 0;
  RgbToYuv to_yuv = {};
  Sampling sampling = Sampling::Resize;

  [[nodiscard]] i64 elements() const { return static_cast<i64>(width) * height * channels / (is_yuv ? 2 : 1); }

  /// Whether a picture is resized as Y, U and V, and never becomes RGB.
  [[nodiscard]] bool keeps_yuv(const Region& frame) const {
    return is_yuv && sampling == Sampling::Resize && frame.chroma_bytes != 0 && frame.coding == coding;
  }

  [[nodiscard]] Levels padding() const {
    return is_yuv ? to_yuv(pad_value, pad_value, pad_value) : Levels{{pad_value, pad_value, pad_value}};
  }
};

SACCADE_PORTABLE float normalised(int level, float gain, float bias) {
  return product(static_cast<float>(level), gain) + bias;
}

/// A warp works on a row, and a block on a tile.
constexpr int kPreprocessThreads = 128;

/// With a capacity, the frames are among the kernel's arguments. With none, they are in device memory.
template <int Capacity>
struct PreprocessArguments {
  InputFormat format;
  void* tensor;
  Region frames[Capacity];
};

template <>
struct PreprocessArguments<0> {
  InputFormat format;
  void* tensor;
  const Region* frames;
};

}  // namespace saccade::ops

// Depthwise convolution of channels-last pixels. A thread keeps the weights of a few channels in registers, and walks
// down a strip of the picture. It reads and widens each row once, for all the rows of the result that the row enters.
#pragma once

#include "gpu/overflow.cuh"
#include "kernels/pack.cuh"
#include "kernels/scalar.cuh"

using saccade::kernels::DepthwiseArguments;

/// Config has a thread's kVector channels and kWide columns; kChannels, kInHeight, kInWidth, kHeight and kWidth;
/// kTapsDown, kTapsAcross, kStride, kPadY and kPadX; the strides kInImage, kInY, kInX, kImage, kY, kX, kWeightY and
/// kWeightX; kZero, the input's zero point; kStoresFp16; and kSums: each strip's sums go to `partial_sums`. An Epilogue
/// is made from the arguments and one channel, and maps a sum to the result.
template <typename Element, typename Weight, typename Result, typename Config, typename Epilogue>
class Depthwise {
 public:
  static constexpr int kStrips = (Config::kWidth + Config::kWide - 1) / Config::kWide;

  SACCADE_DEVICE explicit Depthwise(const DepthwiseArguments& arguments) : arguments_(arguments) {}

  SACCADE_DEVICE void run() {
    constexpr u32 kVectors = Config::kChannels / kVector;
    const u32 thread = blockIdx.x * blockDim.x + threadIdx.x;
    const int channel = thread % kVectors * kVector;
    const u32 strip = thread / kVectors;
    const Division band = divide(strip / kStrips, arguments_.bands);
    load_weights(channel);
    begin_layer();
    if (band.quotient >= arguments_.images) return;
#pragma unroll
    for (int i = 0; i < kVector; ++i) epilogues_[i] = Epilogue(arguments_, channel + i);

    left_ = strip % kStrips * kWide;
    const int top = band.remainder * arguments_.tall;
    input_ = static_cast<const Element*>(arguments_.input) +
             (band.quotient * Config::kInImage + (left_ * kStride - Config::kPadX) * Config::kInX + channel);
    result_ = static_cast<Result*>(arguments_.result) + (band.quotient * Config::kImage + left_ * Config::kX + channel);
    walk_down(top, least(top + arguments_.tall, Config::kHeight));
    watch_.report(arguments_.overflow);
    if constexpr (Config::kSums) {
      store_values<kVector, true>(arguments_.partial_sums + strip * Config::kChannels + channel, 1, totals_, kVector);
    }
  }

 private:
  static constexpr int kVector = Config::kVector;
  static constexpr int kWide = Config::kWide;
  static constexpr int kStride = Config::kStride;
  static constexpr int kInWide = (kWide - 1) * kStride + Config::kTapsAcross;
  /// The rows of the result that are under way at a time.
  static constexpr int kOpen = (Config::kTapsDown + kStride - 1) / kStride;
  static constexpr int kPrefetchedSteps = 3;
  using Rows = Pack<Element, kVector>[kStride][kInWide];

  SACCADE_DEVICE void load_weights(int channel) {
    const Weight* first = static_cast<const Weight*>(arguments_.weights) + channel;
#pragma unroll
    for (int tap = 0; tap < Config::kTapsDown * Config::kTapsAcross; ++tap) {
      const int y = tap / Config::kTapsAcross;
      const int x = tap % Config::kTapsAcross;
      const auto pack = load_pack<kVector>(first + y * Config::kWeightY + x * Config::kWeightX);
#pragma unroll
      for (int i = 0; i < kVector; ++i) weights_[y][x][i] = pack.get(i);
    }
  }

  SACCADE_DEVICE static bool has_row(int y) { return static_cast<u32>(y) < Config::kInHeight; }

  /// The rows of the input with which row `step` of the result starts.
  SACCADE_DEVICE void load_rows(Rows& rows, int step, bool wanted) const {
#pragma unroll
    for (int i = 0; i < kStride * kInWide; ++i) {
      const int y = step * kStride - Config::kPadY + i / kInWide;
      const int x = i % kInWide - Config::kPadX;
      const bool is_always_inside = x >= 0 && (kStrips - 1) * kWide * kStride + x < Config::kInWidth;
      const bool inside = is_always_inside || static_cast<u32>(left_ * kStride + x) < Config::kInWidth;
      const bool exists = wanted && has_row(y) && inside;
      auto& pack = rows[i / kInWide][i % kInWide];
      pack = load_pack<kVector>(input_ + y * Config::kInY + i % kInWide * Config::kInX, exists);
      if constexpr (Config::kZero != 0) {
        if (!exists) pack.words[0] = Config::kZero * (0x01010101U >> (32 - 8 * kVector));
      }
    }
  }

  /// Registers hold only the next step's rows, which does not hide the way from device memory. Neighbouring threads
  /// share their lines, so each asks for one column.
  SACCADE_DEVICE void prefetch_rows(int step) const {
    const int column = threadIdx.x % kInWide;
    if (static_cast<u32>(left_ * kStride - Config::kPadX + column) >= Config::kInWidth) return;
#pragma unroll
    for (int row = 0; row < kStride; ++row) {
      const int y = step * kStride - Config::kPadY + row;
      if (has_row(y)) prefetch_to_l2(input_ + y * Config::kInY + column * Config::kInX);
    }
  }

  /// Each open row grows one step older as it takes in the new rows, so that no sum is ever moved.
  SACCADE_DEVICE void take_in(const float (&values)[kStride][kInWide][kVector]) {
#pragma unroll
    for (int age = kOpen - 1; age >= 0; --age) {
#pragma unroll
      for (int tap = 0; tap < kStride * Config::kTapsAcross; ++tap) {
        const int row = tap / Config::kTapsAcross;
        const int across = tap % Config::kTapsAcross;
        if (age * kStride + row >= Config::kTapsDown) continue;
#pragma unroll
        for (int j = 0; j < kWide * kVector; ++j) {
          const int x = j / kVector;
          const int i = j % kVector;
          const float before = tap > 0 ? sums_[age][x][i] : age > 0 ? sums_[age - 1][x][i] : -0.0F;
          sums_[age][x][i] =
              fmaf(values[row][x * kStride + across][i], weights_[age * kStride + row][across][i], before);
        }
      }
    }
  }

  SACCADE_DEVICE void take_in_padding() {
#pragma unroll
    for (int age = kOpen - 1; age >= 0; --age) {
#pragma unroll
      for (int j = 0; j < kWide * kVector; ++j) {
        sums_[age][j / kVector][j % kVector] = age > 0 ? sums_[age - 1][j / kVector][j % kVector] : 0;
      }
    }
  }

  SACCADE_DEVICE void store_oldest(int y) {
#pragma unroll
    for (int x = 0; x < kWide; ++x) {
      const bool exists = (kStrips - 1) * kWide + x < Config::kWidth || left_ + x < Config::kWidth;
      float values[kVector];
#pragma unroll
      for (int i = 0; i < kVector; ++i) {
        values[i] = epilogues_[i](sums_[kOpen - 1][x][i]);
        if (exists) totals_[i] += values[i];
      }
      if (exists) store_values<kVector, true>(result_ + y * Config::kY + x * Config::kX, 1, values, kVector);
      if constexpr (Config::kStoresFp16) watch_.see(values);
    }
  }

  SACCADE_DEVICE void walk_down(int top, int bottom) {
    const int end = bottom + kOpen - 1;
    // The padding above the picture adds nothing to sums that are still zero.
    const int first = greatest(top, least(Config::kPadY / kStride, kOpen - 1));
    Rows rows;
    load_rows(rows, first, true);
    for (int ahead = 1; ahead < kPrefetchedSteps; ++ahead) prefetch_rows(first + ahead);
#pragma unroll 1
    for (int step = first; step < end; ++step) {
      if (step * kStride - Config::kPadY < Config::kInHeight) {
        float values[kStride][kInWide][kVector];
#pragma unroll
        for (int j = 0; j < kStride * kInWide * kVector; ++j) {
          const int pixel = j / kVector;
          values[pixel / kInWide][pixel % kInWide][j % kVector] =
              rows[pixel / kInWide][pixel % kInWide].get(j % kVector) - Config::kZero;
        }
        load_rows(rows, step + 1, step + 1 < end);
        if (step + kPrefetchedSteps < end) prefetch_rows(step + kPrefetchedSteps);
        take_in(values);
      } else {
        take_in_padding();
      }
      if (step - (kOpen - 1) >= top) store_oldest(step - (kOpen - 1));
    }
  }

  const DepthwiseArguments& arguments_;
  const Element* input_;
  Result* result_;
  int left_;
  Epilogue epilogues_[kVector];
  float weights_[Config::kTapsDown][Config::kTapsAcross][kVector];
  float sums_[kOpen][kWide][kVector] = {};
  float totals_[kVector] = {};
  OverflowWatch watch_;
};

/// Adds up the strips' sums. Four neighbouring groups of eight threads share eight channels of one image.
template <typename Mean, int Channels, int Strips, int Pixels, int MeanImage>
SACCADE_DEVICE void finish_means(const DepthwiseArguments& arguments) {
  const u32 warp = (blockIdx.x * blockDim.x + threadIdx.x) / 32;
  const int image = warp / (Channels / 8);
  const int channel = warp % (Channels / 8) * 8 + threadIdx.x % 8;
  const int strips = arguments.bands.value * Strips;
  begin_layer();
  if (image >= arguments.images) return;
  float total[1] = {};
#pragma unroll 8
  for (int strip = threadIdx.x % 32 / 8; strip < strips; strip += 4) {
    total[0] += arguments.partial_sums[(image * strips + strip) * Channels + channel];
  }
  combine_across_threads<4, 8>(total, [](float a, float b) { return a + b; });
  total[0] *= 1.0F / Pixels;
  if (threadIdx.x % 32 < 8)
    store_values<1, true>(static_cast<Mean*>(arguments.means) + image * MeanImage + channel, 1, total, 1);
}

// What a wgmma GEMM may do with its input while that lies in shared memory. Each thread takes a quarter of each of the
// rows whose sums it holds.
#pragma once

#include "gpu/ptx_hopper.cuh"
#include "kernels/gemm.cuh"

using saccade::kernels::FusedGemmArguments;

/// A thread's octets in one part of a slot. A row is slab * 2 + half, as in TileEpilogue.
template <typename Element, typename Config>
struct OwnOctets {
  using Octet = Pack<Element, 8>;
  static constexpr int kRowBytes = Config::kDepth * sizeof(Element);
  static constexpr int kRows = Config::kSlabs * 2;
  static constexpr int kInRow = Config::kDepth / 32;

  /// Neighbouring octets are one thread's, so that those of two rows lie in different banks.
  SACCADE_DEVICE static int channel_of(int number) { return (threadIdx.x % 4 * kInRow + number) * 8; }

  /// `part` is where the warpgroup's rows start.
  SACCADE_DEVICE static Octet& at(u8* part, int row, int number) {
    const u32 offset =
        (threadIdx.x / 32 % 4 * 16 + threadIdx.x % 32 / 4) * kRowBytes + channel_of(number) * sizeof(Element);
    return *reinterpret_cast<Octet*>(part + (offset ^ (offset >> 3 & (kRowBytes - 16))) +
                                     (row / 2 * 64 + row % 2 * 8) * kRowBytes);
  }
};

/// Also shows what the others provide.
struct NoPrologue {
  static constexpr bool kRewrites = false;
  static constexpr bool kAddsBias = false;

  NoPrologue() = default;
  /// After the layer's wait.
  template <typename PixelOf>
  SACCADE_DEVICE NoPrologue(const GemmArguments& /*arguments*/, int /*first_channel*/, PixelOf /*pixel_of*/) {}
  /// Sees each part in turn: before it is multiplied if kRewrites, and else while it is.
  SACCADE_DEVICE void visit(u8* /*part*/) {}
  /// After each pass over the input. With kAddsBias the sums have started from zero.
  template <typename Sums>
  SACCADE_DEVICE void correct(Sums& /*sums*/, const float* /*bias*/) {}
};

/// A layer norm whose mean, scale and offset are in the weights. That leaves one factor for each row of the sums.
template <typename Element, typename Config>
class NormPrologue : public NoPrologue {
 public:
  static constexpr bool kAddsBias = true;

  template <typename PixelOf>
  SACCADE_DEVICE NormPrologue(const FusedGemmArguments& arguments, int /*first_channel*/, PixelOf /*pixel_of*/)
      : arguments_(arguments) {}

  SACCADE_DEVICE void visit(u8* part) {
    if (is_measured_) return;
#pragma unroll
    for (int i = 0; i < Own::kRows * Own::kInRow; ++i) {
      const int row = i % Own::kRows;
      const typename Own::Octet octet = Own::at(part, row, i / Own::kRows);
#pragma unroll
      for (int channel = 0; channel < 8; ++channel) {
        const float value = octet.get(channel);
        moments_[row * 2] += value;
        moments_[row * 2 + 1] = fmaf(value, value, moments_[row * 2 + 1]);
      }
    }
  }

  template <int Count>
  SACCADE_DEVICE void correct(float (&sums)[Config::kSlabs][Count], const float* bias) {
    if (!is_measured_) find_factors();
#pragma unroll
    for (int run = 0; run < Count / 16; ++run) {
      const Pack<float, 8> octet = load_pack<8>(bias + run * 32);
#pragma unroll
      for (int i = 0; i < Own::kRows * 8; ++i) {
        const int row = i / 8;
        float& sum = sums[row / 2][run * 16 + sum_index(row % 2, i % 8)];
        sum = fmaf(sum, moments_[row * 2], octet.get(i % 8));
      }
    }
  }

 private:
  using Own = OwnOctets<Element, Config>;

  /// The subtraction cancels only where the mean is so large that 16-bit inputs have lost their deviations already.
  SACCADE_DEVICE void find_factors() {
    combine_across_threads<4, 1>(moments_, [](float a, float b) { return a + b; });
    const float share = __fdividef(1.0F, static_cast<float>(arguments_.channels));
#pragma unroll
    for (int row = 0; row < Own::kRows; ++row) {
      const float mean = moments_[row * 2] * share;
      moments_[row * 2] = rsqrtf(greatest(moments_[row * 2 + 1] * share - mean * mean, 0.0F) + arguments_.norm_epsilon);
    }
    is_measured_ = true;
  }

  const FusedGemmArguments& arguments_;
  float moments_[Own::kRows * 2] = {};  ///< Each row's sum and sum of squares; later its factor, in place of the sum.
  bool is_measured_ = false;
};

/// An element-wise formula, generated as an epilogue is. Its operands are read one part ahead.
template <typename Element, typename Config, typename Formula>
class FormulaPrologue : public NoPrologue {
 public:
  static constexpr bool kRewrites = true;

  template <typename PixelOf>
  SACCADE_DEVICE FormulaPrologue(const FusedGemmArguments& arguments, int first_channel, PixelOf pixel_of)
      : arguments_(arguments.prologue) {
#pragma unroll
    for (int row = 0; row < Own::kRows; ++row) {
      rows_[row] = {arguments_, pixel_of(row / 2, row % 2), first_channel + Own::channel_of(0)};
    }
    fetch();
  }

  SACCADE_DEVICE void visit(u8* part) {
    OverflowWatch watch;
#pragma unroll
    for (int i = 0; i < kOctets; ++i) {
      typename Own::Octet& place = Own::at(part, i / Own::kInRow, i % Own::kInRow);
      const typename Own::Octet octet = place;
      float values[8];
#pragma unroll
      for (int channel = 0; channel < 8; ++channel) values[channel] = octet.get(channel);
      held_[i].apply(arguments_, values);
      // The zeros past the last channel must stay.
      if (ahead_ + i % Own::kInRow * 8 < rows_[i / Own::kInRow].channels_left) place = Own::Octet::of(values);
      if constexpr (Formula::kStoresFp16) watch.see(values);
    }
    watch.report(arguments_.overflow);
    ahead_ += Config::kDepth;
    fetch();
  }

 private:
  using Own = OwnOctets<Element, Config>;
  static constexpr int kOctets = Own::kRows * Own::kInRow;

  SACCADE_DEVICE void fetch() {
#pragma unroll
    for (int i = 0; i < kOctets; ++i) held_[i].fetch(arguments_, rows_[i / Own::kInRow], ahead_ + i % Own::kInRow * 8);
  }

  const EpilogueArguments& arguments_;
  typename Formula::Row rows_[Own::kRows];
  Formula held_[kOctets];
  int ahead_ = 0;
};

// What the GEMM kernels and their generated epilogue share.
//
// A tensor core leaves each thread two neighbouring columns out of every eight. The rows of the weights are shuffled
// within each run of 32 so that those become eight consecutive channels, an octet: the epilogue then reads and writes
// 16 bytes at a time straight from registers, with no pass through shared memory.
#pragma once

#include "gpu/overflow.cuh"
#include "kernels/arguments.cuh"
#include "kernels/pack.cuh"
#include "kernels/prefetch.cuh"
#include "kernels/scalar.cuh"

using saccade::kernels::EpilogueArguments;
using saccade::kernels::GemmArguments;
using saccade::kernels::Strided;

struct Pixel {
  int image;
  int y;
  int x;
  bool exists;
};

SACCADE_DEVICE Pixel pixel_of_row(const GemmArguments& arguments, int row) {
  const Division line = divide(row, arguments.out_width);
  const Division image = divide(line.quotient, arguments.out_height);
  return {image.quotient, image.remainder, line.remainder, row < arguments.rows};
}

/// Where a thread's first octet of one pixel lies in each of the epilogue's operands and destinations.
/// `Enlarged` has a bit for each operand of half the height and width.
template <int Operands, int Destinations, unsigned Enlarged>
struct RowOf {
  int offsets[Operands + Destinations > 0 ? Operands + Destinations : 1];
  int channels_left;  ///< From that octet to the last channel. None, if the pixel does not exist.

  RowOf() = default;
  SACCADE_DEVICE RowOf(const EpilogueArguments& arguments, const Pixel& pixel, int channel)
      : channels_left(pixel.exists ? arguments.columns - channel : 0) {
#pragma unroll
    for (int i = 0; i < Operands + Destinations; ++i) {
      const Strided& tensor = i < Operands ? arguments.operands[i] : arguments.destinations[i - Operands];
      const int shift = Enlarged >> i & 1;
      offsets[i] = pixel.image * tensor.image + (pixel.y >> shift) * tensor.y + (pixel.x >> shift) * tensor.x +
                   channel * tensor.channel;
    }
  }

  SACCADE_DEVICE void pin() {
    pin_register(channels_left);
#pragma unroll
    for (int i = 0; i < Operands + Destinations; ++i) pin_register(offsets[i]);
  }
};

enum class Access {
  Whole,    ///< Aligned octets, none of them cut short.
  Ragged,   ///< Aligned, but the last octet is short.
  Scatter,  ///< Any strides.
};

/// The octet that starts `ahead` channels after `offset`, where `left` channels are left.
template <typename T, Access How>
SACCADE_DEVICE Pack<T, 8> read_octet(const Strided& tensor, int offset, int ahead, int left) {
  const T* row = static_cast<const T*>(tensor.data) + offset;
  if constexpr (How == Access::Whole) {
    return load_pack<8>(row + ahead, ahead < left);
  } else {
    float values[8];
#pragma unroll
    for (int i = 0; i < 8; ++i) values[i] = load_pack<1>(row + (ahead + i) * tensor.channel, ahead + i < left).get(0);
    return Pack<T, 8>::of(values);
  }
}

/// The four threads of a pixel bring its next `Columns` channels to the L2 cache.
template <typename T, int Columns>
SACCADE_DEVICE void prefetch_row(const Strided& tensor, int offset, int left) {
  constexpr int kLine = 128 / sizeof(T);
  const int member = threadIdx.x % 4;
#pragma unroll
  for (int first = 0; first < Columns; first += 4 * kLine) {
    const int ahead = first + member * (kLine - 8);
    if (first + member * kLine < Columns && ahead < left)
      prefetch_to_l2(static_cast<const T*>(tensor.data) + offset + ahead);
  }
}

template <typename T, Access How>
SACCADE_DEVICE void write_octet(const Strided& tensor, int offset, int ahead, int left, const float (&values)[8]) {
  T* row = static_cast<T*>(tensor.data) + offset;
  if constexpr (How == Access::Whole && sizeof(T) == 2) {
    const auto [a, b, c, d] = Pack<T, 8>::of(values).pairs;
    store_16_bytes_if(ahead < left, row + ahead, a, b, c, d);
  } else if (ahead < left) {
    const int stride = How == Access::Scatter ? tensor.channel : 1;
    store_values<8, How != Access::Scatter>(row + ahead * stride, stride, values,
                                            How == Access::Whole ? 8 : left - ahead);
  }
}

/// Where element i of the octet of row `half` (of two, eight apart) lies among a thread's 16 sums for 32 columns.
SACCADE_DEVICE constexpr int sum_index(int half, int i) { return i / 2 * 4 + half * 2 + i % 2; }

/// Sums start from the bias, which is loaded while the previous layer still runs.
SACCADE_DEVICE void start_sums(float* sums, const float* bias, bool wanted) {
  const Pack<float, 8> octet = load_pack<8>(bias, wanted);
#pragma unroll
  for (int i = 0; i < 8; ++i) sums[sum_index(0, i)] = sums[sum_index(1, i)] = octet.get(i);
}

/// Starts a thread's sums for a tile from the bias, or from zero.
template <int Slabs, int Count>
SACCADE_DEVICE void start_tile(float (&sums)[Slabs][Count], const float* bias, bool wanted) {
#pragma unroll
  for (int i = 0; i < Slabs * Count / 16; ++i) {
    start_sums(&sums[i / (Count / 16)][i % (Count / 16) * 16], bias + i % (Count / 16) * 32, wanted);
  }
}

/// In pairs, since one long chain of dependent instructions would be started first, and hold the stores up.
SACCADE_DEVICE void watch_octet(OverflowWatch& watch, const float (&values)[8]) {
  const auto larger = [&](int i) { return fmaxf(fabsf(values[i]), fabsf(values[i + 1])); };
  const float peak[1] = {fmaxf(fmaxf(larger(0), larger(2)), fmaxf(larger(4), larger(6)))};
  watch.see(peak);
}

/// Runs the epilogue on a thread's sums for `Slabs` tensor-core tiles, one below the other, of `Runs` times 32 columns.
/// As far as the registers allow, addresses are worked out before the layer's wait, and operands read right after it.
/// `pixel_of(slab, half)` gives the thread's rows. `SpareBytes` of registers may hold operands all through the GEMM.
template <typename Epilogue, int Slabs, int Runs, typename PixelOf, int SpareBytes = 128>
class TileEpilogue {
 public:
  SACCADE_DEVICE TileEpilogue(const EpilogueArguments& arguments, int channel, PixelOf pixel_of)
      : arguments_(arguments), channel_(channel), pixel_of_(pixel_of) {
    if constexpr (kHoldsRows) {
#pragma unroll
      for (int row = 0; row < Slabs * 2; ++row) {
        rows_[row] = Row(arguments, pixel_of(row / 2, row % 2), channel);
        rows_[row].pin();
      }
    }
  }

  SACCADE_DEVICE void fetch_early() {
    if constexpr (kFetchesEarly) {
#pragma unroll
      for (int octet = 0; octet < kOctets; ++octet) fetch(octet);
    } else {
#pragma unroll
      for (int row = 0; row < Slabs * 2; ++row) Epilogue::template prefetch<Runs * 32>(arguments_, row_at(row));
    }
  }

  SACCADE_DEVICE void finish(const float (&sums)[Slabs][Runs * 16]) {
    finish(sums, [](int, int, int, const float(&)[8]) {});
  }

  /// `keep(row, run, channels_left, values)` also sees each octet of the result. A row is slab * 2 + half.
  template <typename Keep>
  SACCADE_DEVICE void finish(const float (&sums)[Slabs][Runs * 16], Keep keep) {
    OverflowWatch watch;
#pragma unroll
    for (int octet = 0; octet < kOctets; ++octet) {
      if (!kFetchesEarly && octet % kHeld == 0) {
#pragma unroll
        for (int ahead = octet; ahead < octet + kHeld && ahead < kOctets; ++ahead) fetch(ahead);
      }
      const int row = octet / Runs;
      float values[8];
#pragma unroll
      for (int i = 0; i < 8; ++i) values[i] = sums[row / 2][octet % Runs * 16 + sum_index(row % 2, i)];
      const Row place = row_at(row);
      held_[octet % kHeld].finish(arguments_, place, octet % Runs * 32, values);
      keep(row, octet % Runs, place.channels_left - octet % Runs * 32, values);
      if constexpr (Epilogue::kStoresFp16) watch_octet(watch, values);
    }
    watch.report(arguments_.overflow);
  }

 private:
  using Row = typename Epilogue::Row;
  static constexpr int kOctets = Slabs * 2 * Runs;
  static constexpr bool kHoldsRows = Slabs == 1 && Runs <= 4 && sizeof(Row) <= 12;
  static constexpr bool kFetchesEarly = sizeof(Epilogue) == 1 || kOctets * sizeof(Epilogue) <= SpareBytes;
  static constexpr int kHeld = kFetchesEarly ? kOctets : sizeof(Epilogue) <= 16 ? 4 : 2;

  SACCADE_DEVICE Row row_at(int row) const {
    return kHoldsRows ? rows_[row] : Row(arguments_, pixel_of_(row / 2, row % 2), channel_);
  }
  SACCADE_DEVICE void fetch(int octet) {
    held_[octet % kHeld].fetch(arguments_, row_at(octet / Runs), octet % Runs * 32);
  }

  const EpilogueArguments& arguments_;
  int channel_;
  PixelOf pixel_of_;
  Row rows_[Slabs * 2];
  Epilogue held_[kHeld];
};

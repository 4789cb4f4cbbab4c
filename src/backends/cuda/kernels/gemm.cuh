// What the GEMM kernels and their generated epilogue share.
//
// A tensor core leaves each thread two neighbouring columns out of every eight. The rows of the weights are shuffled
// within each run of 32 so that those become eight consecutive channels, an octet: the epilogue then reads and writes
// 16 bytes at a time straight from registers, with no pass through shared memory. Where it reads and writes bytes,
// a shuffle within 64 rows can give it two octets in a row: an Epilogue's kWidth is 8 or 16.
#pragma once

#include "gpu/overflow.cuh"
#include "kernels/arguments.cuh"
#include "kernels/launch_hints.cuh"
#include "kernels/pack.cuh"
#include "kernels/scalar.cuh"

using saccade::kernels::EpilogueArguments;
using saccade::kernels::GemmArguments;
using saccade::kernels::Interior;
using saccade::kernels::StartTable;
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

  SACCADE_DEVICE int destination() const { return offsets[Operands]; }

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

/// The `Width` channels that start `ahead` channels after `offset`, where `left` channels are left.
template <typename T, int Width, Access How>
SACCADE_DEVICE Pack<T, Width> read_channels(const Strided& tensor, int offset, int ahead, int left) {
  const T* row = static_cast<const T*>(tensor.data) + offset;
  if constexpr (How == Access::Whole) {
    return load_pack<Width>(row + ahead, ahead < left);
  } else {
    float values[Width];
#pragma unroll
    for (int i = 0; i < Width; ++i) {
      values[i] = load_pack<1>(row + (ahead + i) * tensor.channel, ahead + i < left).get(0);
    }
    return Pack<T, Width>::of(values);
  }
}

/// The four threads of a pixel bring its next `Columns` channels to the L2 cache.
template <typename T, int Width, int Columns>
SACCADE_DEVICE void prefetch_row(const Strided& tensor, int offset, int left) {
  constexpr int kLine = 128 / sizeof(T);
  const int member = threadIdx.x % 4;
#pragma unroll
  for (int first = 0; first < Columns; first += 4 * kLine) {
    const int ahead = first + member * (kLine - Width);
    if (first + member * kLine < Columns && ahead < left)
      prefetch_to_l2(static_cast<const T*>(tensor.data) + offset + ahead);
  }
}

template <typename T, Access How, int Width>
SACCADE_DEVICE void write_channels(const Strided& tensor, int offset, int ahead, int left,
                                   const float (&values)[Width]) {
  T* row = static_cast<T*>(tensor.data) + offset;
  if constexpr (How == Access::Whole && sizeof(T) * Width == 16) {
    const auto pack = Pack<T, Width>::of(values);
    store_16_bytes_if(ahead < left, row + ahead, pack.word(0), pack.word(1), pack.word(2), pack.word(3));
  } else if constexpr (How == Access::Whole && sizeof(T) * Width == 8) {
    const auto pack = Pack<T, Width>::of(values);
    store_8_bytes_if(ahead < left, row + ahead, pack.word(0), pack.word(1));
  } else if (ahead < left) {
    const int stride = How == Access::Scatter ? tensor.channel : 1;
    store_values<Width, How != Access::Scatter>(row + ahead * stride, stride, values,
                                                How == Access::Whole ? Width : left - ahead);
  }
}

/// An octet of one pixel, and where it goes in a tensor that has its channels first.
template <typename T>
struct PlanarOctet {
  Pack<T, 8> values;
  int offset;
  int left;  ///< The channels from its first on.

  SACCADE_DEVICE void store_alone(T* data, int plane) const {
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      if (i < left) data[offset + i * plane] = T{static_cast<u16>(values.word(i / 2) >> i % 2 * 16)};
    }
  }
};

/// Stores a thread's two rows. Eight pixels of 16 bits would fill half a sector, which the L2 cache is slow to take. So
/// the threads of neighbouring pixels trade a row, and each stores both pixels of the other in one word.
template <typename T>
SACCADE_DEVICE void write_planes(const Strided& tensor, PlanarOctet<T> upper, PlanarOctet<T> lower) {
  const auto trade = [is_second = (threadIdx.x & 4) != 0](auto& of_upper, auto& of_lower) {
    const auto received = __shfl_xor_sync(kAllLanes, is_second ? of_upper : of_lower, 4);
    of_upper = is_second ? received : of_upper;
    of_lower = is_second ? of_lower : received;
  };
#pragma unroll
  for (int i = 0; i < 4; ++i) trade(upper.values.pairs[i], lower.values.pairs[i]);
  trade(upper.offset, lower.offset);
  trade(upper.left, lower.left);
  T* data = static_cast<T*>(tensor.data);
  const bool is_aligned = reinterpret_cast<u64>(data + upper.offset) % 4 == 0 && tensor.channel % 2 == 0;
  if (!is_aligned || lower.offset != upper.offset + 1 || lower.left != upper.left) {
    upper.store_alone(data, tensor.channel);
    lower.store_alone(data, tensor.channel);
    return;
  }
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    const u32 both = __byte_perm(upper.values.word(i / 2), lower.values.word(i / 2), i % 2 == 0 ? 0x5410 : 0x7632);
    if (i < upper.left) *reinterpret_cast<u32*>(data + (upper.offset + i * tensor.channel)) = both;
  }
}

/// Where element i of the channels of row `half` (of two, eight apart) lies among a thread's sums: 16 for each run of
/// 32 columns.
SACCADE_DEVICE constexpr int sum_index(int half, int i) { return i / 2 * 4 + half * 2 + i % 2; }

/// A thread's first channel, from that of its tile.
template <typename Epilogue>
SACCADE_DEVICE int own_channel(int first_column) {
  return first_column + threadIdx.x % 4 * Epilogue::kWidth;
}

/// From a thread's first channel to its octet of a run.
template <typename Epilogue>
SACCADE_DEVICE constexpr int octet_of_run(int run) {
  return Epilogue::kWidth == 8 ? run * 32 : run / 2 * 64 + run % 2 * 8;
}

/// Gives the sums of one of a thread's rows their start from the table. Most rows lie in the interior, and need none.
template <typename Epilogue, int Count>
SACCADE_DEVICE void start_from_table(int (&sums)[Count], int half, const StartTable& table, const Pixel& pixel,
                                     int channel) {
  const auto place = [](int at, const Interior& interior) {
    return least(at, interior.first) + greatest(at - interior.last, 0);
  };
  const int row = place(pixel.y, table.down) * table.y + place(pixel.x, table.across) * table.x;
  if (!pixel.exists || row == table.zero_row) return;
#pragma unroll
  for (int run = 0; run < Count / 16; ++run) {
    const Pack<int, 8> octet = load_pack<8>(table.rows + (row + channel) + octet_of_run<Epilogue>(run));
#pragma unroll
    for (int i = 0; i < 8; ++i) sums[run * 16 + sum_index(half, i)] = octet.get(i);
  }
}

/// Starts a thread's sums for a tile, or leaves them zero unless `wanted`. Those of floats start from the bias, which
/// is loaded while the previous layer still runs. `pixel_of(slab, half)` gives the thread's rows.
template <typename Epilogue, typename T, int Slabs, int Count, typename PixelOf>
SACCADE_DEVICE void start_tile(T (&sums)[Slabs][Count], const EpilogueArguments& arguments, int channel, bool wanted,
                               PixelOf pixel_of) {
  const float* bias = arguments.bias + channel;
#pragma unroll
  for (int slab = 0; slab < Slabs; ++slab) {
#pragma unroll
    for (int run = 0; run < Count / 16; ++run) {
      Pack<T, 8> octet{};
      if constexpr (!Epilogue::kScalesSums) octet = load_pack<8>(bias + octet_of_run<Epilogue>(run), wanted);
#pragma unroll
      for (int i = 0; i < 16; ++i) sums[slab][run * 16 + sum_index(i / 8, i % 8)] = octet.get(i % 8);
    }
  }
  if constexpr (Epilogue::kStartsFromTable) {
#pragma unroll
    for (int row = 0; row < Slabs * 2 && wanted; ++row) {
      start_from_table<Epilogue>(sums[row / 2], row % 2, arguments.starts, pixel_of(row / 2, row % 2), channel);
    }
    __syncwarp();
  }
}

/// Takes an octet's sums of codes to what the epilogue's formula reads.
class SumScales {
 public:
  SumScales() = default;
  /// For a run of a thread that has `width` channels from `channel` on.
  SACCADE_DEVICE SumScales(const EpilogueArguments& arguments, u32 channel, u32 width, int run) {
    const float* first = arguments.bias + (channel / (4 * width) * 8 * width + channel / width % 4 * 4) + run * 64;
#pragma unroll
    for (int i = 0; i < 4; ++i) quads_[i] = load_pack<4>(first + saccade::kernels::scale_place(i % 2 * 4, 8, i >= 2));
  }

  template <typename T>
  SACCADE_DEVICE float operator()(T sum, int i) const {
    return fmaf(static_cast<float>(sum), quads_[i / 4].get(i % 4), quads_[2 + i / 4].get(i % 4));
  }

 private:
  Pack<float, 4> quads_[4];
};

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
  using Values = float[Epilogue::kWidth];
  using Results = float[Slabs][Runs * 16];

  SACCADE_DEVICE TileEpilogue(const EpilogueArguments& arguments, int channel, PixelOf pixel_of)
      : arguments_(arguments), channel_(channel), pixel_of_(pixel_of) {
    if constexpr (kHoldsRows) {
#pragma unroll
      for (int row = 0; row < Slabs * 2; ++row) {
        rows_[row] = Row(arguments, pixel_of(row / 2, row % 2), channel);
        rows_[row].pin();
      }
    }
    if constexpr (kHoldsScales) {
#pragma unroll
      for (int run = 0; run < Runs; ++run) scales_[run] = load_scales(run);
    }
  }

  SACCADE_DEVICE void fetch_early() {
    if constexpr (kFetchesEarly) {
#pragma unroll
      for (int pack = 0; pack < kPacks; ++pack) fetch(pack);
    } else {
#pragma unroll
      for (int row = 0; row < Slabs * 2; ++row) Epilogue::template prefetch<Runs * 32>(arguments_, row_at(row));
    }
  }

  template <typename T>
  SACCADE_DEVICE void finish(const T (&sums)[Slabs][Runs * 16]) {
    finish(sums, [](int, int, int, const Values&) {});
  }

  /// `keep(row, number, channels_left, values)` also sees each kWidth channels of the result, and their number within
  /// the row. A row is slab * 2 + half.
  template <typename T, typename Keep>
  SACCADE_DEVICE void finish(const T (&sums)[Slabs][Runs * 16], Keep keep) {
    with_results(sums, [&](const Results& results) { finish_results(results, keep); });
  }

  /// Stores the greatest of each 2 x 2 pixels, of lines that are `width` long. A thread's two rows must lie one below
  /// the other, and the next column of pixels four lanes on.
  template <typename T>
  SACCADE_DEVICE void finish_pooled(const T (&sums)[Slabs][Runs * 16], int width) const {
    with_results(sums, [&](const Results& results) { pool_results(results, width); });
  }

 private:
  using Row = typename Epilogue::Row;
  static constexpr int kWidth = Epilogue::kWidth;
  static constexpr int kPacksInRow = Runs * 8 / kWidth;
  static constexpr int kPacks = Slabs * 2 * kPacksInRow;
  static constexpr bool kHoldsRows = Slabs == 1 && Runs <= 4 && sizeof(Row) <= 12;
  /// With a quarter of the spare registers at most, since the formula needs some too.
  static constexpr bool kHoldsScales = Epilogue::kScalesSums && (saccade::kernels::holds_scales(Slabs, Runs) ||
                                                                 4 * Runs * sizeof(SumScales) <= SpareBytes);
  static constexpr bool kFetchesEarly = sizeof(Epilogue) == 1 || kPacks * sizeof(Epilogue) <= SpareBytes;
  static constexpr int kHeld = kFetchesEarly ? kPacks : sizeof(Epilogue) <= 16 ? 64 / sizeof(Epilogue) : 2;
  static_assert(Runs * 8 % kWidth == 0);

  SACCADE_DEVICE static constexpr int ahead_of(int pack) { return pack % kPacksInRow * 4 * kWidth; }
  SACCADE_DEVICE Row row_at(int row) const {
    return kHoldsRows ? rows_[row] : Row(arguments_, pixel_of_(row / 2, row % 2), channel_);
  }
  SACCADE_DEVICE SumScales load_scales(int run) const { return SumScales(arguments_, channel_, kWidth, run); }
  SACCADE_DEVICE void fetch(int pack) {
    held_[pack % kHeld].fetch(arguments_, row_at(pack / kPacksInRow), ahead_of(pack));
  }

  /// Calls `use` with the sums as the formula reads them.
  template <typename T, typename Use>
  SACCADE_DEVICE void with_results(const T (&sums)[Slabs][Runs * 16], Use use) const {
    if constexpr (Epilogue::kScalesSums) {
      Results results;
#pragma unroll
      for (int run = 0; run < Runs; ++run) {
        const SumScales scale = kHoldsScales ? scales_[run] : load_scales(run);
#pragma unroll
        for (int i = 0; i < Slabs * 16; ++i) {
          const int place = run * 16 + sum_index(i / 8 % 2, i % 8);
          results[i / 16][place] = scale(sums[i / 16][place], i % 8);
        }
      }
      use(results);
    } else {
      use(sums);
    }
  }

  SACCADE_DEVICE void pool_results(const Results& results, int width) const {
    OverflowWatch watch;
#pragma unroll
    for (int slab = 0; slab < Slabs; ++slab) {
      const Pixel top = pixel_of_(slab, 0);
      const bool stores = pixel_of_(slab, 1).exists && top.x % 2 == 0 && top.x + 1 < width;
      const Row row(arguments_, {top.image, top.y / 2, top.x / 2, stores}, channel_);
#pragma unroll
      for (int run = 0; run < Runs; ++run) {
        float values[2][8];
#pragma unroll
        for (int i = 0; i < 16; ++i) values[i / 8][i % 8] = results[slab][run * 16 + sum_index(i / 8, i % 8)];
        Epilogue().apply(arguments_, values[0]);
        Epilogue().apply(arguments_, values[1]);
#pragma unroll
        for (int i = 0; i < 8; ++i) {
          const float own = greatest(values[0][i], values[1][i]);
          values[0][i] = greatest(own, __shfl_xor_sync(kAllLanes, own, 4));
        }
        Epilogue::store(arguments_, row, run * 32, values[0]);
        if constexpr (Epilogue::kStoresFp16) watch.see(values[0]);
      }
    }
    watch.report(arguments_.overflow);
  }

  template <typename Keep>
  SACCADE_DEVICE void finish_results(const Results& results, Keep keep) {
    OverflowWatch watch;
    [[maybe_unused]] PlanarOctet<typename Epilogue::Result> octets[2][kPacksInRow];
#pragma unroll
    for (int pack = 0; pack < kPacks; ++pack) {
      if (!kFetchesEarly && pack % kHeld == 0) {
#pragma unroll
        for (int next = pack; next < pack + kHeld && next < kPacks; ++next) fetch(next);
      }
      const int row = pack / kPacksInRow;
      Values values;
#pragma unroll
      for (int i = 0; i < kWidth; ++i)
        values[i] = results[row / 2][pack % kPacksInRow * 2 * kWidth + sum_index(row % 2, i)];
      const Row place = row_at(row);
      if constexpr (Epilogue::kStoresPlanes) {
        const Strided& planes = arguments_.destinations[0];
        const int number = pack % kPacksInRow;
        held_[pack % kHeld].apply(arguments_, values);
        octets[row % 2][number] = {Pack<typename Epilogue::Result, 8>::of(values),
                                   place.destination() + ahead_of(pack) * planes.channel,
                                   place.channels_left - ahead_of(pack)};
        if (row % 2 == 1) write_planes(planes, octets[0][number], octets[1][number]);
      } else {
        held_[pack % kHeld].finish(arguments_, place, ahead_of(pack), values);
      }
      keep(row, pack % kPacksInRow, place.channels_left - ahead_of(pack), values);
      if constexpr (Epilogue::kStoresFp16) watch_octet(watch, values);
    }
    watch.report(arguments_.overflow);
  }

  const EpilogueArguments& arguments_;
  int channel_;
  PixelOf pixel_of_;
  Row rows_[Slabs * 2];
  Epilogue held_[kHeld];
  SumScales scales_[Runs];
};

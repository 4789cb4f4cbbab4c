#include "backends/cpu/winograd/convolution.hpp"

#include <hwy/aligned_allocator.h>
#include <oneapi/tbb/parallel_for.h>

#include <algorithm>
#include <new>
#include <utility>

#include "backends/cpu/winograd/transforms.hpp"
#include "core/numeric.hpp"
#include "ops/simd_targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/winograd/convolution.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace saccade::backends::cpu::winograd::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
using Aligned = decltype(hwy::AllocateAligned<float>(0));

constexpr Index kLanes = hn::MaxLanes(Floats());
constexpr Index kFloatsInLine = 64 / sizeof(float);
/// The sums of a GEMM fill three quarters of the registers. So many vectors of filters are a panel.
constexpr int kMostRows = 6;
constexpr int kMostVectors = HWY_TARGET == HWY_AVX3 ? 4 : 2;
/// The tiles that pass through the weights together. With fewer than half as many, fetching those bounds the rate.
constexpr Index kBlockTiles = 48;

Aligned allocate(Index floats) {
  Aligned memory = hwy::AllocateAligned<float>(floats);
  if (!memory) throw std::bad_alloc();
  return memory;
}

float* thread_scratch(Index floats) {
  thread_local Aligned memory;
  thread_local Index size = 0;
  if (floats > size) {
    memory = allocate(floats);
    size = floats;
  }
  return memory.get();
}

struct Gemm {
  const float* samples;   ///< [rows, channels]
  const float* weights;   ///< [channels, vectors]
  const float* upcoming;  ///< A cache line for each channel is prefetched from here.
  float* sums;            ///< [rows, vectors]
  Index channels;
};

template <int kRows, int kVectors>
void multiply(const Gemm& gemm) {
  const auto [samples, weights, upcoming, results, channels] = gemm;
  std::array<Vector, kRows * kVectors> sums;
#pragma GCC unroll 24
  for (Vector& sum : sums) sum = hn::Zero(Floats());
  for (Index channel = 0; channel < channels; ++channel) {
    __builtin_prefetch(upcoming + channel * kFloatsInLine, 0, 2);
#pragma GCC unroll 24
    for (int k = 0; k < kRows * kVectors; ++k) {
      sums[k] = hn::MulAdd(hn::Set(Floats(), samples[k / kVectors * channels + channel]),
                           hn::Load(Floats(), weights + (channel * kVectors + k % kVectors) * kLanes), sums[k]);
    }
  }
#pragma GCC unroll 24
  for (int k = 0; k < kRows * kVectors; ++k) hn::Store(sums[k], Floats(), results + k * kLanes);
}

void multiply(Index rows, Index vectors, const Gemm& gemm) {
  static constexpr auto kForms = []<int... kForm>(std::integer_sequence<int, kForm...>) {
    return std::array{&multiply<kForm / kMostVectors + 1, kForm % kMostVectors + 1>...};
  }
  (std::make_integer_sequence<int, kMostRows * kMostVectors>());
  kForms[(rows - 1) * kMostVectors + vectors - 1](gemm);
}

/// A square of runs of floats: a tile's pixels, or the planes that hold one product of every tile.
template <class Float>
struct Square {
  Float* first;
  Index row_pitch, column_pitch;

  [[nodiscard]] Float* at(Index row, Index column) const { return first + row * row_pitch + column * column_pitch; }
  [[nodiscard]] Square from(Index offset) const { return {first + offset, row_pitch, column_pitch}; }
  [[nodiscard]] Square<const float> to_read() const { return {first, row_pitch, column_pitch}; }
};

Square<float> packed(float* first, Index side, Index floats) { return {first, side * floats, floats}; }

/// Unrolled, so that a zero costs nothing.
template <const auto& kMatrix, int kRows = kMatrix.size(), int kColumns = kMatrix[0].size()>
HWY_INLINE void apply_matrix(const float* source, Index source_pitch, float* result, Index result_pitch) {
  std::array<Vector, kColumns> x;
#pragma GCC unroll 9
  for (int k = 0; k < kColumns; ++k) x[k] = hn::LoadU(Floats(), source + k * source_pitch);
#pragma GCC unroll 9
  for (int row = 0; row < kRows; ++row) {
    Vector sum = hn::Zero(Floats());
    bool is_first = true;
#pragma GCC unroll 9
    for (int k = kColumns - 1; k >= 0; --k) {
      if (kMatrix[row][k] == 0) continue;
      const Vector factor = hn::Set(Floats(), static_cast<float>(kMatrix[row][k]));
      sum = std::exchange(is_first, false) ? hn::Mul(factor, x[k]) : hn::MulAdd(factor, x[k], sum);
    }
    hn::StoreU(sum, Floats(), result + row * result_pitch);
  }
}

/// Applies a matrix along both axes, to a vector of each run.
template <const auto& kMatrix, int kRows = kMatrix.size(), int kColumns = kMatrix[0].size()>
HWY_INLINE void transform(Square<const float> source, Square<float> result) {
  HWY_ALIGN std::array<float, kLanes * kRows * kColumns> memory;
  const Square<float> halfway = packed(memory.data(), kColumns, kLanes);
  for (int column = 0; column < kColumns; ++column)
    apply_matrix<kMatrix>(source.at(0, column), source.row_pitch, halfway.at(0, column), halfway.row_pitch);
  for (int row = 0; row < kRows; ++row)
    apply_matrix<kMatrix>(halfway.at(row, 0), kLanes, result.at(row, 0), result.column_pitch);
}

/// A square of pixels, which may overhang its picture.
struct Window {
  Maps maps;
  Index image, top, left, side;

  [[nodiscard]] bool has(Index row, Index column) const {
    return top + row >= 0 && top + row < maps.height && left + column >= 0 && left + column < maps.width;
  }
  [[nodiscard]] bool is_whole() const { return has(0, 0) && has(side - 1, side - 1); }
  [[nodiscard]] Index offset(Index row, Index column) const {
    return ((image * maps.height + top + row) * maps.width + left + column) * maps.channels;
  }
  template <class Float>
  [[nodiscard]] Square<Float> in(Float* tensor) const {
    return {tensor + offset(0, 0), maps.width * maps.channels, maps.channels};
  }
};

struct Range {
  Index first, end;
};

Range part_of(Index total, Index part, Index parts) { return {part * total / parts, (part + 1) * total / parts}; }

template <int kTile, int kStride>
class TiledConvolution final : public Convolution {
 public:
  TiledConvolution(const Layer& layer, std::span<const float> weights)
      : layer_(layer),
        channels_(layer.input.channels),
        across_(ceil_div(layer.output.width, kTile)),
        down_(ceil_div(layer.output.height, kTile)),
        vectors_(ceil_div(layer.output.channels, kLanes)),
        panels_(ceil_div(vectors_, kMostVectors)),
        // The last GEMM prefetches beyond them.
        weights_(allocate((kFactors * kFactors * vectors_ + kMostVectors) * kLanes * channels_ +
                          channels_ * kFloatsInLine)) {
    for (Index panel = 0; panel < panels_; ++panel) transform_weights(weights, vectors_of(panel));
  }

  /// Where there are too few tiles for all threads, they share out the panels, and each transforms the input.
  void run(const float* input, float* output) const override {
    const Index threads = tbb::this_task_arena::max_concurrency();
    const Index tiles = layer_.images * down_ * across_;
    const Index teams = std::clamp<Index>(threads / std::max<Index>(1, 2 * tiles / kBlockTiles), 1, panels_);
    const Index members = threads / teams;
    const Index blocks = std::min(round_up(ceil_div(tiles, kBlockTiles), members), ceil_div(tiles, kMostRows));
    const auto run_task = [&](Index task) {
      run_block(input, output, part_of(tiles, task % blocks, blocks), part_of(panels_, task / blocks, teams));
    };
    tbb::parallel_for(Index{0}, blocks * teams, run_task, tbb::static_partitioner());
  }

 private:
  static constexpr Transforms<kTile, kStride> kTransforms{};
  static constexpr auto kInput = kTransforms.input;
  static constexpr auto kFilter = kTransforms.filter;
  static constexpr auto kOutput = kTransforms.output;
  static constexpr Index kSide = samples_under(kTile, kStride);
  static constexpr Index kFactors = factors_for(kTile);

  /// The first panels are the widest.
  [[nodiscard]] Range vectors_of(Index panel) const {
    return {ceil_div(panel * vectors_, panels_), ceil_div((panel + 1) * vectors_, panels_)};
  }

  /// Where the filters do not fill whole vectors, the first two overlap. Those are in one panel, and so on one thread.
  [[nodiscard]] Index first_filter(Index vector) const {
    return std::max<Index>(0, layer_.output.channels - (vectors_ - vector) * kLanes);
  }

  /// For each pair of factors, a matrix [channels, vectors].
  [[nodiscard]] Square<float> weights_of(Range vectors) const {
    return packed(weights_.get() + vectors.first * kFactors * kFactors * channels_ * kLanes, kFactors,
                  channels_ * (vectors.end - vectors.first) * kLanes);
  }

  void transform_weights(std::span<const float> weights, Range vectors) {
    constexpr Index kArea = Index{kTaps} * kTaps;
    std::array<float, kArea * kLanes> taps;
    for (Index channel = 0, offset = 0; channel < channels_; ++channel) {
      for (Index vector = vectors.first; vector < vectors.end; ++vector, offset += kLanes) {
        for (Index lane = 0; lane < kLanes; ++lane) {
          const float* filter = &weights[((first_filter(vector) + lane) * channels_ + channel) * kArea];
          for (Index tap = 0; tap < kArea; ++tap) taps[tap * kLanes + lane] = filter[tap];
        }
        transform<kFilter>(packed(taps.data(), kTaps, kLanes).to_read(), weights_of(vectors).from(offset));
      }
    }
  }

  [[nodiscard]] Window outputs_of(Index tile) const {
    return {layer_.output, tile / across_ / down_, tile / across_ % down_ * kTile, tile % across_ * kTile, kTile};
  }

  void transform_input(const float* input, Index tile, Square<float> samples, float* spare) const {
    const Window outputs = outputs_of(tile);
    const Window window{layer_.input, outputs.image, outputs.top * kStride - layer_.pad_top,
                        outputs.left * kStride - layer_.pad_left, kSide};
    for (Index k = window.is_whole() ? kSide * kSide : 0; k < kSide * kSide; ++k) {
      if (window.has(k / kSide, k % kSide)) {
        std::copy_n(input + window.offset(k / kSide, k % kSide), channels_, spare + k * channels_);
      } else {
        std::fill_n(spare + k * channels_, channels_, 0.0F);
      }
    }
    const Square<const float> pixels = window.is_whole() ? window.in(input) : packed(spare, kSide, channels_).to_read();
    for (Index next = 0; next < channels_; next += kLanes) {
      const Index channel = std::min(next, channels_ - kLanes);
      transform<kInput>(pixels.from(channel), samples.from(channel));
    }
  }

  void multiply_planes(Square<float> samples, Index tiles, Range vectors, Square<float> sums) const {
    const Index width = (vectors.end - vectors.first) * kLanes;
    const Index groups = ceil_div(tiles, kMostRows);
    const Square<float> weights = weights_of(vectors);
    for (Index y = 0; y < kSide; ++y) {
      for (Index x = 0; x < kSide; ++x) {
        const float* matrix = weights.at(std::min(y, kFactors - 1), std::min(x, kFactors - 1));
        for (Index group = 0, row = 0; group < groups; ++group) {
          const Index rows = ceil_div(tiles - row, groups - group);
          // The groups take turns to prefetch a part of the next matrix.
          const Index ahead = channels_ * (width + std::min(group * kFloatsInLine, width));
          multiply(
              rows, width / kLanes,
              {samples.at(y, x) + row * channels_, matrix, matrix + ahead, sums.at(y, x) + row * width, channels_});
          row += rows;
        }
      }
    }
  }

  void transform_output(Square<float> sums, Index tile, Index first_filter, float* output) const {
    const Window window = outputs_of(tile);
    if (window.is_whole()) return transform<kOutput>(sums.to_read(), window.in(output).from(first_filter));
    std::array<float, kLanes * kTile * kTile> spare;
    transform<kOutput>(sums.to_read(), packed(spare.data(), kTile, kLanes));
    for (Index k = 0; k < Index{kTile} * kTile; ++k) {
      if (window.has(k / kTile, k % kTile))
        std::copy_n(&spare[k * kLanes], kLanes, output + window.offset(k / kTile, k % kTile) + first_filter);
    }
  }

  void run_block(const float* input, float* output, Range tiles, Range panels) const {
    const Index count = tiles.end - tiles.first;
    // With an odd number of lines in a plane, a tile's products fall into different sets of the cache.
    const auto plane_of = [&](Index floats) { return (ceil_div(count * floats, kFloatsInLine) | 1) * kFloatsInLine; };
    const Index sample_plane = plane_of(channels_);
    const Index sum_plane = plane_of(kMostVectors * kLanes);
    float* scratch = thread_scratch(kSide * kSide * (sample_plane + sum_plane + channels_));
    const Square<float> samples = packed(scratch, kSide, sample_plane);
    const Square<float> sums = packed(samples.at(kSide, 0), kSide, sum_plane);

    for (Index k = 0; k < count; ++k)
      transform_input(input, tiles.first + k, samples.from(k * channels_), sums.at(kSide, 0));
    for (Index panel = panels.first; panel < panels.end; ++panel) {
      const Range vectors = vectors_of(panel);
      multiply_planes(samples, count, vectors, sums);
      for (Index tile = tiles.first, offset = 0; tile < tiles.end; ++tile) {
        for (Index vector = vectors.first; vector < vectors.end; ++vector, offset += kLanes)
          transform_output(sums.from(offset), tile, first_filter(vector), output);
      }
    }
  }

  Layer layer_;
  Index channels_;
  Index across_, down_;  ///< In tiles.
  Index vectors_, panels_;
  Aligned weights_;
};

Index vector_lanes() { return kLanes; }

std::unique_ptr<const Convolution> make_tiled(const Layer& layer, int tile, std::span<const float> weights) {
  if (layer.stride == 2) return std::make_unique<TiledConvolution<4, 2>>(layer, weights);
  if (tile == 2) return std::make_unique<TiledConvolution<2, 1>>(layer, weights);
  return std::make_unique<TiledConvolution<4, 1>>(layer, weights);
}

}  // namespace
}  // namespace saccade::backends::cpu::winograd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace saccade::backends::cpu::winograd {

HWY_EXPORT(vector_lanes);
HWY_EXPORT(make_tiled);

Index vector_lanes() { return HWY_DYNAMIC_DISPATCH(vector_lanes)(); }

std::unique_ptr<const Convolution> make_convolution(const Layer& layer, int tile, std::span<const float> weights) {
  return HWY_DYNAMIC_DISPATCH(make_tiled)(layer, tile, weights);
}

}  // namespace saccade::backends::cpu::winograd
#endif

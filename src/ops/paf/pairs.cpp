// Most pairs fail after a few samples, but no branch predictor can tell after which. So a table of pairs takes each
// sample together, and is then thinned without a branch.
#include "ops/paf/pairs.hpp"

#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/paf/pairs.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which includes this file once for each instruction set.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace saccade::ops::paf::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

/// AVX-512's. Arrays are padded for so many.
constexpr int kMostLanes = 16;
using Floats = hn::CappedTag<float, kMostLanes>;
using Ints = hn::RebindToSigned<Floats>;
using Vector = hn::Vec<Floats>;

constexpr int kPairsAtOnce = 208;  // They share the first cache with the field.
constexpr int kRoom = kPairsAtOnce + kMostLanes;

/// Floats hold the whole numbers too, exactly. Entries beyond `count` mean nothing.
struct Trials {
  enum Column { kFrom, kTo, kColumn, kRow, kDx, kDy, kLength, kSum, kMisses, kColumns };
  alignas(64) float columns[kColumns][kRoom] = {};
  int count = 0;

  [[nodiscard]] HWY_INLINE Vector at(Column column, int first) const {
    return hn::Load(Floats(), columns[column] + first);
  }

  /// `fields` has a vector for each column, in order.
  template <typename... Vectors>
  HWY_INLINE void append(hn::Mask<Floats> open, Vectors... fields) {
    const Floats tag;
    const int end = count;
    int column = 0;
    (hn::StoreU(hn::Compress(fields, open), tag, columns[column++] + end), ...);
    count = end + static_cast<int>(hn::CountTrue(tag, open));
  }
};

HWY_INLINE Vector dot(Vector x, Vector y, Vector dx, Vector dy) { return hn::Add(hn::Mul(x, dx), hn::Mul(y, dy)); }

HWY_INLINE Vector miss(Vector along, Vector length) {
  const Floats tag;
  return hn::IfThenZeroElse(hn::Gt(along, hn::Mul(hn::Set(tag, kLeastAlignment), length)), hn::Set(tag, 1));
}

/// total() of each.
HWY_INLINE Quad totals(const Quad* quads) {
  const auto halves = [](Quad a, Quad b) {
    return __builtin_shufflevector(a, b, 0, 1, 4, 5) + __builtin_shufflevector(a, b, 2, 3, 6, 7);
  };
  const Quad first = halves(quads[0], quads[1]);
  const Quad second = halves(quads[2], quads[3]);
  return __builtin_shufflevector(first, second, 0, 2, 4, 6) + __builtin_shufflevector(first, second, 1, 3, 5, 7);
}

/// Where each pair's sample lies, and the field there.
struct Samples {
  alignas(64) std::int32_t cells[kRoom] = {};
  alignas(64) std::int32_t across[kRoom] = {};
  alignas(64) std::int32_t down[kRoom] = {};
  alignas(64) float x[kRoom] = {};
  alignas(64) float y[kRoom] = {};
};

HWY_INLINE void locate_samples(const Trials& trials, int pitch, int step, Samples& samples) {
  const Floats tag;
  const Ints ints;
  const auto nearest = [&](Vector start, Vector distance) HWY_ATTR {
    const Vector steps = hn::Add(hn::Mul(distance, hn::Set(tag, step)),
                                 hn::MulAdd(start, hn::Set(tag, kSteps), hn::Set(tag, kSteps / 2.0F)));
    return hn::ConvertTo(ints, hn::Mul(steps, hn::Set(tag, 1.0F / kSteps)));
  };
  const auto cell_of = [&](hn::Vec<Ints> point) HWY_ATTR {
    return hn::ShiftRight<kEnlargementBits>(hn::Add(point, hn::Set(ints, kEnlargement / 2 - 2 * kEnlargement)));
  };
  for (int k = 0; k < trials.count; k += static_cast<int>(hn::Lanes(tag))) {
    const auto column = nearest(trials.at(Trials::kColumn, k), trials.at(Trials::kDx, k));
    const auto row = nearest(trials.at(Trials::kRow, k), trials.at(Trials::kDy, k));
    const auto cell = hn::Add(hn::Mul(cell_of(row), hn::Set(ints, pitch)), cell_of(column));
    hn::Store(hn::IfThenElseZero(hn::FirstN(ints, trials.count - k), cell), ints, samples.cells + k);
    hn::Store(hn::And(column, hn::Set(ints, kEnlargement - 1)), ints, samples.across + k);
    hn::Store(hn::And(row, hn::Set(ints, kEnlargement - 1)), ints, samples.down + k);
  }
}

HWY_INLINE void take_samples(const AffinityField field, int count, Samples& samples) {
  for (int first = 0; first < count; first += 4) {
    Quad x[4];
    Quad y[4];
#pragma GCC unroll 4
    for (int k = 0; k < 4; ++k) {
      const int cell = samples.cells[first + k];
      const Quad& across = field.weights[samples.across[first + k]];
      const Quad& down = field.weights[samples.down[first + k]];
      x[k] = sharp_terms(field.x.origin + cell, field.x.pitch, across, down);
      y[k] = sharp_terms(field.y.origin + cell, field.x.pitch, across, down);
    }
    const Quad sums[] = {totals(x), totals(y)};
    __builtin_memcpy(samples.x + first, &sums[0], sizeof(Quad));
    __builtin_memcpy(samples.y + first, &sums[1], sizeof(Quad));
  }
}

HWY_INLINE void weigh_samples(const Samples& samples, Trials& trials) {
  const Floats tag;
  const int count = std::exchange(trials.count, 0);
  for (int k = 0; k < count; k += static_cast<int>(hn::Lanes(tag))) {
    const Vector dx = trials.at(Trials::kDx, k);
    const Vector dy = trials.at(Trials::kDy, k);
    const Vector length = trials.at(Trials::kLength, k);
    const Vector along = dot(hn::Load(tag, samples.x + k), hn::Load(tag, samples.y + k), dx, dy);
    const Vector misses = hn::Add(trials.at(Trials::kMisses, k), miss(along, length));
    trials.append(hn::And(hn::FirstN(tag, count - k), hn::Le(misses, hn::Set(tag, kMostMisses))),
                  trials.at(Trials::kFrom, k), trials.at(Trials::kTo, k), trials.at(Trials::kColumn, k),
                  trials.at(Trials::kRow, k), dx, dy, length, hn::Add(trials.at(Trials::kSum, k), along), misses);
  }
}

HWY_FLATTEN void finish_trials(const AffinityField& field, int map_height, Trials& trials, Samples& samples,
                               std::vector<Pairing>& pairings) {
  for (int turn = 2; turn < kSamples; ++turn) {
    locate_samples(trials, field.x.pitch, sample_in(turn), samples);
    take_samples(field, trials.count, samples);
    weigh_samples(samples, trials);
  }
  const auto& columns = trials.columns;
  for (int k = 0; k < trials.count; ++k) {
    const float score = score_of(columns[Trials::kSum][k], columns[Trials::kLength][k], map_height);
    if (score > 0) {
      pairings.push_back(
          {score, static_cast<int>(columns[Trials::kFrom][k]), static_cast<int>(columns[Trials::kTo][k])});
    }
  }
  trials.count = 0;
}

void list_pairings(const AffinityField& field, int map_height, std::span<const Peak> from, std::span<const Peak> to,
                   std::vector<float>& scratch, std::vector<Pairing>& pairings) {
  // The far ends, as five columns.
  const std::size_t stride = to.size() + kMostLanes;
  scratch.assign(5 * stride, 0);
  float* ends = scratch.data();
  int end_count = 0;
  for (int k = 0; k < std::ssize(to); ++k) {
    if (to[k].column < 0) continue;
    const auto [x, y] = field.at(to[k].column, to[k].row);
    const float values[] = {widen(k), widen(to[k].column), widen(to[k].row), x, y};
    for (int column = 0; column < 5; ++column) ends[column * stride + end_count] = values[column];
    ++end_count;
  }

  const Floats tag;
  Trials trials;
  Samples samples;
  for (int k = 0; k < std::ssize(from); ++k) {
    if (from[k].column < 0) continue;
    const auto [x, y] = field.at(from[k].column, from[k].row);
    const Vector column = hn::Set(tag, widen(from[k].column));
    const Vector row = hn::Set(tag, widen(from[k].row));
    for (int first = 0; first < end_count; first += static_cast<int>(hn::Lanes(tag))) {
      const auto end = [&](int which) HWY_ATTR { return hn::LoadU(tag, ends + which * stride + first); };
      const Vector dx = hn::Sub(end(1), column);
      const Vector dy = hn::Sub(end(2), row);
      const Vector length = hn::Sqrt(dot(dx, dy, dx, dy));
      const Vector near = dot(hn::Set(tag, x), hn::Set(tag, y), dx, dy);
      const Vector far = dot(end(3), end(4), dx, dy);
      trials.append(hn::And(hn::FirstN(tag, end_count - first), hn::Gt(length, hn::Zero(tag))), hn::Set(tag, widen(k)),
                    end(0), column, row, dx, dy, length, hn::Add(near, far),
                    hn::Add(miss(near, length), miss(far, length)));
      if (trials.count > kPairsAtOnce) finish_trials(field, map_height, trials, samples, pairings);
    }
  }
  finish_trials(field, map_height, trials, samples, pairings);
}

}  // namespace saccade::ops::paf::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace saccade::ops::paf {

HWY_EXPORT(list_pairings);

void score_pairs(const AffinityField& field, int map_height, std::span<const Peak> from, std::span<const Peak> to,
                 std::vector<float>& scratch, std::vector<Pairing>& pairings) {
  pairings.clear();
  HWY_DYNAMIC_DISPATCH(list_pairings)(field, map_height, from, to, scratch, pairings);
}

}  // namespace saccade::ops::paf
#endif

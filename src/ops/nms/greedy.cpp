// Suppression on the CPU, a vector of candidates at a time.
#include <algorithm>
#include <limits>

#include "ops/nms/simd.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/nms/greedy.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace saccade::ops::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

/// AVX-512's. Arrays are padded for so many.
constexpr int kMostLanes = 16;
using Floats = hn::CappedTag<float, kMostLanes>;
using Integers = hn::RebindToSigned<Floats>;

int lane_count() { return static_cast<int>(hn::Lanes(Floats())); }

/// As load_box() does for one axis: turns its two numbers into its low and high edge.
HWY_INLINE void make_edges(const NmsProblem& problem, hn::Vec<Floats>& low, hn::Vec<Floats>& high) {
  const auto first = low;
  if (problem.centre_boxes) {
    const auto half = hn::Mul(high, hn::Set(Floats(), 0.5F));
    low = hn::Sub(first, half);
    high = hn::Add(first, half);
  } else if (problem.any_corners) {
    const auto flipped = hn::Lt(high, first);
    low = hn::IfThenElse(flipped, high, first);
    high = hn::IfThenElse(flipped, first, high);
  }
}

/// Candidates, as a column for each of their numbers. Each test of them also finds the best that still stands, so
/// they need no order, except that equal scores go by index.
class Chunk {
 public:
  Chunk(const NmsProblem& problem, int image, std::span<const Rank> ranks)
      : problem_(problem), end_(static_cast<int>(ranks.size())), standing_(end_) {
    alignas(64) Column<NmsBox> numbers;
    const i64 first = i64{image} * problem.count;
    const void* const boxes = problem.boxes;
    const bool half = problem.half_boxes;
    int best = kFallen;
    for (std::size_t k = 0; k < ranks.size(); ++k) {
      const Rank rank = ranks[k];
      const i64 position = first + index_in(rank);
      numbers[k] = half ? load_numbers<Half>(boxes, position) : load_numbers<float>(boxes, position);
      index_[k] = index_in(rank);
      score_[k] = static_cast<int>(rank >> 32) ^ kFallen;
      best = larger(best, score_[k]);
    }
    best_score_ = best;
    std::fill_n(numbers + end_, kMostLanes, NmsBox{});
    set_boxes(numbers);
    pad();
  }

  [[nodiscard]] bool empty() const { return standing_ == 0; }

  /// Removes the best. face() must follow, to find the next.
  Rank pop(KeptBox& best) {
    const Integers integers;
    int k = 0;
    const auto wanted = hn::Set(integers, best_score_);
    while (hn::AllFalse(integers, hn::Eq(hn::Load(integers, score_ + k), wanted))) k += lane_count();
    k += static_cast<int>(hn::FindFirstTrue(integers, hn::Eq(hn::Load(integers, score_ + k), wanted)));
    best = {{x1_[k], y1_[k], x2_[k], y2_[k]}, area_[k]};
    score_[k] = kFallen;
    return Rank{static_cast<u32>(best_score_ ^ kFallen)} << 32 | ~static_cast<u32>(index_[k]);
  }

  /// Rounds at the same steps as ONNX Runtime, and as the kernels.
  template <bool kHasOffset, std::size_t kRivals>
  HWY_INLINE void face(std::span<const KeptBox, kRivals> rivals) {
    // Moving a candidate costs about two tests, so ranks close once the fallen have had as many as that would take.
    wasted_tests_ += (end_ - standing_) * static_cast<i64>(rivals.size());
    if (wasted_tests_ > i64{2} * (end_ + 2 * kMostLanes)) close_ranks();

    const Floats floats;
    const Integers integers;
    const auto zero = hn::Zero(floats);
    const auto offset = hn::Set(floats, problem_.offset);
    const auto threshold = hn::Set(floats, problem_.iou_threshold);
    const auto fallen = hn::Set(integers, kFallen);
    const bool divides = problem_.divides;
    auto best = fallen;
    int standing = 0;
    for (int k = 0, end = end_; k < end; k += lane_count()) {
      const auto x1 = hn::Load(floats, x1_ + k);
      const auto y1 = hn::Load(floats, y1_ + k);
      const auto x2 = hn::Load(floats, x2_ + k);
      const auto y2 = hn::Load(floats, y2_ + k);
      const auto area = hn::Load(floats, area_ + k);
      auto score = hn::Load(integers, score_ + k);
      for (const auto& [box, rival_area] : rivals) {
        auto width = hn::Sub(hn::Min(x2, hn::Set(floats, box.x2)), hn::Max(x1, hn::Set(floats, box.x1)));
        auto height = hn::Sub(hn::Min(y2, hn::Set(floats, box.y2)), hn::Max(y1, hn::Set(floats, box.y1)));
        if constexpr (kHasOffset) {
          width = hn::Add(width, offset);
          height = hn::Add(height, offset);
        }
        // A negative height makes this negative or NaN, and so it strikes nothing either.
        const auto common = hn::Mul(hn::Max(width, zero), height);
        const auto both = hn::Sub(hn::Add(area, hn::Set(floats, rival_area)), common);
        const auto struck =
            divides ? hn::Gt(hn::Div(common, both), threshold) : hn::Gt(common, hn::Mul(threshold, both));
        score = hn::IfThenElse(hn::RebindMask(integers, struck), fallen, score);
      }
      hn::Store(score, integers, score_ + k);
      standing += static_cast<int>(hn::CountTrue(integers, hn::Gt(score, fallen)));
      best = hn::Max(best, score);
    }
    best_score_ = hn::GetLane(hn::MaxOfLanes(integers, best));
    standing_ = standing;
  }

 private:
  /// Scores are the upper halves of ranks, made signed. This is below all of them.
  static constexpr int kFallen = std::numeric_limits<int>::min();

  template <typename T>
  using Column = T[kChunkCapacity + kMostLanes];

  /// A box that fails has_area() becomes one that meets nothing.
  void set_boxes(const NmsBox* numbers) {
    const NmsProblem problem = problem_;  // The compiler can tell that no store changes this.
    const Floats floats;
    const auto zero = hn::Zero(floats);
    const auto offset = hn::Set(floats, problem.offset);
    const auto huge = hn::Set(floats, INFINITY);
    for (int k = 0, end = end_; k < end; k += lane_count()) {
      hn::Vec<Floats> x1, y1, x2, y2;
      hn::LoadInterleaved4(floats, reinterpret_cast<const float*>(numbers + k), x1, y1, x2, y2);
      make_edges(problem, x1, x2);
      make_edges(problem, y1, y2);
      const auto width = hn::Add(hn::Sub(x2, x1), offset);
      const auto area = hn::Mul(width, hn::Add(hn::Sub(y2, y1), offset));
      const auto solid = hn::And(hn::Gt(width, zero), hn::And(hn::Gt(area, zero), hn::Lt(area, huge)));
      hn::Store(hn::IfThenElse(solid, x1, huge), floats, x1_ + k);
      hn::Store(hn::IfThenElse(solid, y1, huge), floats, y1_ + k);
      hn::Store(hn::IfThenElse(solid, x2, hn::Neg(huge)), floats, x2_ + k);
      hn::Store(hn::IfThenElse(solid, y2, hn::Neg(huge)), floats, y2_ + k);
      hn::Store(hn::IfThenElse(solid, area, hn::Set(floats, 1)), floats, area_ + k);
    }
  }

  void pad() {
    hn::StoreU(hn::Set(Integers(), kFallen), Integers(), score_ + end_);
    hn::StoreU(hn::Zero(Integers()), Integers(), index_ + end_);
  }

  template <typename T>
  HWY_INLINE static void move_lanes(T* column, int from, hn::Vec<Integers> order, int to) {
    const hn::Rebind<T, Floats> tag;
    hn::StoreU(hn::TableLookupLanes(hn::Load(tag, column + from), hn::IndicesFromVec(tag, order)), tag, column + to);
  }

  void close_ranks() {
    const Integers integers;
    int count = 0;
    for (int k = 0, end = end_; k < end; k += lane_count()) {
      const auto stands = hn::Gt(hn::Load(integers, score_ + k), hn::Set(integers, kFallen));
      const auto order = hn::Compress(hn::Iota(integers, 0), stands);
      move_lanes(score_, k, order, count);
      move_lanes(index_, k, order, count);
      move_lanes(x1_, k, order, count);
      move_lanes(y1_, k, order, count);
      move_lanes(x2_, k, order, count);
      move_lanes(y2_, k, order, count);
      move_lanes(area_, k, order, count);
      count += static_cast<int>(hn::CountTrue(integers, stands));
    }
    end_ = count;
    wasted_tests_ = 0;
    pad();
  }

  // The column that face() writes comes first. Otherwise the next loads fall a multiple of 4 KiB from its store, and
  // may wait for it.
  alignas(64) Column<int> score_, index_;
  alignas(64) Column<float> x1_, y1_, x2_, y2_, area_;
  const NmsProblem& problem_;
  int end_;
  int standing_;
  int best_score_;
  i64 wasted_tests_ = 0;
};

template <bool kHasOffset>
int keep_by_chunks(const NmsProblem& problem, int image, std::span<const Rank> ranks, Rank* kept, KeptBox* boxes) {
  int count = 0;
  while (!ranks.empty() && count < problem.limit) {
    const std::size_t size = smaller<std::size_t>(ranks.size(), kChunkCapacity);
    Chunk chunk(problem, image, ranks.first(size));
    ranks = ranks.subspan(size);
    // The first kept boxes suppress the most, so the chunk may close its ranks more often among them.
    for (int faced = 0; faced < count && !chunk.empty();) {
      const int tile = smaller(count - faced, 16 + faced / 8);
      chunk.face<kHasOffset>(std::span<const KeptBox>(boxes + faced, tile));
      faced += tile;
    }
    for (; !chunk.empty() && count < problem.limit; ++count) {
      KeptBox best;  // Being local, it stays in registers.
      kept[count] = chunk.pop(best);
      boxes[count] = best;
      chunk.face<kHasOffset>(std::span<const KeptBox, 1>(&best, 1));
    }
  }
  return count;
}

int keep_greedily(const NmsProblem& problem, int image, std::span<const Rank> ranks, Rank* kept, KeptBox* boxes) {
  return (problem.offset != 0 ? keep_by_chunks<true> : keep_by_chunks<false>)(problem, image, ranks, kept, boxes);
}

}  // namespace
}  // namespace saccade::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace saccade::ops {

HWY_EXPORT(keep_greedily);

int keep_greedily(const NmsProblem& problem, int image, std::span<const Rank> ranks, Rank* kept, KeptBox* boxes) {
  return HWY_DYNAMIC_DISPATCH(keep_greedily)(problem, image, ranks, kept, boxes);
}

}  // namespace saccade::ops
#endif

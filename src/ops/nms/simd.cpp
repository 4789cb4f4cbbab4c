#include "ops/nms/simd.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/nms/simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace saccade::ops::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr int kMostLanes = 16;
using Floats = hn::CappedTag<float, kMostLanes>;

hn::Vec<Floats> load_scores(const float* scores) { return hn::LoadU(Floats(), scores); }

hn::Vec<Floats> load_scores(const Half* scores) {
  const hn::Rebind<hwy::float16_t, Floats> halves;
  return hn::PromoteTo(Floats(), hn::LoadU(halves, reinterpret_cast<const hwy::float16_t*>(scores)));
}

/// Any address will do.
void prefetch(std::uintptr_t address) { __builtin_prefetch(reinterpret_cast<const void*>(address)); }

u64 bits_of_lanes(hn::Mask<Floats> mask) {
  std::uint8_t bytes[8] = {};
  hn::StoreMaskBits(Floats(), mask, bytes);
  return bytes[0] | u64{bytes[1]} << 8;
}

u64 lowest_bits(int count) { return count >= 64 ? ~u64{0} : (u64{1} << larger(count, 0)) - 1; }

template <typename T>
int scan_scores(const NmsProblem problem, i64 segment, Rank* ranks) {
  constexpr int kPrefetchBytes = 2048;
  const Floats floats;
  const auto lanes = static_cast<int>(hn::Lanes(floats));
  const T* const scores = static_cast<const T*>(problem.scores) + segment * problem.count;
  const int box_bytes = problem.half_boxes ? 8 : 16;
  const auto boxes =
      reinterpret_cast<std::uintptr_t>(problem.boxes) + segment / problem.classes * problem.count * box_bytes;
  // Only a first sieve, because some targets widen an FP16 infinity to 65536.
  const float least = problem.has_score_threshold ? smaller(problem.score_threshold, 65504.0F) : -INFINITY;
  const auto floor = hn::Set(floats, least);
  int count = 0;
  for (int first = 0; first < problem.count; first += 64) {
    u64 passed = lowest_bits(problem.count - first);
    if (problem.count - first >= 64) {
      passed = 0;
      HWY_UNROLL(8)
      for (int k = 0; k < 64; k += lanes) {
        if (k * sizeof(T) % 64 == 0) prefetch(reinterpret_cast<std::uintptr_t>(scores + first + k) + kPrefetchBytes);
        passed |= bits_of_lanes(hn::Ge(load_scores(scores + first + k), floor)) << k;
      }
    }
    for (; passed != 0; passed &= passed - 1) {
      const int index = first + std::countr_zero(passed);
      const float score = widen(scores[index]);
      if (!is_candidate(problem, score)) continue;
      prefetch(boxes + i64{index} * box_bytes);
      ranks[count++] = rank_of(score, index);
    }
  }
  return count;
}

/// Each rank's place is the number of greater ones.
void sort_few(Rank* ranks, int count) {
  const hn::CappedTag<std::uint64_t, 8> words;
  alignas(64) std::uint64_t given[kFewRanks + 8];
  for (int k = 0; k < count + 8; ++k) given[k] = k < count ? ranks[k] : 0;
  for (int k = 0; k < count; ++k) {
    const auto rank = hn::Set(words, given[k]);
    std::size_t place = 0;
    for (int first = 0; first < count; first += static_cast<int>(hn::Lanes(words))) {
      place += hn::CountTrue(words, hn::Gt(hn::Load(words, given + first), rank));
    }
    ranks[place] = given[k];
  }
}

/// Consecutive candidates, as a column for each of their numbers, and a bit for each that is still standing.
class Chunk {
 public:
  static constexpr int kCapacity = 256;

  Chunk(const NmsProblem& problem, int image, std::span<const Rank> ranks) : problem_(problem) {
    const NmsProblem local = problem;  // The compiler can tell that no store changes this.
    const auto size = static_cast<int>(ranks.size());
    for (int k = 0; k < size; ++k) {
      const NmsBox box = load_box(local, i64{image} * local.count + index_in(ranks[k]));
      set(k, has_area(box, local.offset) ? KeptBox{box, area_of(box, local.offset)} : kMeetsNothing);
      ranks_[k] = ranks[k];
    }
    for (int k = size; k % kMostLanes != 0; ++k) set(k, kMeetsNothing);
    stand_first(size);
  }

  [[nodiscard]] bool empty() const { return count_ == 0; }

  /// Removes the best.
  Rank pop(KeptBox& best) {
    int word = first_ / 64;
    while (standing_[word] == 0) ++word;
    const int k = 64 * word + std::countr_zero(standing_[word]);
    standing_[word] &= standing_[word] - 1;
    first_ = k + 1;
    --count_;
    best = at(k);
    return ranks_[k];
  }

  /// Rounds at the same steps as ONNX Runtime, and as the kernels.
  template <bool kHasOffset>
  HWY_INLINE void face(std::span<const KeptBox> rivals) {
    const Floats floats;
    const auto lanes = static_cast<int>(hn::Lanes(floats));
    const auto zero = hn::Zero(floats);
    const auto offset = hn::Set(floats, problem_.offset);
    const auto threshold = hn::Set(floats, problem_.iou_threshold);
    const bool divides = problem_.divides;
    count_ = 0;
    for (int k = first_ & -lanes; k < end_;) {
      u64& word = standing_[k / 64];
      u64 fallen = 0;
      for (const int end = smaller(end_, (k | 63) + 1); k < end; k += lanes) {
        const auto x1 = hn::Load(floats, x1_ + k);
        const auto y1 = hn::Load(floats, y1_ + k);
        const auto x2 = hn::Load(floats, x2_ + k);
        const auto y2 = hn::Load(floats, y2_ + k);
        const auto area = hn::Load(floats, area_ + k);
        auto struck = hn::FirstN(floats, 0);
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
          struck = hn::Or(
              struck, divides ? hn::Gt(hn::Div(common, both), threshold) : hn::Gt(common, hn::Mul(threshold, both)));
        }
        fallen |= bits_of_lanes(struck) << k % 64;
      }
      word &= ~fallen;
      count_ += std::popcount(word);
    }
    // Moving a candidate costs about as much as testing it against 16 rivals.
    if (count_ * 16 < (end_ - first_ - count_ - lanes / 2) * larger<int>(rivals.size(), 8)) close_ranks();
  }

 private:
  static constexpr KeptBox kMeetsNothing{{INFINITY, INFINITY, -INFINITY, -INFINITY}, 1};
  using Column = float[kCapacity];

  [[nodiscard]] KeptBox at(int k) const { return {{x1_[k], y1_[k], x2_[k], y2_[k]}, area_[k]}; }

  void set(int k, const KeptBox& entry) {
    x1_[k] = entry.box.x1;
    y1_[k] = entry.box.y1;
    x2_[k] = entry.box.x2;
    y2_[k] = entry.box.y2;
    area_[k] = entry.area;
  }

  void stand_first(int count) {
    for (int k = 0; k < kCapacity; k += 64) standing_[k / 64] = lowest_bits(count - k);
    first_ = 0;
    end_ = count_ = count;
  }

  void close_ranks() {
    int count = 0;
    for (int first = first_ & -64; first < end_; first += 64) {
      for (u64 bits = standing_[first / 64]; bits != 0; bits &= bits - 1, ++count) {
        const int k = first + std::countr_zero(bits);
        set(count, at(k));
        ranks_[count] = ranks_[k];
      }
    }
    stand_first(count);
  }

  alignas(64) Column x1_, y1_, x2_, y2_, area_;
  Rank ranks_[kCapacity];
  u64 standing_[kCapacity / 64];
  const NmsProblem& problem_;
  int first_ = 0;  ///< All that stand are from first_ to end_.
  int end_ = 0;
  int count_ = 0;
};

int find_candidates(const NmsProblem& problem, i64 segment, Rank* ranks) {
  return problem.half_scores ? scan_scores<Half>(problem, segment, ranks) : scan_scores<float>(problem, segment, ranks);
}

template <bool kHasOffset>
int keep_by_chunks(const NmsProblem& problem, int image, std::span<const Rank> sorted, Rank* kept, KeptBox* boxes) {
  int count = 0;
  while (!sorted.empty() && count < problem.limit) {
    const std::span ranks = sorted.first(smaller<std::size_t>(sorted.size(), Chunk::kCapacity));
    sorted = sorted.subspan(ranks.size());
    Chunk chunk(problem, image, ranks);
    // The first kept boxes suppress the most, so the chunk may close its ranks more often among them.
    for (int faced = 0; faced < count && !chunk.empty();) {
      const int tile = smaller(count - faced, 16 + faced / 8);
      chunk.face<kHasOffset>({boxes + faced, boxes + faced + tile});
      faced += tile;
    }
    for (; !chunk.empty() && count < problem.limit; ++count) {
      kept[count] = chunk.pop(boxes[count]);
      chunk.face<kHasOffset>({boxes + count, 1});
    }
  }
  return count;
}

int keep_greedily(const NmsProblem& problem, int image, std::span<const Rank> sorted, Rank* kept, KeptBox* boxes) {
  return (problem.offset != 0 ? keep_by_chunks<true> : keep_by_chunks<false>)(problem, image, sorted, kept, boxes);
}

}  // namespace
}  // namespace saccade::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace saccade::ops {

HWY_EXPORT(find_candidates);
HWY_EXPORT(sort_few);
HWY_EXPORT(keep_greedily);

int find_candidates(const NmsProblem& problem, i64 segment, Rank* ranks) {
  return HWY_DYNAMIC_DISPATCH(find_candidates)(problem, segment, ranks);
}

void sort_few(Rank* ranks, int count) { HWY_DYNAMIC_DISPATCH(sort_few)(ranks, count); }

int keep_greedily(const NmsProblem& problem, int image, std::span<const Rank> sorted, Rank* kept, KeptBox* boxes) {
  return HWY_DYNAMIC_DISPATCH(keep_greedily)(problem, image, sorted, kept, boxes);
}

}  // namespace saccade::ops
#endif

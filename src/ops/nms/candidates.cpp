// Finds and sorts candidates on the CPU.
#include "ops/nms/simd.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/nms/candidates.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace saccade::ops::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::CappedTag<float, 16>;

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
  // About as much as is scanned during one fetch from memory.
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

int find_candidates(const NmsProblem& problem, i64 segment, Rank* ranks) {
  return problem.half_scores ? scan_scores<Half>(problem, segment, ranks) : scan_scores<float>(problem, segment, ranks);
}

}  // namespace
}  // namespace saccade::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace saccade::ops {

HWY_EXPORT(find_candidates);
HWY_EXPORT(sort_few);

int find_candidates(const NmsProblem& problem, i64 segment, Rank* ranks) {
  return HWY_DYNAMIC_DISPATCH(find_candidates)(problem, segment, ranks);
}

void sort_few(Rank* ranks, int count) { HWY_DYNAMIC_DISPATCH(sort_few)(ranks, count); }

}  // namespace saccade::ops
#endif

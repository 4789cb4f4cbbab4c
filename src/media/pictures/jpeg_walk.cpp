#include "media/pictures/jpeg_walk.hpp"

#include <algorithm>
#include <cstring>
#include <limits>

namespace saccade::media {
namespace {

/// Above any sum of a block's coefficients and a step's.
constexpr std::size_t kPlacesInBlock = kCoefficients + StepTable::kEndOfBlock;
constexpr std::size_t kMostBitsInStep = 32;

/// Before this, no bit can be padding.
std::size_t last_byte_of(const CodedInterval& interval) { return std::max(interval.end, interval.begin + 7) - 7; }

}  // namespace

UnitWalk::UnitWalk(std::span<const BlockTables> unit) : places_(unit.size() * kPlacesInBlock) {
  static constexpr StepTable::QuickSteps kNoSteps{};
  for (std::size_t block = 0; block < unit.size(); ++block) {
    const std::size_t next = (block + 1) % unit.size();
    const StepTable& ac = *unit[block].ac;
    const StepTable& next_dc = *unit[next].dc;
    Place* const places = &places_[block * kPlacesInBlock];
    std::fill_n(places, kPlacesInBlock,
                Place{next_dc.singles().data(), &places_[next * kPlacesInBlock], &next_dc, next == 0 ? 1 : 0});
    for (int at = 1; at < kCoefficients; ++at) {
      const bool has_room = at + StepTable::kStrideCoefficients <= kCoefficients;
      places[at] = {(has_room ? ac.strides() : ac.singles()).data(), places + at, &ac};
    }
    std::fill(places + kCoefficients + 1, places + StepTable::kEndOfBlock, Place{kNoSteps.data()});
  }
}

/// After a fault it goes on, since it may have started on a guess.
[[gnu::always_inline]] inline void UnitWalk::step(Walker& walker) const {
  std::uint64_t word = 0;
  std::memcpy(&word, data_ + walker.position / 8, sizeof word);
  const std::uint64_t bits = __builtin_bswap64(word) << walker.position % 8;
  Step taken = walker.place->steps[bits >> (64 - StepTable::kQuickBits)];
  if (taken.bits == 0) [[unlikely]] {
    if (walker.place->table != nullptr) taken = walker.place->table->long_step_at(bits);
    if (taken.bits == 0) {
      walker = {walker.position + 1, &places_.back(), walker.units, walker.faults + 1};
      return;
    }
  }
  walker.position += taken.bits;
  walker.place = walker.place->base + taken.coefficients;
  walker.units += walker.place->ends_unit;
}

/// Until one of them is near its end. None passes it.
UnitWalk::Walkers UnitWalk::walk_together(const Positions& begins, const Positions& ends) const {
  Walkers walkers;
  std::ranges::transform(begins, walkers.begin(), [&](std::size_t begin) { return start_at(begin); });
  for (;;) {
    std::size_t room = std::numeric_limits<std::size_t>::max();
    for (std::size_t k = 0; k < kWalkers; ++k) room = std::min(room, ends[k] - walkers[k].position);
    if (room < kMostBitsInStep) return walkers;
    for (std::size_t steps = room / kMostBitsInStep; steps > 0; --steps) {
#pragma GCC unroll 8
      for (Walker& walker : walkers) step(walker);
    }
  }
}

/// Each walker guesses that a unit starts with its part. That is seldom so, but within a few units a wrong walker
/// falls in with the true codes, and then stays with them. Where it never does, its part is walked again.
UnitWalk::Walker UnitWalk::walk_in_parts(const CodedInterval& interval) const {
  const std::size_t length = (last_byte_of(interval) - interval.begin) / kWalkers;
  Positions begins;
  Positions ends;
  for (std::size_t k = 0; k < kWalkers; ++k) ends[k] = (begins[k] = interval.begin + k * length) + length;
  const Walkers guesses = walk_together(begins, ends);

  Walker truth = start_at(interval.begin);
  for (std::size_t k = 0; k < kWalkers; ++k) {
    const Walker& guess = guesses[k];
    for (Walker again = start_at(begins[k]); truth.position < guess.position;) {
      if (again.position == truth.position && again.place->base == truth.place->base) {
        truth = {guess.position, guess.place, truth.units + guess.units - again.units,
                 truth.faults + guess.faults - again.faults};
      } else {
        step(again.position < truth.position ? again : truth);
      }
    }
  }
  return truth;
}

bool UnitWalk::finishes(Walker walker, const CodedInterval& interval) const {
  while (walker.position < last_byte_of(interval)) step(walker);
  while (walker.position < interval.end && walker.units < interval.units) step(walker);
  return walker.position <= interval.end && walker.units == interval.units && walker.place->ends_unit != 0 &&
         walker.faults == 0;
}

bool UnitWalk::are_whole(const char* data, std::span<const CodedInterval> intervals) {
  data_ = data;
  if (intervals.size() != kWalkers) {
    return std::ranges::all_of(intervals, [&](const CodedInterval& one) { return finishes(walk_in_parts(one), one); });
  }
  Positions begins;
  Positions ends;
  std::ranges::transform(intervals, begins.begin(), &CodedInterval::begin);
  std::ranges::transform(intervals, ends.begin(), last_byte_of);
  return std::ranges::equal(walk_together(begins, ends), intervals,
                            [&](const Walker& walker, const CodedInterval& one) { return finishes(walker, one); });
}

}  // namespace saccade::media

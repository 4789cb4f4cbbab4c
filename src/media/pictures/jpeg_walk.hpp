#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "media/pictures/jpeg_steps.hpp"

namespace saccade::media {

struct BlockTables {
  const StepTable* dc;
  const StepTable* ac;
};

/// A restart interval, or a whole scan that has none.
struct CodedInterval {
  std::size_t begin;  ///< In bits, like `end`.
  std::size_t end;
  std::int64_t units;
};

/// Steps through a JPEG's minimum coded units. Each step waits for the last one's lookups, so several walkers take
/// turns, and have no branch but for long codes.
class UnitWalk {
 public:
  static constexpr std::size_t kWalkers = 6;
  /// It reads so far past an interval's end.
  static constexpr std::size_t kOverrunBytes = 8;

  explicit UnitWalk(std::span<const BlockTables> unit);
  UnitWalk(const UnitWalk&) = delete;
  UnitWalk& operator=(const UnitWalk&) = delete;

  /// Whether each holds valid codes for just its units, which end in its last byte. It is quickest with `kWalkers`
  /// intervals, or long ones.
  [[nodiscard]] bool are_whole(const char* data, std::span<const CodedInterval> intervals);

 private:
  /// Before a coefficient of one of a unit's blocks. A step leads from `base` to the place so many coefficients on.
  struct Place {
    const Step* steps = nullptr;
    const Place* base = nullptr;
    const StepTable* table = nullptr;  ///< Null where a block has too many coefficients.
    std::int64_t ends_unit = 0;
  };

  struct Walker {
    std::size_t position = 0;
    const Place* place = nullptr;
    std::int64_t units = 0;
    std::int64_t faults = 0;
  };

  using Walkers = std::array<Walker, kWalkers>;
  using Positions = std::array<std::size_t, kWalkers>;

  [[nodiscard]] Walker start_at(std::size_t position) const { return {position, &places_.back()}; }
  void step(Walker& walker) const;
  [[nodiscard]] Walkers walk_together(const Positions& begins, const Positions& ends) const;
  [[nodiscard]] Walker walk_in_parts(const CodedInterval& interval) const;
  [[nodiscard]] bool finishes(Walker walker, const CodedInterval& interval) const;

  std::vector<Place> places_;
  const char* data_ = nullptr;
};

}  // namespace saccade::media

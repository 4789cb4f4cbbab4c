// What the host tells the kernels.
#pragma once

#include "ops/paf/people.hpp"

namespace saccade::ops::paf {

/// A block has a whole map, of a few thousand cells, or a whole picture's people.
constexpr int kMapThreads = 512;
constexpr int kAssemblyThreads = 1024;

struct PackedLimb {
  u8 from;
  u8 to;
  bool starts_person;
  unsigned short x_channel;
  unsigned short y_channel;
};

/// The peak that a limb joins to one of its first part; negative for none.
struct alignas(8) Link {
  int to;
  float score;
};

/// Memory that is one block's own: in the workspace, or where `blocks` is null, its shared memory.
struct Scratch {
  u8* blocks;
  i64 bytes_per_block;
};

/// A plane, then a peak and a seed for each of most_peaks().
SACCADE_PORTABLE i64 peak_scratch_bytes(const Problem& problem) {
  return plane_floats(problem.width, problem.height, kSmoothBorder) * i64{sizeof(float)} +
         most_peaks(problem) * i64{sizeof(Peak) + sizeof(int)};
}

/// Two planes, then two ranks for each of most_peaks().
SACCADE_PORTABLE i64 limb_scratch_bytes(const Problem& problem) {
  return 2 * (plane_floats(problem.width, problem.height, kSharpBorder) * i64{sizeof(float)} +
              most_peaks(problem) * i64{sizeof(Rank)});
}

/// Scores that a block of match_limbs keeps in static shared memory: enough for 64 people.
constexpr int kKeptScores = 4096;

struct Arguments {
  Problem problem;
  int limb_count;
  const Filters* filters;
  Scratch peak_scratch;
  Scratch limb_scratch;
  int* peak_counts;  ///< [images][parts]
  Peak* peaks;       ///< [images][parts][most_peaks]
  Link* links;       ///< [images][limbs][most_peaks]
  Member* members;   ///< Like `peaks`. This and the next two serve a crowd that shared memory cannot hold.
  int* places;       ///< Like `peaks`.
  Rank* ranking;     ///< [images][most_people]
  PeopleBuffer results;
  PackedLimb limbs[kMostLimbs];
};

}  // namespace saccade::ops::paf

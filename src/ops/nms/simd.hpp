// The inner loops of NMS on the CPU, in the best instruction set that it has.
#pragma once

#include <span>

#include "ops/nms/problem.hpp"

namespace saccade::ops {

struct KeptBox {
  NmsBox box;
  float area;
};

/// Writes the ranks of a segment's candidates, by index, and gives their number.
int find_candidates(const NmsProblem& problem, i64 segment, Rank* ranks);

/// Up to this many, counting is quicker than Highway's sort.
constexpr int kFewRanks = 64;
/// Greatest first.
void sort_few(Rank* ranks, int count);

/// As many candidates as fit in a core's first cache.
constexpr int kChunkCapacity = 1024;

/// Writes the ranks of the survivors, best first and up to the limit, and gives their number. It takes no notice of
/// groups. `ranks` are sorted; those of a single chunk may go by index instead. `kept` may be `ranks` itself. `boxes`
/// is scratch for as many as may be kept.
int keep_greedily(const NmsProblem& problem, int image, std::span<const Rank> ranks, Rank* kept, KeptBox* boxes);

}  // namespace saccade::ops

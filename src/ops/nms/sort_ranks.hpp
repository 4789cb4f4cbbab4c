#pragma once

#include "ops/portable.hpp"

namespace saccade::ops {

/// On the CPU, the best first. It is vectorised, and several times as fast as std::sort.
void sort_ranks(Rank* ranks, int count);

}  // namespace saccade::ops

// The threads that share a search: one on the CPU, and a warp on the GPU.
#pragma once

#include "ops/portable.hpp"

namespace saccade::ops {

#ifdef SACCADE_DEVICE
constexpr int kTeamSize = 32;
SACCADE_PORTABLE int team_member() { return threadIdx.x % kTeamSize; }
SACCADE_PORTABLE void team_barrier() { __syncwarp(); }

template <typename T, typename Combine>
SACCADE_PORTABLE T over_team(T value, Combine combine) {
  for (int step = 1; step < kTeamSize; step *= 2) value = combine(value, __shfl_xor_sync(kAllLanes, value, step));
  return value;
}
#else
constexpr int kTeamSize = 1;
inline int team_member() { return 0; }
inline void team_barrier() {}

template <typename T, typename Combine>
T over_team(T value, Combine /*combine*/) {
  return value;
}
#endif

SACCADE_PORTABLE float team_sum(float value) {
  return over_team(value, [](float a, float b) { return a + b; });
}

/// The first highest of value(0) ... value(count - 1). Where none is a number, it is minus infinity at 0.
template <typename Value>
SACCADE_PORTABLE Rank team_maximum(int count, const Value& value) {
  // One load at a time would mostly wait for memory.
  constexpr int kLoadsInFlight = 8;
  float best = -infinity();
  int index = 0;
  for (int first = team_member(); first < count; first += kLoadsInFlight * kTeamSize) {
    float values[kLoadsInFlight];
    for (int k = 0; k < kLoadsInFlight; ++k) values[k] = value(smaller(first + k * kTeamSize, count - 1));
    for (int k = 0; k < kLoadsInFlight; ++k) {
      if (!(values[k] > best)) continue;
      best = values[k];
      index = smaller(first + k * kTeamSize, count - 1);
    }
  }
  return over_team(rank_of(best, index), [](Rank a, Rank b) { return larger(a, b); });
}

}  // namespace saccade::ops

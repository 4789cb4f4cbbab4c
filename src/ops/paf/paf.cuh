// There is little work here, so the time is latency: each block copies what it needs into shared memory in one go.
// A function that works in either shared or global memory is inlined once for each.
#include "ops/paf/arguments.hpp"
#include "ops/paf/limbs.hpp"

namespace saccade::ops::paf {

/// A thread's way through a table whose entries are dealt to the threads row by row, without a division at each step.
struct Walk {
  int width;
  int x;
  int y;
  int x_step;
  int y_step;

  SACCADE_DEVICE explicit Walk(u32 columns)
      : width(columns),
        x(threadIdx.x % columns),
        y(threadIdx.x / columns),
        x_step(kMapThreads % columns),
        y_step(kMapThreads / columns) {}

  SACCADE_DEVICE void advance() {
    x += x_step;
    y += y_step + (x >= width ? 1 : 0);
    x -= x >= width ? width : 0;
  }
};

/// Fills consecutive planes, each from a channel.
template <int kChannels>
SACCADE_DEVICE void load_planes(float* planes, const Problem& problem, const Element* const (&channels)[kChannels],
                                int cell_stride, int border) {
  constexpr int kInFlight = 10;  // One round for 46x82.
  const int floats = plane_floats(problem.width, problem.height, border);
  Walk walk(problem.width + 2 * border);
  for (int first = threadIdx.x; first < floats; first += kInFlight * kMapThreads) {
    Element values[kInFlight][kChannels];
#pragma unroll
    for (int k = 0; k < kInFlight; ++k, walk.advance()) {
      const int x = clamped(walk.x - border, 0, problem.width - 1);
      const int y = clamped(walk.y - border, 0, problem.height - 1);
#pragma unroll
      for (int c = 0; c < kChannels; ++c) values[k][c] = channels[c][(y * problem.width + x) * cell_stride];
    }
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) {
      const int place = first + k * kMapThreads;
#pragma unroll
      for (int c = 0; c < kChannels; ++c) {
        if (place < floats) planes[c * floats + place] = widen(values[k][c]);
      }
    }
  }
}

template <typename T>
SACCADE_DEVICE void copy_quads(T& destination, const T& source) {
  static_assert(sizeof(T) <= kMapThreads * sizeof(Quad));
  if (threadIdx.x >= sizeof(T) / sizeof(Quad)) return;
  reinterpret_cast<Quad*>(&destination)[threadIdx.x] = reinterpret_cast<const Quad*>(&source)[threadIdx.x];
}

SACCADE_DEVICE u8* block_of(const Scratch& scratch) { return scratch.blocks + blockIdx.x * scratch.bytes_per_block; }

struct PeakShared {
  AxisFilters columns;
  AxisFilters rows;
  int seed_count;
};

SACCADE_DEVICE void find_peaks_in(u8* scratch, PeakShared& shared, const Arguments& arguments) {
  const Problem& problem = arguments.problem;
  auto* plane = reinterpret_cast<float*>(scratch);
  auto* tops = reinterpret_cast<Peak*>(plane + plane_floats(problem.width, problem.height, kSmoothBorder));
  auto* seeds = reinterpret_cast<int*>(tops + most_peaks(problem));
  const ConfidenceMap map{plane_in(plane, problem.width, kSmoothBorder),
                          problem.width,
                          problem.height,
                          &shared.columns,
                          &shared.rows,
                          problem.peak_threshold};
  const Element* const channel[] = {
      first_cell<Element>(problem.confidence, blockIdx.x / problem.part_count, blockIdx.x % problem.part_count)};
  load_planes(plane, problem, channel, problem.confidence.cell_stride, kSmoothBorder);
  __syncthreads();

  for (Walk cell(map.width); cell.y < map.height; cell.advance()) {
    if (is_seed(map, cell.x, cell.y)) seeds[atomicAdd(&shared.seed_count, 1)] = cell.y << 16 | cell.x;
  }
  __syncthreads();

  // Half a warp climbs from each seed, with a lane for each neighbour.
  constexpr int kTeam = 16;
  const int count = shared.seed_count;
  const int lane = threadIdx.x % kTeam;
  const u32 team = 0xffffU << (threadIdx.x & kTeam);
  for (int k = threadIdx.x / kTeam; k < count; k += kMapThreads / kTeam) {
    const int seed = seeds[k];
    int place = 0;
    for (int other = lane; other < count; other += kTeam) place += seeds[other] < seed ? 1 : 0;
    place = sum_over_lanes(team, place);
    const Peak top = climb(map, seed & 0xffff, seed >> 16, [&](int column, int row, float* around) {
      const float mine = neighbour(map, column, row, smaller(lane, 8));
#pragma unroll
      for (int which = 0; which < 9; ++which) around[which] = __shfl_sync(team, mine, which, kTeam);
    });
    if (lane == 0) tops[place] = top;
  }
  __syncthreads();

  Peak* peaks = arguments.peaks + static_cast<i64>(blockIdx.x) * most_peaks(problem);
  for (int k = threadIdx.x; k < count; k += kMapThreads) peaks[k] = is_repeat(tops, k) ? no_peak() : tops[k];
  if (threadIdx.x == 0) arguments.peak_counts[blockIdx.x] = count;
}

/// One block for each part of each image. Peaks are listed in the order of their seeds' cells, as on the CPU.
extern "C" __global__ void __launch_bounds__(kMapThreads, 1) find_peaks(const __grid_constant__ Arguments arguments) {
  __shared__ PeakShared shared;
  copy_quads(shared.columns, axis_of(*arguments.filters, arguments.problem.width));
  copy_quads(shared.rows, axis_of(*arguments.filters, arguments.problem.height));
  if (threadIdx.x == 0) shared.seed_count = 0;
  wait_for_inputs();
  release_dependents();
  if (arguments.peak_scratch.blocks == nullptr) {
    find_peaks_in(dynamic_shared_memory(), shared, arguments);
  } else {
    find_peaks_in(block_of(arguments.peak_scratch), shared, arguments);
  }
}

struct LimbShared {
  Quad weights[kEnlargement];
  float scores[kKeptScores];
};

/// Two peaks that are each other's best are linked and leave, until none is left with a choice. That gives what greedy
/// matching by score gives, and needs no list of all pairs.
SACCADE_DEVICE void match_limbs_in(u8* scratch, LimbShared& shared, const Arguments& arguments) {
  constexpr Rank kSettled = ~0ULL;
  const Problem& problem = arguments.problem;
  const int image = blockIdx.x / arguments.limb_count;
  const PackedLimb limb = arguments.limbs[blockIdx.x % arguments.limb_count];
  const i64 capacity = most_peaks(problem);
  const int from_map = image * problem.part_count + limb.from;
  const int to_map = image * problem.part_count + limb.to;
  const int from_count = arguments.peak_counts[from_map];
  const int to_count = arguments.peak_counts[to_map];
  const Peak* from_peaks = arguments.peaks + from_map * capacity;
  const Peak* to_peaks = arguments.peaks + to_map * capacity;
  Link* links = arguments.links + blockIdx.x * capacity;

  const int floats = plane_floats(problem.width, problem.height, kSharpBorder);
  auto* planes = reinterpret_cast<float*>(scratch);
  auto* best_to = reinterpret_cast<Rank*>(planes + 2 * floats);
  Rank* best_from = best_to + capacity;
  const AffinityField field{plane_in(planes, problem.width, kSharpBorder),
                            plane_in(planes + floats, problem.width, kSharpBorder), shared.weights};
  const Element* const channels[] = {first_cell<Element>(problem.affinity, image, limb.x_channel),
                                     first_cell<Element>(problem.affinity, image, limb.y_channel)};
  load_planes(planes, problem, channels, problem.affinity.cell_stride, kSharpBorder);
  for (int from = threadIdx.x; from < from_count; from += kMapThreads) {
    best_to[from] = 0;
    links[from] = {-1, 0};
  }
  for (int to = threadIdx.x; to < to_count; to += kMapThreads) best_from[to] = 0;
  if (to_count == 0) return;
  __syncthreads();

  for (bool first_round = true;; first_round = false) {
    int slot = threadIdx.x;
    for (Walk pair(to_count); pair.y < from_count; pair.advance(), slot = smaller(slot + kMapThreads, kKeptScores)) {
      const int from = pair.y;
      const int to = pair.x;
      if (best_to[from] == kSettled || best_from[to] == kSettled) continue;
      const bool kept = slot < kKeptScores;
      const float score = kept && !first_round ? shared.scores[slot]
                                               : limb_score(field, from_peaks[from], to_peaks[to], problem.height);
      if (kept) shared.scores[slot] = score;
      if (score <= 0) continue;
      atomicMax(&best_to[from], rank_of(score, to));
      atomicMax(&best_from[to], rank_of(score, from));
    }
    __syncthreads();

    bool pending = false;
    for (int from = threadIdx.x; from < from_count; from += kMapThreads) {
      const Rank best = best_to[from];
      if (best == kSettled) continue;
      const bool mutual = best != 0 && index_in(best_from[index_in(best)]) == from;
      if (mutual) links[from] = {index_in(best), score_in(best)};
      best_to[from] = best == 0 || mutual ? kSettled : 0;
      pending |= best != 0 && !mutual;
    }
    if (__syncthreads_or(pending) == 0) return;

    for (int to = threadIdx.x; to < to_count; to += kMapThreads) {
      const Rank best = best_from[to];
      if (best != kSettled) best_from[to] = best == 0 || links[index_in(best)].to == to ? kSettled : 0;
    }
    __syncthreads();
  }
}

/// One block for each limb of each image.
extern "C" __global__ void __launch_bounds__(kMapThreads, 1) match_limbs(const __grid_constant__ Arguments arguments) {
  __shared__ LimbShared shared;
  copy_quads(shared.weights, arguments.filters->axes[0].sharp);
  wait_for_inputs();
  release_dependents();
  if (arguments.limb_scratch.blocks == nullptr) {
    match_limbs_in(dynamic_shared_memory(), shared, arguments);
  } else {
    match_limbs_in(block_of(arguments.limb_scratch), shared, arguments);
  }
}

/// The parts of about 80 people. A larger crowd's lie in device memory.
constexpr int kSharedMembers = 1536;
constexpr int kTileFloats = 2048;

struct AssemblyShared {
  Member members[kSharedMembers];
  Rank ranking[kSharedMembers / 2];
  int places[kSharedMembers];
  float tile[kTileFloats];
  int starts[kMostParts + 1];  ///< Where each part's members begin.
  int people_count;
};

/// Calls visit(member, part, peak), with a warp for each part.
template <typename Visit>
SACCADE_DEVICE void for_each_member(const Arguments& arguments, const int* starts, Visit visit) {
  const Problem& problem = arguments.problem;
  for (int part = threadIdx.x / 32; part < problem.part_count; part += kAssemblyThreads / 32) {
    const Peak* peaks =
        arguments.peaks + (static_cast<i64>(blockIdx.x) * problem.part_count + part) * most_peaks(problem);
    for (int k = threadIdx.x % 32; k < starts[part + 1] - starts[part]; k += 32)
      visit(starts[part] + k, part, peaks[k]);
  }
}

SACCADE_DEVICE void assemble_in(Member* members, Rank* ranking, int* places, AssemblyShared& shared,
                                const Arguments& arguments) {
  const Problem& problem = arguments.problem;
  const PeopleBuffer& results = arguments.results;
  const int thread = threadIdx.x;
  const int* starts = shared.starts;
  const auto links_of = [&](int limb) {
    return arguments.links + (static_cast<i64>(blockIdx.x) * arguments.limb_count + limb) * most_peaks(problem);
  };
  const auto link_count = [&](const PackedLimb& limb) { return starts[limb.from + 1] - starts[limb.from]; };

  // Limbs are joined in turn. The links of limb k are dealt out from warp k on, so that each warp can fetch its now.
  const int warp = thread / 32;
  Link fetched{-1, 0};
  if (warp < arguments.limb_count && thread % 32 < link_count(arguments.limbs[warp])) {
    fetched = links_of(warp)[thread % 32];
  }
  for_each_member(arguments, starts, [&](int member, int part, const Peak& peak) {
    members[member] = {member, peak.confidence, 1ULL << part};
    places[member] = -1;
  });
  __syncthreads();
  for (int k = 0; k < arguments.limb_count; ++k) {
    const PackedLimb limb = arguments.limbs[k];
    for (int from = (thread - 32 * k) & (kAssemblyThreads - 1); from < link_count(limb); from += kAssemblyThreads) {
      const Link link = k == warp && from < 32 ? fetched : links_of(k)[from];
      if (link.to < 0) continue;
      join(members, starts[limb.from] + from, starts[limb.to] + link.to, link.score, limb.starts_person);
    }
    __syncthreads();
  }

  for (int member = thread; member < starts[problem.part_count]; member += kAssemblyThreads) {
    if (is_person(problem, members, member)) {
      ranking[atomicAdd(&shared.people_count, 1)] = rank_of(members[member].score, member);
    }
  }
  __syncthreads();
  const int count = shared.people_count;
  if (thread == 0) results.counts[blockIdx.x] = count;
  for (int k = warp; k < count; k += kAssemblyThreads / 32) {
    int place = 0;
    for (int other = thread % 32; other < count; other += 32) place += ranking[other] > ranking[k] ? 1 : 0;
    place = sum_over_lanes(kAllLanes, place);
    if (thread % 32 == 0) places[index_in(ranking[k])] = place;
  }

  // People leave through a tile, in whole lines, since they may have to cross the bus to pinned memory.
  const int record = floats_per_person(problem);
  const int listed = smaller(count, results.room);
  float* people = results.people + static_cast<i64>(blockIdx.x) * results.room * record;
  for (int first = 0; first < listed; first += kTileFloats / record) {
    const int end = smaller(first + kTileFloats / record, listed);
    const int floats = (end - first) * record;
    for (int k = thread; k < floats; k += kAssemblyThreads) shared.tile[k] = 0;
    __syncthreads();
    for_each_member(arguments, starts, [&](int member, int part, const Peak& peak) {
      const int root = root_of(members, member);
      if (places[root] < first || places[root] >= end) return;
      float* person = shared.tile + (places[root] - first) * record;
      if (root == member) person[0] = members[member].score;
      write_keypoint(person, part, peak);
    });
    __syncthreads();
    for (int k = thread; k < floats; k += kAssemblyThreads)
      people[static_cast<i64>(first) * record + k] = shared.tile[k];
  }
  if (!results.clears_spare_room) return;
  for (i64 k = i64{listed} * record + thread; k < i64{results.room} * record; k += kAssemblyThreads) people[k] = 0;
}

/// One block for each image. Members are the peaks of all parts in a row.
extern "C" __global__ void __launch_bounds__(kAssemblyThreads)
    assemble_people(const __grid_constant__ Arguments arguments) {
  __shared__ AssemblyShared shared;
  const Problem& problem = arguments.problem;
  const i64 image = blockIdx.x;
  if (threadIdx.x == 0) shared.people_count = shared.starts[0] = 0;
  wait_for_inputs();
  release_dependents();

  const int lane = threadIdx.x % 32;
  for (int part = threadIdx.x / 32; part < problem.part_count; part += kAssemblyThreads / 32) {
    int end = 0;
    for (int other = lane; other <= part; other += 32) end += arguments.peak_counts[image * problem.part_count + other];
    end = sum_over_lanes(kAllLanes, end);
    if (lane == 0) shared.starts[part + 1] = end;
  }
  __syncthreads();
  if (shared.starts[problem.part_count] <= kSharedMembers) {
    assemble_in(shared.members, shared.ranking, shared.places, shared, arguments);
  } else {
    const i64 first = image * problem.part_count * most_peaks(problem);
    assemble_in(arguments.members + first, arguments.ranking + image * most_people(problem), arguments.places + first,
                shared, arguments);
  }
}

}  // namespace saccade::ops::paf

#include <hwy/contrib/sort/vqsort.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "core/parallel.hpp"
#include "ops/kernels.hpp"
#include "ops/nms/nms.hpp"
#include "ops/nms/simd.hpp"
#include "ops/nms/sort_ranks.hpp"

namespace saccade::ops {
namespace {

/// One core cannot read scores as fast as the memory gives them, so threads share the images of a large batch.
constexpr int kMostShares = 8;
constexpr i64 kFewestScoresForThread = 1 << 20;

int count_shares(const NmsProblem& problem) {
  const i64 worthwhile = segment_count(problem) * problem.count / kFewestScoresForThread;
  return static_cast<int>(std::clamp<i64>(std::min<i64>(worthwhile, problem.images), 1, kMostShares));
}

/// The best scores and classes are those of all images. The rest is one share's own.
struct NmsWorkspace {
  NmsWorkspace(const NmsProblem& problem, void* workspace, int share) {
    const i64 boxes = problem.classes > 1 ? i64{problem.images} * problem.count : 0;
    Carver carver(workspace);
    best_scores = carver.take<float>(boxes);
    best_classes = carver.take<int>(boxes);
    for (int k = 0; k <= share; ++k) {
      ranks = carver.take<Rank>(problem.count);
      kept_in_image = carver.take<Rank>(i64{problem.classes} * problem.limit);
      by_group = carver.take<hwy::uint128_t>(problem.count);
      kept_boxes = carver.take<KeptBox>(problem.limit);
    }
    bytes = carver.used();
  }

  Rank* ranks = nullptr;
  Rank* kept_in_image = nullptr;
  hwy::uint128_t* by_group = nullptr;
  KeptBox* kept_boxes = nullptr;
  float* best_scores;
  int* best_classes;
  std::size_t bytes;
};

template <typename Key>
void sort_falling(Key* keys, int count) {
  thread_local const hwy::Sorter sorter;
  sorter(keys, count, hwy::SortDescending());
}

/// As keep_greedily(), for sorted ranks of turned rectangles. Few pairs get past the test of their upright bounds.
int keep_turned(const NmsProblem& problem, int image, std::span<const Rank> ranks, Rank* kept, KeptBox* boxes) {
  const i64 first = i64{image} * problem.count;
  const auto rectangle = [&](Rank rank) { return problem.turned[first + index_in(rank)]; };
  int count = 0;
  for (const Rank rank : ranks) {
    if (count == problem.limit) break;
    const NmsBox own = load_box(problem, first + index_in(rank));
    const auto suppresses = [&](const KeptBox& better) {
      const NmsBox& box = better.box;
      return box.x1 < own.x2 && own.x1 < box.x2 && box.y1 < own.y2 && own.y1 < box.y2 &&
             overlap_above(rectangle(kept[&better - boxes]), rectangle(rank), problem.iou_threshold);
    };
    if (std::any_of(boxes, boxes + count, suppresses)) continue;
    boxes[count] = {own, 0};
    kept[count++] = rank;
  }
  return count;
}

/// Takes one group at a time, so that no time goes on pairs that ignore each other. Leaves the survivors in any order.
int keep_in_groups(const NmsProblem& problem, int image, const NmsWorkspace& workspace, int count) {
  Rank* const ranks = workspace.ranks;
  hwy::uint128_t* const keys = workspace.by_group;
  for (int k = 0; k < count; ++k) {
    keys[k].lo = ranks[k];
    keys[k].hi = load_group(problem, i64{image} * problem.count + index_in(ranks[k]));
  }
  sort_falling(keys, count);
  const auto keep = problem.turned != nullptr ? keep_turned : keep_greedily;
  int kept = 0;
  for (int first = 0, end = 0; first < count; first = end) {
    for (; end < count && keys[end].hi == keys[first].hi; ++end) ranks[end] = keys[end].lo;
    kept += keep(problem, image, {ranks + first, ranks + end}, ranks + kept, workspace.kept_boxes);
  }
  return kept;
}

std::span<const Rank> select_in_segment(const NmsProblem& problem, i64 segment, const NmsWorkspace& workspace) {
  if (problem.limit == 0) return {};
  const auto image = static_cast<int>(segment / problem.classes);
  Rank* const ranks = workspace.ranks;
  int count = find_candidates(problem, segment, ranks);
  if (problem.boxes != nullptr && problem.groups == nullptr) {
    if (count > kChunkCapacity) sort_ranks(ranks, count);
    count = keep_greedily(problem, image, {ranks, ranks + count}, ranks, workspace.kept_boxes);
  } else {
    if (problem.boxes != nullptr) count = keep_in_groups(problem, image, workspace, count);
    sort_ranks(ranks, count);
  }
  return {ranks, ranks + std::min(count, problem.limit)};
}

/// NaN is the best score only of a box that has no other.
template <typename T>
void find_best_classes(const NmsProblem problem, const NmsWorkspace& workspace, i64 image) {
  const T* scores = static_cast<const T*>(problem.scores) + image * problem.classes * problem.count;
  float* const best = workspace.best_scores + image * problem.count;
  int* const classes = workspace.best_classes + image * problem.count;
  std::fill_n(best, problem.count, not_a_number());
  std::fill_n(classes, problem.count, 0);
  for (int class_index = 0; class_index < problem.classes; ++class_index, scores += problem.count) {
    for (int box = 0; box < problem.count; ++box) {
      const float score = widen(scores[box]);
      const bool better = (score > best[box]) | std::isnan(best[box]);
      best[box] = better ? score : best[box];
      classes[box] = better ? class_index : classes[box];
    }
  }
}

/// These select in one image, and give the next row.
i64 write_by_class(const NmsProblem& problem, const NmsWorkspace& workspace, const NmsRows& rows, int image, i64 row) {
  for (int class_index = 0; class_index < problem.classes; ++class_index) {
    for (const Rank rank : select_in_segment(problem, i64{image} * problem.classes + class_index, workspace)) {
      write_row(problem, rows, row++, image, class_index, index_in(rank));
    }
  }
  return row;
}

i64 write_by_score(const NmsProblem& problem, const NmsWorkspace& workspace, const NmsRows& rows, int image, i64 row) {
  Rank* const ranks = workspace.kept_in_image;
  int count = 0;
  for (int class_index = 0; class_index < problem.classes; ++class_index) {
    for (const Rank rank : select_in_segment(problem, i64{image} * problem.classes + class_index, workspace)) {
      ranks[count++] = rank_in_image(problem, rank, class_index);
    }
  }
  sort_ranks(ranks, count);
  for (const Rank rank : std::span(ranks, std::min(count, rows.image_limit))) {
    write_row(problem, rows, row++, image, index_in(rank) % problem.classes, index_in(rank) / problem.classes);
  }
  return row;
}

i64 write_image(NmsProblem problem, const NmsWorkspace& workspace, NmsRows rows, int image, i64 row) {
  if (rows.class_agnostic && problem.classes > 1) {
    (problem.half_scores ? find_best_classes<Half> : find_best_classes<float>)(problem, workspace, image);
    problem = with_best_scores(problem, workspace.best_scores);
    rows.labels = workspace.best_classes;
  }
  return (rows.image_limit > 0 ? write_by_score : write_by_class)(problem, workspace, rows, image, row);
}

struct RowRange {
  i64 first = 0;
  i64 end = 0;
};

/// Moves each range up to the one before it, and gives the number of rows.
i64 close_gaps(const NmsRows& rows, std::span<const RowRange> ranges) {
  const i64 row_bytes = i64{rows.box_only ? 1 : 3} * (rows.long_rows ? 8 : 4);
  auto* const data = static_cast<std::byte*>(rows.data);
  i64 count = 0;
  for (const auto& [first, end] : ranges) {
    if (first != count) std::memmove(data + count * row_bytes, data + first * row_bytes, (end - first) * row_bytes);
    count += end - first;
  }
  return count;
}

}  // namespace

void sort_ranks(Rank* ranks, int count) {
  if (count <= kFewRanks) return sort_few(ranks, count);
  sort_falling(reinterpret_cast<std::uint64_t*>(ranks), count);
}

std::size_t cpu_nms_workspace_bytes(const NmsProblem& problem) {
  return NmsWorkspace(problem, nullptr, count_shares(problem) - 1).bytes;
}

std::span<const Rank> cpu_nms(const NmsProblem& problem, void* workspace) {
  return select_in_segment(problem, 0, NmsWorkspace(problem, workspace, 0));
}

void cpu_nms_rows(NmsProblem problem, void* workspace, NmsRows rows) {
  const int shares = count_shares(problem);
  std::array<RowRange, kMostShares> written;
  const auto write_share = [&](std::size_t index) {
    const auto share = static_cast<int>(index);
    const auto first_image = [&](i64 of) { return static_cast<int>(problem.images * of / shares); };
    const NmsWorkspace pieces(problem, workspace, share);
    auto& [first, end] = written[share];
    first = end = first_image(share) * most_rows_of_image(problem, rows);
    for (int image = first_image(share); image < first_image(share + 1); ++image) {
      end = write_image(problem, pieces, rows, image, end);
    }
  };
  parallel_for(shares, std::cref(write_share));  // By reference, so that no memory is taken for it.
  finish_rows(rows, close_gaps(rows, std::span(written).first(shares)), 0, 1);
}

}  // namespace saccade::ops

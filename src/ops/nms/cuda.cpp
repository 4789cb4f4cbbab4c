#include <algorithm>

#include "ops/kernels.hpp"
#include "ops/nms/nms.hpp"

namespace saccade::ops {
namespace {

NmsArguments carve_nms(const NmsProblem& problem, Carver& carver) {
  const i64 segments = segment_count(problem);
  const i64 boxes = problem.classes > 1 ? i64{problem.images} * problem.count : 0;
  return {.problem = problem,
          .selection = {carver.take<Rank>(segments * problem.count), carver.take<int>(segments)},
          .spare = carver.take<Rank>(segments * problem.count),
          .progress = carver.take<u64>(segments),
          .tickets = carver.take<u32>(1),
          .best_scores = carver.take<float>(boxes),
          .best_classes = carver.take<int>(boxes)};
}

struct NmsGrid {
  i64 x;
  i64 y = 1;
};

void launch_nms(gpu::Queue& queue, const gpu::Kernel& kernel, NmsGrid grid, int threads, const NmsArguments& arguments,
                std::size_t shared_bytes = 0) {
  queue.launch({.kernel = kernel,
                .grid = {static_cast<unsigned>(grid.x), static_cast<unsigned>(grid.y), 1},
                .threads = static_cast<unsigned>(threads),
                .shared_bytes = static_cast<unsigned>(shared_bytes),
                .arguments = gpu::bytes_of(arguments)});
}

std::size_t sort_bytes(int threads) { return 2 * sizeof(Rank) * threads; }
std::size_t chunk_bytes(int threads) { return (threads + std::min(threads, kNmsKeptTile)) * kNmsEntryBytes; }

/// How the work is shared out. It changes only the speed.
struct NmsTiling {
  bool relay;   ///< Many blocks for each segment, in place of one.
  int threads;  ///< A power of two.
};

NmsTiling tiling_for(const NmsProblem& problem) {
  const i64 segments = segment_count(problem);
  // Only the GPU learns how many candidates there are, but a threshold like a detector's is a sign of few.
  const bool selective = problem.has_score_threshold && problem.score_threshold >= 0.05F;
  if (segments < 64 && problem.count > (selective ? 32768 : kNmsMostThreads)) {
    // A smaller chunk is settled sooner, but the turn is handed on more often.
    return {true, problem.count <= 16384 ? 512 : kNmsMostThreads};
  }
  return {false, segments > 128 ? 256 : kNmsMostThreads};
}

std::string_view nms_definitions(bool turned) { return turned ? "#define SACCADE_NMS_TURNED" : ""; }

void launch_select(gpu::Queue& queue, const gpu::Kernel& kernel, const NmsArguments& arguments) {
  const int threads = tiling_for(arguments.problem).threads;
  launch_nms(queue, kernel, {segment_count(arguments.problem)}, threads, arguments, chunk_bytes(threads));
}

}  // namespace

gpu::Source cuda_nms_source(bool turned) { return kernel_source("ops/nms/nms.cuh", nms_definitions(turned)); }

const gpu::Kernel& nms_select_kernel(const gpu::Device& device, bool turned) {
  return loaded_kernel(device, "ops/nms/select.cuh", "nms_select", nms_definitions(turned));
}

NmsSelection enqueue_nms_selection(const gpu::Device& device, gpu::Queue& queue, const NmsProblem& problem,
                                   void* workspace) {
  Carver carver(workspace);
  const NmsArguments arguments = carve_nms(problem, carver);
  const bool turned = problem.turned != nullptr;
  if (tiling_for(problem).relay) {
    nms_kernels(device, turned).enqueue_selection(queue, arguments);
  } else {
    launch_select(queue, nms_select_kernel(device, turned), arguments);
  }
  return arguments.selection;
}

std::size_t cuda_nms_workspace_bytes(const NmsProblem& problem) {
  Carver carver(nullptr);
  carve_nms(problem, carver);
  return carver.used();
}

CudaNms::CudaNms(const gpu::Module& module)
    : select_(module.kernel("nms_select")),
      sort_runs_(module.kernel("nms_sort_runs")),
      merge_runs_(module.kernel("nms_merge_runs")),
      relay_(module.kernel("nms_relay")),
      best_class_(module.kernel("nms_best_class")),
      rows_by_class_(module.kernel("nms_rows_by_class")),
      rows_by_score_(module.kernel("nms_rows_by_score")) {}

void CudaNms::enqueue_selection(gpu::Queue& queue, NmsArguments arguments) const {
  const auto [relay, threads] = tiling_for(arguments.problem);
  const i64 segments = segment_count(arguments.problem);
  const int count = arguments.problem.count;
  if (!relay) return launch_select(queue, select_, arguments);

  const NmsGrid chunks{ceil_div(count, threads), segments};
  launch_nms(queue, sort_runs_, chunks, threads, arguments, sort_bytes(threads));
  for (i64 run = threads; run < count; run *= kNmsMergeWays) {
    arguments.run = static_cast<int>(run);
    launch_nms(queue, merge_runs_, {ceil_div(count, kNmsPlainThreads), segments}, kNmsPlainThreads, arguments);
    arguments.in_spare = !arguments.in_spare;
  }
  launch_nms(queue, relay_, chunks, threads, arguments, chunk_bytes(threads));
}

void CudaNms::enqueue_rows(gpu::Queue& queue, const NmsProblem& problem, void* workspace, const NmsRows& rows) const {
  Carver carver(workspace);
  NmsArguments arguments = carve_nms(problem, carver);
  arguments.rows = rows;
  if (segment_count(problem) == 0 || problem.limit == 0) {
    arguments.problem.images = 0;
    return launch_nms(queue, rows_by_class_, {1}, kNmsPlainThreads, arguments);
  }
  if (rows.class_agnostic && problem.classes > 1) {
    const i64 boxes = i64{problem.images} * problem.count;
    launch_nms(queue, best_class_, {ceil_div(boxes, kNmsPlainThreads)}, kNmsPlainThreads, arguments);
    arguments.problem = with_best_scores(problem, arguments.best_scores);
    arguments.rows.labels = arguments.best_classes;
  }

  const i64 segments = segment_count(arguments.problem);
  arguments.writes_rows = segments == 1 && !tiling_for(arguments.problem).relay;
  enqueue_selection(queue, arguments);
  if (arguments.writes_rows) return;
  if (rows.image_limit > 0 && arguments.problem.classes > 1) {
    return launch_nms(queue, rows_by_score_, {problem.images}, kNmsMostThreads, arguments, sort_bytes(kNmsMostThreads));
  }
  // Each block reads all the counts, so there must not be a block for every segment.
  constexpr i64 kMostBlocks = 512;
  const i64 across = std::min(segments, kMostBlocks);
  const i64 down = std::min<i64>(ceil_div(arguments.problem.limit, 4 * kNmsPlainThreads), kMostBlocks / across);
  launch_nms(queue, rows_by_class_, {across, down}, kNmsPlainThreads, arguments);
}

}  // namespace saccade::ops

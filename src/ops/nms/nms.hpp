#pragma once

#include <cstddef>
#include <span>

#include "gpu/queue.hpp"
#include "ops/nms/arguments.hpp"
#include "saccade/nms.hpp"

// A workspace is aligned to 16 bytes and may hold anything. Its size depends on the problem's sizes and limit alone,
// linearly. A selection lies in the workspace.
namespace saccade::ops {

inline i64 most_rows_of_image(const NmsProblem& problem, const NmsRows& rows) {
  const i64 most = i64{rows.class_agnostic ? smaller(problem.classes, 1) : problem.classes} * problem.limit;
  return rows.image_limit > 0 ? smaller<i64>(most, rows.image_limit) : most;
}

/// Checks the shape [B,C,N] and the options. The caller sets the pointers and their types.
NmsProblem nms_problem_for(const Shape& scores, const NmsOptions& options);

std::size_t cpu_nms_workspace_bytes(const NmsProblem& problem);
/// For a problem of one segment. Gives what was kept, best first.
std::span<const Rank> cpu_nms(const NmsProblem& problem, void* workspace);
void cpu_nms_rows(NmsProblem problem, void* workspace, NmsRows rows);

/// A module serves either problems with `turned` rectangles, or those without.
gpu::Source cuda_nms_source(bool turned = false);
std::size_t cuda_nms_workspace_bytes(const NmsProblem& problem);

class CudaNms {
 public:
  /// `module` is compiled from cuda_nms_source().
  explicit CudaNms(const gpu::Module& module);

  /// The problem must have a segment.
  void enqueue_selection(gpu::Queue& queue, NmsArguments arguments) const;
  void enqueue_rows(gpu::Queue& queue, const NmsProblem& problem, void* workspace, const NmsRows& rows) const;

 private:
  gpu::Kernel select_;
  gpu::Kernel sort_runs_;
  gpu::Kernel merge_runs_;
  gpu::Kernel relay_;
  gpu::Kernel best_class_;
  gpu::Kernel rows_by_class_;
  gpu::Kernel rows_by_score_;
};

/// Compiled and loaded on first use, and kept until the process ends.
const CudaNms& nms_kernels(const gpu::Device& device, bool turned = false);
const gpu::Kernel& nms_select_kernel(const gpu::Device& device, bool turned = false);

/// Loads only the kernels that the problem needs. It must have a segment.
NmsSelection enqueue_nms_selection(const gpu::Device& device, gpu::Queue& queue, const NmsProblem& problem,
                                   void* workspace);

}  // namespace saccade::ops

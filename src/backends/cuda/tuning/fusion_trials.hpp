#pragma once

#include "backends/backend.hpp"
#include "graph/schedule/schedule.hpp"

// Which of a schedule's possible fusions are made. SACCADE_CUDA_FUSIONS is empty, to let timing decide; none; or
// longest or shortest, to make all that have a kernel, and prefer those where they overlap.
namespace saccade::backends::cuda {

/// What a step reads and writes, without its weights.
double bytes_moved_by(const graph::Step& step);

/// Does nothing where timing decides, and then needs no GPU.
void impose_fusions(graph::Schedule& schedule, int ordinal);

/// Times each kind of fusion against its steps, or recalls the outcome, and makes those that gain most.
/// It does not try those that could not gain `least_share` of the network's time.
void fuse_where_faster(const BuildRequest& request, graph::Schedule& schedule, int batch, double least_share);

}  // namespace saccade::backends::cuda

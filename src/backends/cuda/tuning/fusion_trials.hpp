#pragma once

#include "backends/backend.hpp"
#include "gpu/device.hpp"
#include "graph/schedule/fusions.hpp"

// Which of a schedule's possible fusions are made. SACCADE_CUDA_FUSIONS is empty, to let timing decide; none; or
// longest or shortest, to make all that have a kernel, and prefer those where they overlap.
namespace saccade::backends::cuda {

/// What a step reads and writes, without its weights.
double bytes_moved_by(const graph::Step& step);

/// Does nothing where timing decides, and then needs no GPU.
void impose_fusions(graph::Schedule& schedule, int ordinal);

/// Times each kind of fusion against its steps, or recalls the outcome, and gives those that gain most.
/// It does not try those that could not gain `least_share` of the network's time.
std::vector<graph::Fusion> faster_fusions(const BuildRequest& request, graph::Schedule& schedule, int batch,
                                          double least_share);

/// Whether many of the fusions are short, and run beside other branches. Such a kernel wins alone by spreading over the
/// whole GPU, where the steps that it replaces left room for the others.
bool may_slow_other_branches(const graph::Schedule& schedule, const std::vector<graph::Fusion>& fusions,
                             const gpu::DeviceFacts& facts);

}  // namespace saccade::backends::cuda

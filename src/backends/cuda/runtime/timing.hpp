#pragma once

#include "backends/cuda/runtime/program.hpp"

// Measuring on a GPU whose clock drifts, and which others may use meanwhile.
namespace saccade::backends::cuda {

/// Memory in which any of a network's plans can be timed, with samples as its inputs.
struct SampleMemory {
  explicit SampleMemory(const Network& network);

  gpu::Allocation arena;
  PortMemory ports;
};

/// What the shortest layer takes, in starting and ending.
constexpr double kLeastLayerMicroseconds = 2;

/// The least time that a layer's arithmetic or its traffic to memory can take.
double roofline_microseconds(const Layer& layer, const gpu::DeviceFacts& facts, Precision precision);

/// For each graph, the time of a launch that follows another of its own: the mean of the better half of its `tries`.
/// The graphs take turns, so that a change of the clock touches them alike. So do all builds that share a cache folder.
std::vector<double> time_graphs(const std::vector<gpu::Graph>& graphs, const gpu::Stream& stream, int tries);

/// For each recipe, the time of one run in a chain of `runs`, which overlap as a network's layers do.
std::vector<double> time_recipes(const Binding& binding, std::span<const Recipe> recipes, const gpu::Stream& stream,
                                 int runs);

}  // namespace saccade::backends::cuda

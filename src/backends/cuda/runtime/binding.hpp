#pragma once

#include <optional>
#include <vector>

#include "backends/cuda/runtime/plan.hpp"
#include "gpu/queue.hpp"

// From plans to launches.
namespace saccade::backends::cuda {

/// Those that no recipe uses may be empty.
using Modules = std::vector<std::optional<gpu::Module>>;

/// Where the spaces of a plan's addresses lie, and what its modules' numbers mean.
struct Binding {
  const gpu::Device& device;
  const Modules& modules;
  std::byte* weights;
  std::byte* arena;
  std::vector<std::byte*> inputs;
  std::vector<std::byte*> outputs;
  std::byte* overflow_flags = nullptr;  ///< Without them, nothing is reported.

  [[nodiscard]] std::byte* resolve(const Address& address) const;

  void enqueue(gpu::Queue& queue, const Recipe& recipe, bool is_urgent = false) const;
  /// Independent layers become parallel branches. The graph's frontier ends up behind all of them.
  void record(gpu::GraphBuilder& graph, const Plan& plan) const;
  [[nodiscard]] gpu::Graph graph_of(const Plan& plan) const;
};

/// Dense device tensors for a plan's inputs and outputs.
struct PortMemory {
  PortMemory(const gpu::Device& device, const Blueprint& blueprint, int batch);

  std::vector<gpu::Allocation> allocations;
  std::vector<std::byte*> inputs;
  std::vector<std::byte*> outputs;
};

std::size_t bytes_at_batch(const TensorInfo& tensor, int batch);

}  // namespace saccade::backends::cuda

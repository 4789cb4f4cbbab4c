#pragma once

#include "backends/cuda/codegen/recipes.hpp"
#include "backends/cuda/runtime/timing.hpp"

namespace saccade::backends::cuda {

/// A model at one batch size, optimised and scheduled.
struct ScheduledModel {
  int batch = 1;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  std::vector<RaggedOutput> ragged;
  graph::Schedule schedule;
};

ScheduledModel schedule_model(const BuildRequest& request, int batch, bool reuse_memory = true);

/// Compiles schedules, the first of them for batch 1. Each layer gets the recipe that runs fastest; or, given a `rank`,
/// the one that is as far down its list, or else its last.
Network build_network(const BuildRequest& request, const std::vector<ScheduledModel>& schedules,
                      std::optional<std::size_t> rank = {});

/// Plans for batches of 1, 2, 4 and so on to the largest, or for every batch where the model mixes its items.
Network build_network(const BuildRequest& request);

void drop_unused_modules(Network& network);

}  // namespace saccade::backends::cuda

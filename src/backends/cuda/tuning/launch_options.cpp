#include "backends/cuda/tuning/launch_options.hpp"

#include <cstring>

#include "backends/cuda/kernels/arguments.cuh"
#include "gpu/architecture.hpp"

namespace saccade::backends::cuda {
namespace {

void spread(Recipe& recipe, const gpu::DeviceFacts& facts, const gpu::Architecture& architecture) {
  Call& call = recipe.calls[0];
  // Just over half, so that the next layer's blocks still fit.
  const auto half =
      static_cast<unsigned>(facts.shared_bytes_per_multiprocessor / 2 - architecture.reserved_shared_bytes + 1);
  const std::int64_t blocks = std::int64_t{call.grid[0]} * call.grid[1] * call.grid[2];
  if (blocks > facts.multiprocessors || call.shared_bytes >= half) return;
  call.shared_bytes = half;
  recipe.description += ", spread";
}

void give_hints(Recipe& recipe, const Pick& pick) {
  Call& call = recipe.calls[0];
  std::byte* stored = &call.arguments.at(*call.hints_position);
  kernels::LaunchHints hints{};
  std::memcpy(&hints, stored, sizeof hints);
  // Only TMA's copies take the hint.
  if (pick.has(LaunchOption::StreamsWeights) && !call.maps.empty()) {
    hints.streams_weights = 1;
    recipe.description += ", streamed";
  }
  if (pick.has(LaunchOption::SkipsPrefetch) && hints.prefetches[0].lines != 0) {
    hints.prefetches[0].lines = 0;
    recipe.description += ", no prefetch";
  }
  std::memcpy(stored, &hints, sizeof hints);
}

}  // namespace

Recipe recipe_of(const Pick& pick, std::span<const Recipe> recipes, const gpu::DeviceFacts& facts) {
  Recipe recipe = recipes[pick.recipe];
  if (recipe.calls.empty()) return recipe;
  const gpu::Architecture& architecture = gpu::architecture_of(facts.capability);
  if (pick.has(LaunchOption::Spreads)) spread(recipe, facts, architecture);
  if (recipe.calls[0].hints_position) give_hints(recipe, pick);
  if (pick.has(LaunchOption::StartsEarly) && architecture.has_dependent_launch) {
    recipe.calls[0].starts_early = true;
    recipe.description += ", early";
  }
  return recipe;
}

}  // namespace saccade::backends::cuda

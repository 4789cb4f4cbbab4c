#include "backends/cuda/tuning/weight_prefetch.hpp"

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <set>

#include "backends/cuda/kernels/arguments.cuh"
#include "core/numeric.hpp"

namespace saccade::backends::cuda {
namespace {

using kernels::kCacheLineBytes;
using kernels::LaunchHints;
using Runs = std::vector<LaunchHints::Run>;

bool can_prefetch(const Choice& choice) {
  return std::ranges::all_of(choice.recipes, [](const Recipe& recipe) {
    return !recipe.calls.empty() && recipe.calls[0].hints_position.has_value();
  });
}

/// The tensors among the weights that a recipe points into.
Runs weights_of(const Recipe& recipe, const WeightSizes& sizes) {
  std::set<std::pair<std::int64_t, std::int64_t>> tensors;
  const auto note = [&](const PointerSlot& slot) {
    if (slot.address.space == Address::Space::Weights)
      tensors.insert(*std::prev(sizes.upper_bound(slot.address.offset)));
  };
  for (const Call& call : recipe.calls) {
    std::ranges::for_each(call.pointers, note);
    std::ranges::for_each(call.maps, note, &MapSlot::pointer);
  }
  Runs runs;
  for (const auto& [offset, bytes] : tensors) {
    runs.push_back(
        {static_cast<unsigned>(offset / kCacheLineBytes), static_cast<unsigned>(ceil_div(bytes, kCacheLineBytes))});
  }
  return runs;
}

/// The longest runs, as far as the list and a share of the cache hold them.
LaunchHints prefetch_of(Runs runs, const gpu::DeviceFacts& facts) {
  // The rest is for the running layer's weights and tensors, and a GPU may keep a line in both halves of its cache.
  constexpr std::size_t kPartOfCache = 4;
  auto lines_left = static_cast<unsigned>(facts.l2_bytes / kPartOfCache / kCacheLineBytes);
  std::ranges::stable_sort(runs, std::greater(), &LaunchHints::Run::lines);
  runs.resize(kernels::kMostPrefetchedRuns);
  LaunchHints hints{};
  for (std::size_t i = 0; i < runs.size(); ++i) {
    hints.prefetches[i] = {runs[i].first_line, std::min(runs[i].lines, lines_left)};
    lines_left -= hints.prefetches[i].lines;
  }
  return hints;
}

void write_prefetch(Call& call, const LaunchHints& hints) {
  const std::size_t position = call.hints_position.value();
  std::memcpy(&call.arguments.at(position), &hints, sizeof hints);
  call.pointers.push_back({position + offsetof(LaunchHints, weights), {Address::Space::Weights}});
}

}  // namespace

void add_weight_prefetches(std::vector<Choice>& plan, const WeightSizes& sizes, const gpu::DeviceFacts& facts) {
  constexpr int kNobody = -1;
  std::vector<Runs> runs(plan.size());
  std::vector<int> last_prefetchers(plan.size(), kNobody);  // Of each layer and those that it waits for.
  for (int layer = 0; layer < std::ssize(plan); ++layer) {
    int prefetcher = kNobody;
    for (const int earlier : plan[layer].layer.after) prefetcher = std::max(prefetcher, last_prefetchers[earlier]);
    const bool can_itself = can_prefetch(plan[layer]);
    last_prefetchers[layer] = can_itself ? layer : prefetcher;
    // A layer that moves more than the cache holds would push them out again.
    if (prefetcher == kNobody || plan[prefetcher].layer.bytes > static_cast<double>(facts.l2_bytes)) {
      prefetcher = can_itself ? layer : kNobody;
    }
    if (prefetcher != kNobody) {
      std::ranges::copy(weights_of(plan[layer].recipes[0], sizes), std::back_inserter(runs[prefetcher]));
    }
  }
  for (std::size_t layer = 0; layer < plan.size(); ++layer) {
    if (runs[layer].empty()) continue;
    const LaunchHints hints = prefetch_of(std::move(runs[layer]), facts);
    for (Recipe& recipe : plan[layer].recipes) write_prefetch(recipe.calls[0], hints);
  }
}

}  // namespace saccade::backends::cuda

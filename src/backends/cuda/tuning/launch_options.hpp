#pragma once

#include <array>
#include <bitset>

#include "backends/cuda/runtime/plan.hpp"

// Ways to launch a recipe that leave its kernel and its results as they are. Each helps some layers and harms others,
// depending on their neighbours, so timing decides.
namespace saccade::backends::cuda {

enum class LaunchOption : std::uint8_t {
  /// Its weights leave the L2 cache first. Where a network's weights do not fit, code and activations then stay.
  StreamsWeights,
  /// It does not prefetch the weights of later layers.
  SkipsPrefetch,
  /// Each block asks for over half of a multiprocessor's shared memory. A kernel that starts while another still runs
  /// otherwise gets two or three blocks on each idle multiprocessor, and none on the rest.
  Spreads,
  /// It starts as soon as the layer before it has, and so has longer to fetch its weights.
  StartsEarly,
};

constexpr std::array kLaunchOptions{LaunchOption::StreamsWeights, LaunchOption::SkipsPrefetch, LaunchOption::Spreads,
                                    LaunchOption::StartsEarly};

/// What has been chosen for a layer.
struct Pick {
  std::size_t recipe = 0;
  std::bitset<kLaunchOptions.size()> options;
  bool is_settled = false;  ///< It is from an earlier build, and is not timed again.

  [[nodiscard]] bool has(LaunchOption option) const { return options[static_cast<std::size_t>(option)]; }
  void toggle(LaunchOption option) { options.flip(static_cast<std::size_t>(option)); }
};

/// The options that have an effect on the recipe are named in its description.
Recipe recipe_of(const Pick& pick, std::span<const Recipe> recipes, const gpu::DeviceFacts& facts);

}  // namespace saccade::backends::cuda

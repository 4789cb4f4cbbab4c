#include "backends/cuda/tuning/kernel_budget.hpp"

#include <algorithm>
#include <queue>

#include "backends/cuda/runtime/timing.hpp"
#include "core/parallel.hpp"
#include "gpu/disk_cache.hpp"

namespace saccade::backends::cuda {
namespace {

/// The share of a layer's time that a poor kernel wastes.
constexpr double kUntunedLoss = 0.4;

/// The share of a layer's remaining loss that is saved by trying the kernel at `rank` in its list.
double promise_of(std::size_t rank) { return 1.2 / (static_cast<double>(rank) + 2); }

/// A greedy cover of the layers by kernels.
class KernelPicker {
 public:
  explicit KernelPicker(std::size_t modules) : uses_(modules), is_picked_(modules) {}

  /// `share` is of the network's time.
  void add_layer(const Choice& choice, double share) {
    std::size_t rank = 0;
    for (const Recipe& recipe : choice.recipes) {
      std::vector<Use>& uses = uses_[recipe.module];
      if (uses.empty() || uses.back().layer != layers_.size()) uses.push_back({layers_.size(), promise_of(rank++)});
    }
    layers_.push_back({share * kUntunedLoss});
  }

  [[nodiscard]] bool is_used(std::size_t module) const { return !uses_[module].empty(); }
  [[nodiscard]] bool is_picked(std::size_t module) const { return is_picked_[module]; }

  void pick(std::size_t module) {
    is_picked_[module] = true;
    for (const Use& use : uses_[module]) {
      layers_[use.layer].loss *= 1 - use.promise;
      layers_[use.layer].has_kernel = true;
    }
  }

  /// A gain only shrinks as others are picked, so it is worked out again only when it comes first.
  void pick_down_to(double least_gain) {
    std::priority_queue<std::pair<double, std::size_t>> queue;
    for (std::size_t module = 0; module < uses_.size(); ++module) {
      if (is_used(module) && !is_picked(module)) queue.emplace(gain_of(module), module);
    }
    const auto lacks_kernel = [&](const Use& use) { return !layers_[use.layer].has_kernel; };
    while (!queue.empty()) {
      const auto [earlier_gain, module] = queue.top();
      queue.pop();
      if (const double gain = gain_of(module); gain < earlier_gain) {
        queue.emplace(gain, module);
      } else if (gain >= least_gain || std::ranges::any_of(uses_[module], lacks_kernel)) {
        pick(module);
      }
    }
  }

 private:
  struct LayerState {
    double loss;
    bool has_kernel = false;
  };
  struct Use {
    std::size_t layer;
    double promise;
  };

  [[nodiscard]] double gain_of(std::size_t module) const {
    double gain = 0;
    for (const Use& use : uses_[module]) gain += layers_[use.layer].loss * use.promise;
    return gain;
  }

  std::vector<LayerState> layers_;
  std::vector<std::vector<Use>> uses_;
  std::vector<bool> is_picked_;
};

}  // namespace

void keep_worthwhile_recipes(std::vector<std::vector<Choice>>& plans, const KernelAssets& assets,
                             const gpu::DeviceFacts& facts, Precision precision, double least_gain) {
  const std::vector<gpu::Source>& sources = assets.sources();
  KernelPicker picker(sources.size());
  const auto time_of = [&](const Choice& choice) {
    return kLeastLayerMicroseconds + roofline_microseconds(choice.layer, facts, precision);
  };
  for (const std::vector<Choice>& plan : plans) {
    // Most runs are of one item or of the largest batch, so the plans between count as one more.
    const bool is_between = &plan != &plans.front() && &plan != &plans.back();
    const double weight = is_between ? 1 / (static_cast<double>(plans.size()) - 2) : 1;
    double total = 0;
    for (const Choice& choice : plan) total += time_of(choice);
    for (const Choice& choice : plan) picker.add_layer(choice, weight * time_of(choice) / total);
  }

  std::vector<char> is_free(sources.size());
  parallel_for(sources.size(), [&](std::size_t module) {
    is_free[module] = static_cast<char>(picker.is_used(module) && gpu::is_compiled(sources[module], facts));
  });
  for (std::size_t module = 0; module < sources.size(); ++module) {
    if (is_free[module] != 0) picker.pick(module);
  }
  picker.pick_down_to(least_gain * static_cast<double>(std::min<std::size_t>(plans.size(), 3)));

  for (std::vector<Choice>& plan : plans) {
    for (Choice& choice : plan) {
      std::erase_if(choice.recipes, [&](const Recipe& recipe) { return !picker.is_picked(recipe.module); });
    }
  }
}

}  // namespace saccade::backends::cuda

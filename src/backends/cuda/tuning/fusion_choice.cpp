#include "backends/cuda/tuning/fusion_choice.hpp"

#include <algorithm>
#include <span>

namespace saccade::backends::cuda {
namespace {

class FusionPacker {
 public:
  FusionPacker(std::size_t steps, const std::vector<std::pair<double, graph::Fusion>>& scored)
      : scored_(scored), is_taken_(steps), of_step_(steps) {
    for (std::size_t fusion = 0; fusion < scored.size(); ++fusion) {
      for (const int step : steps_of(fusion)) of_step_[step].push_back(fusion);
    }
  }

  /// Takes each in turn that still fits. A long one has the gains of its parts in its own, and so comes before them
  /// even where they gain more together. So each then has to beat all that could have its steps.
  std::vector<std::size_t> pack() {
    std::vector<std::size_t> greedy;
    for (std::size_t fusion = 0; fusion < scored_.size(); ++fusion) {
      if (!fits(fusion)) continue;
      mark(fusion, true);
      greedy.push_back(fusion);
    }
    std::vector<std::size_t> chosen;
    for (const std::size_t fusion : greedy) {
      mark(fusion, false);
      Packing best = best_for(steps_of(fusion));
      if (best.score <= scored_[fusion].first) best.fusions = {fusion};
      for (const std::size_t winner : best.fusions) {
        mark(winner, true);
        chosen.push_back(winner);
      }
    }
    return chosen;
  }

 private:
  struct Packing {
    double score = 0;
    std::vector<std::size_t> fusions;
  };

  [[nodiscard]] std::span<const int> steps_of(std::size_t fusion) const { return scored_[fusion].second.steps; }
  [[nodiscard]] bool fits(std::size_t fusion) const {
    return std::ranges::none_of(steps_of(fusion), [&](int step) { return is_taken_[step]; });
  }
  void mark(std::size_t fusion, bool is_taken) {
    for (const int step : steps_of(fusion)) is_taken_[step] = is_taken;
  }

  /// Of the fusions that have one of these steps. It tries all, since a fusion has few steps.
  Packing best_for(std::span<const int> steps) {
    if (steps.empty()) return {};
    Packing best = best_for(steps.subspan(1));
    for (const std::size_t fusion : of_step_[steps[0]]) {
      if (!fits(fusion)) continue;
      mark(fusion, true);
      Packing rival = best_for(steps.subspan(1));
      mark(fusion, false);
      rival.score += scored_[fusion].first;
      rival.fusions.push_back(fusion);
      if (rival.score > best.score) best = std::move(rival);
    }
    return best;
  }

  const std::vector<std::pair<double, graph::Fusion>>& scored_;
  std::vector<bool> is_taken_;
  std::vector<std::vector<std::size_t>> of_step_;
};

}  // namespace

std::vector<graph::Fusion> best_fusions(const graph::Schedule& schedule,
                                        std::vector<std::pair<double, graph::Fusion>> scored) {
  std::erase_if(scored, [](const auto& entry) { return entry.first <= 0; });
  std::ranges::stable_sort(scored, std::greater(), [](const auto& entry) { return entry.first; });
  std::vector<graph::Fusion> chosen;
  for (const std::size_t fusion : FusionPacker(schedule.steps.size(), scored).pack()) {
    chosen.push_back(std::move(scored[fusion].second));
  }
  return chosen;
}

}  // namespace saccade::backends::cuda

#include "backends/cuda/tuning/fusion_choice.hpp"

#include <gmock/gmock.h>

#include <numeric>
#include <random>

namespace saccade::backends::cuda {
namespace {

using Steps = std::vector<int>;
using Scored = std::vector<std::pair<double, graph::Fusion>>;

constexpr int kSteps = 24;

std::vector<Steps> chosen_from(const Scored& scored) {
  std::vector<Steps> chosen;
  for (const graph::Fusion& fusion : best_fusions({.steps = std::vector<graph::Step>(kSteps)}, scored)) {
    chosen.push_back(fusion.steps);
  }
  return chosen;
}

TEST(FusionChoice, TwoPartsBeatTheWholeOnlyIfTheyGainMoreTogether) {
  Scored scored{{100, {{0, 1}}}, {90, {{2, 3}}}, {150, {{0, 1, 2}}}, {180, {{0, 1, 2, 3}}}};
  EXPECT_THAT(chosen_from(scored), testing::UnorderedElementsAre(Steps{0, 1}, Steps{2, 3}));
  scored.back().first = 200;
  EXPECT_THAT(chosen_from(scored), testing::ElementsAre(Steps{0, 1, 2, 3}));
}

TEST(FusionChoice, LeavesWhatGainsNothing) {
  EXPECT_THAT(chosen_from({{0, {{0, 1}}}, {-1, {{2, 3}}}}), testing::IsEmpty());
}

TEST(FusionChoice, NeverTakesAStepTwice) {
  for (unsigned seed = 1; seed <= 200; ++seed) {
    std::minstd_rand random(seed);
    Scored scored;
    for (int i = 0; i < 40; ++i) {
      Steps steps(2 + random() % 4);
      std::iota(steps.begin(), steps.end(), random() % (kSteps - steps.size()));
      scored.emplace_back(1 + random() % 100, graph::Fusion{steps});
    }
    std::vector<int> uses(kSteps);
    for (const Steps& steps : chosen_from(scored)) {
      for (const int step : steps) ++uses[step];
    }
    EXPECT_EQ(std::ranges::max(uses), 1) << "seed " << seed;
  }
}

}  // namespace
}  // namespace saccade::backends::cuda

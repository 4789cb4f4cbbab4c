#include "backends/cuda/tuning/tuning.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <map>
#include <numeric>

#include "backends/cuda/runtime/timing.hpp"

namespace saccade::backends::cuda {
namespace {

/// Up to this time, much of a layer is its start and its end, which overlap those of its neighbours.
constexpr double kShortLayerMicroseconds = 8;

int blocks_of(const Recipe& recipe) { return static_cast<int>(recipe.calls.at(0).grid[0]); }

std::vector<std::size_t> fastest_first(const std::vector<double>& times) {
  std::vector<std::size_t> order(times.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t i) { return times[i]; });
  return order;
}

/// Gives the number of the fastest of `count` rivals, or 0 unless that one clearly beats the first. Among many, one is
/// the fastest by luck, so the best meet again in a final. Where a graph lies in memory is part of that luck, so the
/// final has new ones.
std::size_t run_contest(std::size_t count, const std::function<gpu::Graph(std::size_t)>& record,
                        const gpu::Stream& stream, Effort effort) {
  constexpr std::size_t kMostFinalists = 3;
  // The mean times of two sets of graphs of the same kernels differ by this much.
  constexpr double kNoiseMicroseconds = 0.15;
  constexpr double kNoiseShare = 0.001;
  const bool is_full = effort == Effort::Full;
  const int tries = is_full ? 2 : 1;
  const std::size_t copies = is_full ? 5 : 2;
  std::vector<gpu::Graph> graphs;
  for (std::size_t rival = 0; rival < count; ++rival) graphs.push_back(record(rival));
  const std::vector<double> heat = time_graphs(graphs, stream, tries);
  const double noise = std::max(kNoiseMicroseconds, kNoiseShare * heat[0]);
  std::vector<std::size_t> finalists{0};
  for (const std::size_t rival : fastest_first(heat)) {
    const bool has_chance = heat[rival] < heat[0] + (is_full ? 2 * noise : -noise);
    if (rival != 0 && has_chance && finalists.size() < kMostFinalists) finalists.push_back(rival);
  }
  if (finalists.size() == 1) return 0;

  graphs.clear();
  for (std::size_t i = 0; i < copies * finalists.size(); ++i) graphs.push_back(record(finalists[i % finalists.size()]));
  const std::vector<double> times = time_graphs(graphs, stream, 2);
  std::vector<double> means(finalists.size());
  for (std::size_t i = 0; i < times.size(); ++i) means[i % means.size()] += times[i] / static_cast<double>(copies);
  means[0] -= noise;
  return finalists[fastest_first(means)[0]];
}

/// Of the layers that `layer` waits for; -1 if there is none.
int last_to_end(const Layer& layer, const std::vector<double>& ends) {
  return layer.after.empty() ? -1 : std::ranges::max(layer.after, {}, [&](int earlier) { return ends[earlier]; });
}

/// When each layer would end, if branches did not slow each other.
std::vector<double> earliest_ends(const std::vector<Layer>& layers, const std::vector<double>& times) {
  std::vector<double> ends(layers.size());
  for (std::size_t i = 0; i < layers.size(); ++i) {
    const int earlier = last_to_end(layers[i], ends);
    ends[i] = times[i] + (earlier < 0 ? 0 : ends[earlier]);
  }
  return ends;
}

/// Whether each layer lies on the path through the network that takes longest.
std::vector<bool> critical_path(const std::vector<Layer>& layers, const std::vector<double>& ends) {
  std::vector<bool> is_on_path(layers.size());
  for (auto i = std::ranges::max_element(ends) - ends.begin(); i >= 0; i = last_to_end(layers[i], ends)) {
    is_on_path[i] = true;
  }
  return is_on_path;
}

class Tuner {
 public:
  Tuner(Plan& plan, const std::vector<Choice>& choices, std::vector<Pick>& picks, const Binding& binding,
        Precision precision, Effort effort)
      : plan_(plan),
        choices_(choices),
        picks_(picks),
        binding_(binding),
        facts_(binding.device.facts()),
        effort_(effort),
        stream_(binding.device),
        run_order_(whole()),
        shortlists_(choices.size()) {
    for (std::size_t layer = 0; layer < choices.size(); ++layer) {
      plan_.layers.push_back(choices[layer].layer);
      use(layer, picks[layer]);
      times_.push_back(kLeastLayerMicroseconds + roofline_microseconds(choices[layer].layer, facts_, precision));
      if (!picks[layer].is_settled) open_layers_.push_back(layer);
    }
  }

  void tune() {
    if (choices_.empty()) return;
    // This fills the arena with likely values: zeros would draw less power, and so run faster.
    if (!open_layers_.empty()) time_graphs({binding_.graph_of(plan_)}, stream_, 1);
    const std::vector<Layers> kinds = group_layers(false);
    for (const Layers& kind : kinds) time_alone(kind);
    for (const LaunchOption option : kLaunchOptions) keep_best(open_layers_, {toggling(option)}, whole());
    arrange();
    if (effort_ != Effort::Least) {
      for (const Layers& kind : kinds) refine(kind);
    }
    if (effort_ == Effort::Full) {
      for (const Layers& layers : group_layers(true)) refine(layers);
      arrange();
    }
    plan_.microseconds = time_graphs({binding_.graph_of(plan_)}, stream_, 2)[0];
  }

 private:
  using Layers = std::vector<std::size_t>;
  using Change = std::function<void(Pick&)>;

  static Change toggling(LaunchOption option) {
    return [option](Pick& pick) { pick.toggle(option); };
  }

  /// The open layers that have the same work and the same recipes.
  [[nodiscard]] std::vector<Layers> group_layers(bool by_neighbours) const {
    std::map<std::string, std::size_t> numbers;
    std::vector<Layers> groups;
    for (const std::size_t layer : open_layers_) {
      const Choice& choice = choices_[layer];
      std::string signature = choice.layer.work + (by_neighbours ? neighbours_of(choices_, layer) : "");
      for (const Recipe& recipe : choice.recipes) signature += fmt::format(" {} {}", recipe.module, recipe.description);
      const auto [entry, is_new] = numbers.try_emplace(signature, groups.size());
      (is_new ? groups.emplace_back() : groups[entry->second]).push_back(layer);
    }
    return groups;
  }

  /// Picks the fastest recipe, and shortlists those that may beat it among other layers.
  void time_alone(const Layers& kind) {
    // On half of the GPU, a short recipe that is nearly twice as slow alone can still win.
    constexpr double kMostSlowdown = 2;
    constexpr double kMostSlowdownIfLong = 1.25;
    const std::vector<Recipe>& recipes = choices_[kind[0]].recipes;
    if (recipes.size() == 1) return;
    // Enough to make the launch of their graph a small part of the time.
    const double estimate = times_[kind[0]];
    const int runs = estimate < kShortLayerMicroseconds ? 12 : estimate < 50 ? 4 : 2;
    const std::vector<double> times = time_recipes(binding_, recipes, stream_, runs);
    std::vector<std::size_t> shortlist = fastest_first(times);
    const double best = times[shortlist[0]];
    std::erase_if(shortlist, [&](std::size_t recipe) {
      const bool leaves_room = blocks_of(recipes[recipe]) < facts_.multiprocessors;
      return times[recipe] > best * (leaves_room ? kMostSlowdown : kMostSlowdownIfLong);
    });
    // More seldom change the winner.
    const std::ptrdiff_t most = std::min<std::ptrdiff_t>(std::ssize(shortlist), effort_ == Effort::Full ? 10 : 6);
    if (best > kShortLayerMicroseconds && most > 1) {
      // The last place goes to one that lets two branches run side by side, though it is among the slowest alone.
      std::stable_partition(shortlist.begin() + most - 1, shortlist.end(),
                            [&](std::size_t recipe) { return takes_half(recipes[recipe]); });
    }
    shortlist.resize(most);
    for (const std::size_t layer : kind) {
      use(layer, {shortlist[0]});
      shortlists_[layer] = shortlist;
      times_[layer] = best;
    }
  }

  [[nodiscard]] bool takes_half(const Recipe& recipe) const { return 2 * blocks_of(recipe) <= facts_.multiprocessors; }

  /// A stretch of long layers is a few, and its ends cut through branches. That misjudges recipes for half of the GPU,
  /// so layers that weigh much are timed in the whole network. They are few enough to keep tuning linear.
  [[nodiscard]] Layers stretch_for(const Layers& layers) const {
    constexpr double kLeastShare = 0.05;
    const std::size_t layer = layers[0];
    const auto is_half = [&](std::size_t recipe) { return takes_half(choices_[layer].recipes[recipe]); };
    const bool needs_whole =
        times_[layer] > kShortLayerMicroseconds && std::ranges::any_of(shortlists_[layer], is_half) &&
        times_[layer] * static_cast<double>(layers.size()) > kLeastShare * std::reduce(times_.begin(), times_.end());
    return needs_whole ? whole() : around(layer);
  }

  void refine(const Layers& layers) {
    std::vector<Change> changes;
    for (const std::size_t recipe : shortlists_[layers[0]])
      changes.emplace_back([=](Pick& pick) { pick.recipe = recipe; });
    const Layers stretch = stretch_for(layers);
    if (effort_ == Effort::Full) {
      keep_best(layers, changes, stretch);
      changes.clear();
      std::ranges::transform(kLaunchOptions, std::back_inserter(changes), toggling);
    } else if (changes.size() > 1) {
      changes.push_back(toggling(LaunchOption::Spreads));
    }
    keep_best(layers, changes, stretch);
  }

  /// Makes one of the changes to all of the layers, if that speeds the stretch up.
  void keep_best(const Layers& layers, const std::vector<Change>& changes, const Layers& stretch) {
    std::vector<Pick> before;
    for (const std::size_t layer : layers) before.push_back(picks_[layer]);
    // Gives what tells the outcome from another.
    const auto apply = [&](const Change& change) {
      std::string outcome;
      for (std::size_t i = 0; i < layers.size(); ++i) {
        Pick pick = before[i];
        if (change) change(pick);
        use(layers[i], pick);
        outcome += fmt::format("{} {}\n", pick.recipe, plan_.layers[layers[i]].recipe.description);
      }
      return outcome;
    };
    std::vector<Change> rivals{nullptr};
    const std::string unchanged = apply(nullptr);
    std::ranges::copy_if(changes, std::back_inserter(rivals),
                         [&](const Change& change) { return apply(change) != unchanged; });
    const auto record_rival = [&](std::size_t rival) {
      apply(rivals[rival]);
      return record(stretch);
    };
    apply(rivals[rivals.size() == 1 ? 0 : run_contest(rivals.size(), record_rival, stream_, effort_)]);
  }

  /// Chooses between one chain, branches side by side, and branches that give way to the critical path.
  void arrange() {
    enum Arrangement : std::uint8_t { Branches, UrgentPath, Chain };
    const std::vector<double> ends = earliest_ends(plan_.layers, times_);
    const std::vector<bool> is_critical = critical_path(plan_.layers, ends);
    if (std::ranges::count(is_critical, false) == 0) return;
    const auto apply = [&](std::size_t arrangement) {
      plan_.is_chain = arrangement == Chain;
      for (std::size_t i = 0; i < is_critical.size(); ++i) {
        plan_.layers[i].is_urgent = arrangement == UrgentPath && is_critical[i];
      }
    };
    std::vector<std::size_t> order{Branches, UrgentPath, Chain};
    std::swap(order[0], order[arrangement_]);
    const auto record_rival = [&](std::size_t rival) {
      apply(order[rival]);
      return binding_.graph_of(plan_);
    };
    arrangement_ = order[run_contest(order.size(), record_rival, stream_, effort_)];
    apply(arrangement_);
    run_order_ = plan_.is_chain ? whole() : fastest_first(ends);
  }

  void use(std::size_t layer, const Pick& pick) {
    picks_[layer] = pick;
    plan_.layers[layer].recipe = recipe_of(pick, choices_[layer].recipes, facts_);
  }

  [[nodiscard]] Layers whole() const {
    Layers layers(choices_.size());
    std::iota(layers.begin(), layers.end(), 0);
    return layers;
  }

  /// The layers among which one is timed, in rising order. Their limits keep tuning linear in the network's length.
  [[nodiscard]] Layers around(std::size_t layer) const {
    // The first is enough for a detector's head, whose branches run beside layers far before them. The second takes
    // half the time, and on a first use its picks are as good.
    const int most_layers = effort_ == Effort::Full ? 72 : 24;
    // Long layers fill the GPU, and feel only their nearest neighbours.
    constexpr double kMostLongMicroseconds = 120;
    auto first = std::ranges::find(run_order_, layer);
    auto end = first + 1;
    double long_time = 0;
    const auto add = [&](std::size_t one) { long_time += times_[one] > kShortLayerMicroseconds ? times_[one] : 0; };
    while (end - first < std::min<int>(most_layers, std::ssize(run_order_)) && long_time < kMostLongMicroseconds) {
      if (first != run_order_.begin()) add(*--first);
      if (end != run_order_.end()) add(*end++);
    }
    Layers stretch(first, end);
    std::ranges::sort(stretch);
    return stretch;
  }

  [[nodiscard]] gpu::Graph record(const Layers& stretch) const {
    Plan part{.is_chain = plan_.is_chain};
    for (const std::size_t layer : stretch) {
      std::vector<int>& after = part.layers.emplace_back(plan_.layers[layer]).after;
      std::erase_if(after, [&](std::size_t earlier) { return !std::ranges::binary_search(stretch, earlier); });
      for (int& earlier : after) {
        earlier = static_cast<int>(std::ranges::lower_bound(stretch, std::size_t(earlier)) - stretch.begin());
      }
    }
    return binding_.graph_of(part);
  }

  Plan& plan_;
  const std::vector<Choice>& choices_;
  std::vector<Pick>& picks_;
  const Binding& binding_;
  const gpu::DeviceFacts& facts_;
  Effort effort_;
  gpu::Stream stream_;
  Layers open_layers_;
  std::size_t arrangement_ = 0;
  /// As they end. A model lists one branch after the other, but their layers share the GPU.
  Layers run_order_;
  // For each layer.
  std::vector<double> times_;  ///< Alone, or else an estimate.
  std::vector<std::vector<std::size_t>> shortlists_;
};

}  // namespace

void tune_plan(Plan& plan, const std::vector<Choice>& choices, std::vector<Pick>& picks, const Binding& binding,
               Precision precision, Effort effort) {
  Tuner(plan, choices, picks, binding, precision, effort).tune();
}

std::string neighbours_of(const std::vector<Choice>& choices, std::size_t layer) {
  return fmt::format(" between {} and {}", layer > 0 ? choices[layer - 1].layer.work : "",
                     layer + 1 < choices.size() ? choices[layer + 1].layer.work : "");
}

}  // namespace saccade::backends::cuda

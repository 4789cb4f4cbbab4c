#include "graph/schedule/fusions.hpp"

#include <algorithm>

#include "core/numeric.hpp"
#include "graph/analysis/formulas.hpp"
#include "graph/joined_names.hpp"
#include "graph/schedule/patterns.hpp"

namespace saccade::graph {
namespace {

constexpr std::size_t kMostChainedGemms = 3;
/// A 7x7 window. A thread of a PatchStep does a whole reduction.
constexpr std::int64_t kMostTermsInPatch = 49;
constexpr std::size_t kMostOperandsInPatch = 7;
constexpr std::int64_t kLongestStrideInPatch = 2;
/// The sums of smaller strips would be a good part of what a SqueezeStep writes.
constexpr std::int64_t kLeastStripPixels = 24;

View without_storage(View view) {
  view.storage = -1;
  return view;
}

/// Whether its elements have at most 16 bits, and its channels fill whole runs of so many bytes.
bool fills_runs(const View& pixels, std::int64_t bytes) {
  const auto element = static_cast<std::int64_t>(size_of(pixels.dtype));
  return element <= 2 && pixels.shape[3] * element % bytes == 0;
}

bool suits_patch(const MapStep& step) {
  const auto is_short = [](const Expr& x) {
    return extent_of_reduction(x) <= kMostTermsInPatch && std::ranges::count(x->free_variables, 3) > 0;
  };
  const std::vector<Expr> reductions = reductions_in(step.body);
  return step.operands.size() <= kMostOperandsInPatch && reductions.size() <= 1 &&
         std::ranges::all_of(reductions, is_short);
}

/// Gives whether the pool, a pyramid of one level, could join.
bool add_level(PyramidStep& pyramid, const PyramidStep& pool) {
  std::vector<PyramidStep::Level>& levels = pyramid.levels;
  const auto source =
      std::ranges::find_if(levels, [&](const auto& level) { return are_alike(level.result, pool.input); });
  if (levels.size() == kMostDestinations || (source == levels.end() && !are_alike(pyramid.input, pool.input)))
    return false;
  levels.push_back({pool.levels[0].result, pool.levels[0].reach + (source == levels.end() ? 0 : source->reach)});
  std::ranges::stable_sort(levels, {}, &PyramidStep::Level::reach);
  return true;
}

/// A step that has been taken apart, and its number.
template <typename Work>
struct Numbered {
  int number;
  Work work;
};

class FusionFinder {
 public:
  FusionFinder(Schedule& schedule, bool on_wgmma)
      : steps_(schedule.steps),
        storages_(schedule.storages),
        on_wgmma_(on_wgmma),
        readers_(storages_.size()),
        writers_(storages_.size()) {
    for (int number = 0; number < std::ssize(steps_); ++number) {
      for_each_view(steps_[number], [&](const View& view, bool is_written) {
        (is_written ? writers_ : readers_)[view.storage].push_back(number);
      });
    }
  }

  std::vector<Fusion> find() && {
    for (int number = 0; number < std::ssize(steps_); ++number) {
      if (const GemmStep* gemm = plain_gemm(number)) find_around(number, *gemm);
      if (const auto* map = std::get_if<MapStep>(&steps_[number].work)) find_squeeze(number, *map);
    }
    find_pyramids();
    return std::move(fusions_);
  }

 private:
  /// A kernel holds its input's channels in words.
  [[nodiscard]] const GemmStep* plain_gemm(int number) const {
    const auto* gemm = std::get_if<GemmStep>(&steps_[number].work);
    return gemm != nullptr && gemm->weights && gemm->groups == 1 && fills_runs(gemm->input, 4) ? gemm : nullptr;
  }

  /// Whether a result serves one reader, and nothing else.
  [[nodiscard]] bool is_private(const View& view) const {
    return storages_[view.storage].kind == Storage::Kind::Arena && readers_[view.storage].size() == 1 &&
           writers_[view.storage].size() == 1;
  }

  /// Whether the steps can all run when the last does: no other step in between needs their results.
  [[nodiscard]] bool can_wait(const std::vector<int>& numbers) const {
    bool is_needed = false;
    for (const int number : numbers) {
      for_each_view(steps_[number], [&](const View& view, bool is_written) {
        is_needed = is_needed ||
                    (is_written && std::ranges::any_of(readers_[view.storage], [&](int reader) {
                       return reader > number && reader < numbers.back() && std::ranges::count(numbers, reader) == 0;
                     }));
      });
    }
    return !is_needed;
  }

  void add(std::vector<int> numbers, decltype(Step::work) work) {
    if (!can_wait(numbers)) return;
    std::string name = steps_[numbers[0]].name;
    for (std::size_t i = 1; i < numbers.size(); ++i) name.append(kChainJoint).append(steps_[numbers[i]].name);
    fusions_.push_back({std::move(numbers), {std::move(name), std::move(work)}});
  }

  [[nodiscard]] std::optional<Numbered<MapStep>> map_before(const GemmStep& gemm) const {
    if (!is_private(gemm.input) || !fills_runs(gemm.input, 16)) return std::nullopt;
    const int number = writers_[gemm.input.storage][0];
    const auto* map = std::get_if<MapStep>(&steps_[number].work);
    std::optional<MapStep> pixels = map != nullptr ? writing_pixels(*map, gemm.input) : std::nullopt;
    if (!pixels) return std::nullopt;
    return Numbered<MapStep>{number, *std::move(pixels)};
  }

  [[nodiscard]] std::optional<Numbered<Sliding>> map_after(const GemmStep& gemm) const {
    const View& result = gemm.destinations[0];
    if (gemm.destinations.size() > 1 || !is_private(result)) return std::nullopt;
    const int number = readers_[result.storage][0];
    const auto* map = std::get_if<MapStep>(&steps_[number].work);
    std::optional<Sliding> sliding = map != nullptr ? as_sliding(*map, result.storage) : std::nullopt;
    if (!sliding || !are_alike(sliding->step.operands[0], result)) return std::nullopt;
    return Numbered<Sliding>{number, *std::move(sliding)};
  }

  [[nodiscard]] std::optional<GemmStep> with_prologue(GemmStep gemm, const MapStep& map) const {
    if (!gemm.is_pointwise() || gemm.input.quantisation) return std::nullopt;
    if (auto norm = as_layer_norm(map, storages_)) {
      std::tie(gemm.input, gemm.norm) = std::pair(std::move(norm->input), std::move(norm->mapping));
    } else if (auto formula = as_elementwise(map)) {
      std::tie(gemm.input, gemm.prologue) = std::pair(std::move(formula->input), std::move(formula->mapping));
    } else {
      return std::nullopt;
    }
    return gemm;
  }

  void find_around(int number, const GemmStep& gemm) {
    std::optional<Numbered<MapStep>> before = map_before(gemm);
    if (on_wgmma_) {
      find_chains({number}, gemm);
      if (const std::optional<GemmStep> fused = before ? with_prologue(gemm, before->work) : std::nullopt) {
        add({before->number, number}, *fused);
        find_chains({before->number, number}, *fused);
        before.reset();
      }
    }
    if (const std::optional<Numbered<Sliding>> after = map_after(gemm)) find_pool(number, gemm, *after);
    if (gemm.window.stride != Window().stride || gemm.window.dilation != Window().dilation ||
        !fills_runs(gemm.input, 16))
      return;
    const MapStep copy{load(0, gemm.input.value_dtype(), axis_variables(gemm.input.shape)), {gemm.input}, gemm.input};
    find_patches({number}, {copy, {gemm}});
    if (before && suits_patch(before->work)) find_patches({before->number, number}, {before->work, {gemm}});
  }

  /// The only reader of a result, if that is a GEMM that can take it from a patch; else -1.
  [[nodiscard]] int follower_in_patch(const GemmStep& gemm) const {
    const View& result = gemm.destinations[0];
    if (gemm.destinations.size() > 1 || !is_private(result) || !fills_runs(result, 16)) return -1;
    const int reader = readers_[result.storage][0];
    const GemmStep* follower = plain_gemm(reader);
    const bool fits = follower != nullptr && are_alike(follower->input, result) &&
                      follower->window.dilation == Window().dilation &&
                      std::ranges::max(follower->window.stride) <= kLongestStrideInPatch;
    return fits ? reader : -1;
  }

  /// Adds a patch of one GEMM and those that go on from it, each with and without a drain.
  void find_patches(std::vector<int> numbers, PatchStep patch) {
    patch.fill.result = patch.gemms[0].input = without_storage(patch.gemms[0].input);
    const bool only_copies = numbers.size() == 1;
    while (true) {
      if (numbers.size() > 1) add(numbers, patch);
      add_with_drain(numbers, patch);
      const int next = follower_in_patch(patch.gemms.back());
      if (next < 0 || patch.gemms.size() == kMostChainedGemms) return;
      // A chain does those on faster instructions.
      if (on_wgmma_ && only_copies && plain_gemm(next)->is_pointwise()) return;
      patch.gemms.back().destinations.clear();
      View& input = patch.gemms.emplace_back(*plain_gemm(next)).input;
      input = without_storage(input);
      numbers.push_back(next);
    }
  }

  void add_with_drain(std::vector<int> numbers, PatchStep patch) {
    GemmStep& last = patch.gemms.back();
    const std::optional<Numbered<Sliding>> after = map_after(last);
    const View& result = last.destinations[0];
    if (!after || !suits_patch(after->work.step) || !fills_runs(result, kOctet * size_of(result.dtype))) return;
    numbers.push_back(after->number);
    std::tie(patch.drain, patch.drain_window) = std::pair(after->work.step, after->work.window);
    patch.drain->operands[0] = without_storage(result);
    last.destinations.clear();
    add(std::move(numbers), std::move(patch));
  }

  void find_pool(int number, GemmStep gemm, const Numbered<Sliding>& after) {
    const View& result = after.work.step.result;
    if (after.work.window != Window{.size = {2, 2}, .stride = {2, 2}} || !is_max_pool(after.work) ||
        !gemm.epilogue.operands.empty() || result.shape[1] != gemm.shape[1] / 2 ||
        result.shape[2] != gemm.shape[2] / 2) {
      return;
    }
    gemm.destinations = {result};
    gemm.pools = true;
    add({number, after.number}, std::move(gemm));
  }

  /// The first pointwise GEMM that reads all of a result, or -1.
  [[nodiscard]] int follower_of(const View& result) const {
    for (const int reader : readers_[result.storage]) {
      const GemmStep* gemm = plain_gemm(reader);
      if (gemm != nullptr && gemm->is_pointwise() && are_alike(gemm->input, result)) return reader;
    }
    return -1;
  }

  void find_chains(std::vector<int> numbers, const GemmStep& first) {
    ChainStep chain{{first}};
    std::vector<int> written;
    while (chain.gemms.size() < kMostChainedGemms) {
      std::vector<View>& destinations = chain.gemms.back().destinations;
      const int next = follower_of(destinations[0]);
      if (next < 0) return;
      GemmStep follower = *plain_gemm(next);
      // A kernel cannot count on reading what it has just stored.
      for (const View& view : destinations) written.push_back(view.storage);
      const auto is_written = [&](const View& view) { return std::ranges::count(written, view.storage) > 0; };
      if (std::ranges::any_of(follower.epilogue.operands, is_written)) return;
      if (is_private(destinations[0])) destinations.erase(destinations.begin());
      follower.input = without_storage(follower.input);
      chain.gemms.push_back(std::move(follower));
      numbers.push_back(next);
      add(numbers, chain);
    }
  }

  void find_squeeze(int number, const MapStep& map) {
    const std::optional<Depthwise> depthwise = as_depthwise(map);
    if (!depthwise) return;
    for (const int reader : readers_[map.result.storage]) {
      const auto* pool = std::get_if<MapStep>(&steps_[reader].work);
      const std::optional<View> means = pool != nullptr ? as_means_of(*pool, depthwise->result) : std::nullopt;
      if (!means) continue;
      const Shape& shape = depthwise->result.shape;
      const std::int64_t count = element_count(means->shape) * ceil_div(shape[1] * shape[2], kLeastStripPixels);
      const View scratch{static_cast<int>(storages_.size()), DType::Float32, {count}, {1}};
      storages_.push_back({.bytes = static_cast<std::int64_t>(scratch.bytes())});
      return add({number, reader}, SqueezeStep{map, *means, scratch});
    }
  }

  /// Each pool joins the latest pyramid, if it reads what that reads or writes.
  void find_pyramids() {
    std::vector<std::pair<std::vector<int>, PyramidStep>> pyramids;
    for (int number = 0; number < std::ssize(steps_); ++number) {
      const auto* map = std::get_if<MapStep>(&steps_[number].work);
      const std::optional<PyramidStep> pool = map != nullptr ? as_pyramid(*map) : std::nullopt;
      if (!pool || !fills_runs(pool->input, 16)) continue;
      if (pyramids.empty() || !add_level(pyramids.back().second, *pool)) pyramids.push_back({{}, *pool});
      pyramids.back().first.push_back(number);
    }
    for (auto& [numbers, pyramid] : pyramids) {
      if (numbers.size() > 1) add(std::move(numbers), std::move(pyramid));
    }
  }

  const std::vector<Step>& steps_;
  std::vector<Storage>& storages_;
  bool on_wgmma_;
  // For each storage, a step for each of its views.
  std::vector<std::vector<int>> readers_;
  std::vector<std::vector<int>> writers_;
  std::vector<Fusion> fusions_;
};

}  // namespace

std::vector<Fusion> find_fusions(Schedule& schedule, bool on_wgmma) { return FusionFinder(schedule, on_wgmma).find(); }

void fuse(Schedule& schedule, const std::vector<Fusion>& fusions) {
  if (fusions.empty()) return;
  std::vector<bool> is_gone(schedule.steps.size());
  for (const Fusion& fusion : fusions) {
    for (const int number : fusion.steps) is_gone[number] = number != fusion.steps.back();
    schedule.steps[fusion.steps.back()] = fusion.fused;
  }
  std::vector<Step> steps;
  for (std::size_t number = 0; number < is_gone.size(); ++number) {
    if (!is_gone[number]) steps.push_back(std::move(schedule.steps[number]));
  }
  schedule.steps = std::move(steps);
  plan_memory(schedule, true);
}

}  // namespace saccade::graph

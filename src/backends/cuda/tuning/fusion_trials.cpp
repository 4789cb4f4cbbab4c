#include "backends/cuda/tuning/fusion_trials.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <random>

#include "backends/cuda/runtime/timing.hpp"
#include "backends/cuda/target.hpp"
#include "backends/cuda/tuning/compilation.hpp"
#include "backends/cuda/tuning/fusion_choice.hpp"
#include "backends/cuda/tuning/timing_cache.hpp"
#include "core/error.hpp"
#include "core/hash.hpp"
#include "core/numeric.hpp"
#include "core/parallel.hpp"
#include "core/parse_whole.hpp"
#include "core/trace.hpp"
#include "gpu/disk_cache.hpp"
#include "graph/schedule/fusions.hpp"

namespace saccade::backends::cuda {
namespace {

std::string_view fusion_setting() {
  const char* given = std::getenv("SACCADE_CUDA_FUSIONS");
  const std::string_view setting = given != nullptr ? given : "";
  if (!setting.empty() && setting != "none" && setting != "longest" && setting != "shortest") {
    fail("SACCADE_CUDA_FUSIONS must be none, longest, shortest or empty, not '{}'", setting);
  }
  return setting;
}

/// Equal for steps that take the same time.
std::string signature_of(const graph::Step& step) {
  std::string signature = std::to_string(step.work.index());
  for_each_view(step, [&](const graph::View& view, bool) {
    signature += fmt::format(" {}{}{}", name_of(view.dtype), view.shape, view.strides);
  });
  for (const graph::Expr& formula : formulas_of(step)) signature += fmt::format(" {}", formula->hash);
  if (const auto* gemm = std::get_if<graph::GemmStep>(&step.work)) {
    signature += fmt::format(" {}{}{}", gemm->window.size, gemm->window.stride, gemm->window.dilation);
  }
  return signature;
}

double moving_microseconds(const graph::Step& step, const gpu::DeviceFacts& facts) {
  return kLeastLayerMicroseconds + 1e6 * bytes_moved_by(step) / facts.memory_bytes_per_second;
}

/// None where the weights do not fit the fused form's type.
Choice choice_if_possible(const CodegenContext& context, const graph::Step& step) try {
  return choice_for(context, step);
} catch (const Error&) {
  return {};
}

bool has_recipe(const graph::Schedule& schedule, const graph::Step& step, const Target& target) {
  KernelAssets unused;
  return !choice_if_possible({target, schedule, unused}, step).recipes.empty();
}

/// One fusion and its steps, with memory of their own.
class Trial {
 public:
  Trial(const graph::Schedule& schedule, const graph::Fusion& fusion) : schedule_{schedule.storages} {
    for (const int step : fusion.steps) schedule_.steps.push_back(schedule.steps[step]);
    schedule_.steps.push_back(fusion.fused);
    for (const graph::Step& step : schedule_.steps) {
      for_each_view(step, [&](const graph::View& view, bool) {
        graph::Storage& storage = schedule_.storages[view.storage];
        if (storage.kind == graph::Storage::Kind::Constant ||
            !places_.emplace(view.storage, schedule_.arena_bytes).second)
          return;
        if (storage.kind == graph::Storage::Kind::Arena) storage.place = schedule_.arena_bytes;
        schedule_.arena_bytes += round_up(storage.bytes, 1024);
      });
    }
  }

  /// A choice for each step, or none at all where the fusion has no recipe.
  [[nodiscard]] std::vector<Choice> write_kernels(const Target& target, KernelAssets& assets) const {
    std::vector<Choice> choices;
    for (auto step = schedule_.steps.rbegin(); step != schedule_.steps.rend(); ++step) {
      choices.insert(choices.begin(), choice_if_possible({target, schedule_, assets, true}, *step));
      if (choices[0].recipes.empty()) return {};
    }
    return choices;
  }

  [[nodiscard]] std::int64_t bytes() const { return schedule_.arena_bytes; }

  /// The microseconds that the fusion saves. `winners` has the best recipe of each kind of step so far.
  double run(const std::vector<Choice>& choices, Binding binding, const gpu::Stream& stream,
             std::map<std::string, std::size_t>& winners) const {
    bind_ports(binding);
    // Enough to make the launch of a graph a small part of its time.
    const double estimate = moving_microseconds(schedule_.steps.back(), binding.device.facts());
    const int runs = estimate < 7 ? 12 : estimate < 50 ? 4 : 2;
    std::vector<const Recipe*> best;
    for (std::size_t i = 0; i < choices.size(); ++i) {
      const std::vector<Recipe>& recipes = choices[i].recipes;
      const bool is_fused = i + 1 == choices.size();
      const auto [winner, is_new] = winners.try_emplace(signature_of(schedule_.steps[i]), 0);
      if (is_new || is_fused || winner->second >= recipes.size()) {
        const std::vector<double> times = time_recipes(binding, recipes, stream, runs);
        winner->second = std::ranges::min_element(times) - times.begin();
      }
      best.push_back(&recipes[winner->second]);
    }
    const auto graph_of = [&](std::span<const Recipe* const> recipes) {
      gpu::GraphBuilder graph(binding.device);
      for (std::size_t i = 0; i < runs * recipes.size(); ++i) binding.enqueue(graph, *recipes[i % recipes.size()]);
      return graph.instantiate();
    };
    const std::vector<double> times =
        time_graphs({graph_of(std::span(best).first(best.size() - 1)), graph_of(std::span(best).last(1))}, stream, 3);
    // In a network, long steps find more in the L2 cache than here. And each launch costs more, since its code, its
    // arguments and its weights are not in the caches.
    constexpr double kLeastShare = 0.03;
    constexpr double kColdLaunchMicroseconds = 0.4;
    const auto saved_launches = static_cast<double>(choices.size() - 2);
    return (times[0] * (1 - kLeastShare) - times[1]) / runs + saved_launches * kColdLaunchMicroseconds;
  }

 private:
  void bind_ports(Binding& binding) const {
    for (const auto& [number, place] : places_) {
      const graph::Storage& storage = schedule_.storages[number];
      if (storage.kind == graph::Storage::Kind::Arena) continue;
      std::vector<std::byte*>& ports = storage.kind == graph::Storage::Kind::Input ? binding.inputs : binding.outputs;
      ports.resize(std::max<std::size_t>(ports.size(), storage.place + 1));
      ports[storage.place] = binding.arena + place;
    }
  }

  graph::Schedule schedule_;  ///< The fused step is last.
  std::map<int, std::int64_t> places_;
};

/// Zeros would draw less power, and so run faster. These bits are small numbers in any type of float.
void fill_with_noise(gpu::Stream& stream, const gpu::Allocation& memory) {
  std::minstd_rand generator(1);
  std::vector<std::uint16_t> noise(std::min<std::size_t>(memory.size() / 2, 1 << 16));
  for (std::uint16_t& bits : noise) bits = static_cast<std::uint16_t>((generator() & 0x87ff) | 0x3800);
  stream.copy(memory.data(), noise.data(), noise.size() * 2);
  for (std::size_t done = noise.size() * 2; done < memory.size(); done *= 2) {
    stream.copy(memory.data() + done, memory.data(), std::min(done, memory.size() - done));
  }
  stream.synchronize();
}

std::vector<double> run_trials(const std::vector<Trial>& trials, const gpu::Device& device, const Target& target) {
  KernelAssets assets;
  std::vector<std::vector<Choice>> choices(trials.size());
  parallel_for(trials.size(), [&](std::size_t i) { choices[i] = trials[i].write_kernels(target, assets); });
  std::int64_t bytes = 0;
  for (std::size_t i = 0; i < trials.size(); ++i) bytes = std::max(bytes, choices[i].empty() ? 0 : trials[i].bytes());
  std::vector<double> gains(trials.size());
  if (bytes == 0) return gains;

  const Modules modules = compile_recipes(choices, assets, device).modules;
  const gpu::Allocation weights = gpu::Allocation::on_device(device, assets.weight_bytes());
  const gpu::Allocation arena = gpu::Allocation::on_device(device, bytes);
  gpu::Stream stream(device);
  const std::map<std::int64_t, Tensor> packed = assets.take_weights();
  for (const auto& [offset, tensor] : packed)
    stream.copy(weights.data() + offset, tensor.bytes.data(), tensor.bytes.size());
  std::map<std::string, std::size_t> winners;
  for (std::size_t i = 0; i < trials.size(); ++i) {
    if (choices[i].empty()) continue;
    fill_with_noise(stream, arena);
    gains[i] = trials[i].run(choices[i], {device, modules, weights.data(), arena.data()}, stream, winners);
  }
  return gains;
}

}  // namespace

double bytes_moved_by(const graph::Step& step) {
  double bytes = 0;
  for_each_view(step, [&](const graph::View& view, bool) { bytes += view.bytes(); });
  return bytes;
}

void impose_fusions(graph::Schedule& schedule, int ordinal) {
  const std::string_view setting = fusion_setting();
  if (setting.empty() || setting == "none") return;
  const Target target = target_of(gpu::Device::describe(ordinal));
  std::vector<std::pair<double, graph::Fusion>> scored;
  for (graph::Fusion& fusion : find_fusions(schedule, target.has_wgmma)) {
    if (!has_recipe(schedule, fusion.fused, target)) continue;
    const auto length = static_cast<double>(fusion.steps.size());
    scored.emplace_back(setting == "longest" ? length * length : 1 / length, std::move(fusion));
  }
  fuse(schedule, best_fusions(schedule, std::move(scored)));
}

bool may_slow_other_branches(const graph::Schedule& schedule, const std::vector<graph::Fusion>& fusions,
                             const gpu::DeviceFacts& facts) {
  // Fewer cannot cost what two builds differ by.
  constexpr std::size_t kOneStepIn = 8;
  const auto has_company = [&](int step) {
    const auto* gemm = std::get_if<graph::GemmStep>(&schedule.steps[step].work);
    return gemm != nullptr && gemm->has_company;
  };
  std::size_t steps = 0;
  for (const graph::Fusion& fusion : fusions) {
    const bool is_short = moving_microseconds(fusion.fused, facts) < 1.25 * kLeastLayerMicroseconds;
    if (is_short && std::ranges::any_of(fusion.steps, has_company)) steps += fusion.steps.size();
  }
  return steps * kOneStepIn > schedule.steps.size();
}

std::vector<graph::Fusion> faster_fusions(const BuildRequest& request, graph::Schedule& schedule, int batch,
                                          double least_share) {
  if (!fusion_setting().empty()) return {};
  const trace::Span span("try fusions");
  const gpu::Device& device = gpu::Device::get(request.ordinal);
  const Target target = target_of(device.facts());
  std::vector<graph::Fusion> fusions = find_fusions(schedule, target.has_wgmma);

  struct Kind {
    std::vector<std::size_t> fusions;
    double most_gain = 0;  ///< Of them all.
    double gain = 0;
  };
  std::map<std::string, Kind> kinds;
  const std::string target_name = name_target(target);
  for (std::size_t i = 0; i < fusions.size(); ++i) {
    std::string signature = fmt::format("fusion {} {}", target_name, signature_of(fusions[i].fused));
    double most_gain = -moving_microseconds(fusions[i].fused, target.facts);
    for (const int step : fusions[i].steps) {
      signature += ", " + signature_of(schedule.steps[step]);
      most_gain += moving_microseconds(schedule.steps[step], target.facts);
    }
    Kind& kind = kinds[content_hash(signature)];
    kind.fusions.push_back(i);
    kind.most_gain += most_gain;
  }
  double total = 0;
  for (const graph::Step& step : schedule.steps) total += moving_microseconds(step, target.facts);

  const SimilarSizes similar(request, target, batch);
  std::vector<Trial> trials;
  std::vector<std::string> tried;
  for (auto& [key, kind] : kinds) {
    const graph::Step& fused = fusions[kind.fusions[0]].fused;
    if (parse_whole(gpu::find_in_kernel_cache(key).value_or(""), kind.gain)) continue;
    if (parse_whole(similar.find("fusion " + fused.name, bytes_moved_by(fused)).value_or(""), kind.gain)) {
      if (kind.gain > 0 && !has_recipe(schedule, fused, target)) kind.gain = 0;
      continue;
    }
    kind.gain = 0;
    if (kind.most_gain < least_share * total) continue;
    trials.emplace_back(schedule, fusions[kind.fusions[0]]);
    tried.push_back(key);
  }
  const std::vector<double> gains = run_trials(trials, device, target);
  for (std::size_t i = 0; i < tried.size(); ++i) {
    Kind& kind = kinds[tried[i]];
    const graph::Step& fused = fusions[kind.fusions[0]].fused;
    kind.gain = gains[i];
    gpu::store_in_kernel_cache(tried[i], fmt::format("{}", kind.gain));
    similar.store("fusion " + fused.name, bytes_moved_by(fused), fmt::format("{}", kind.gain));
  }

  std::vector<std::pair<double, graph::Fusion>> scored;
  for (const auto& [key, kind] : kinds) {
    for (const std::size_t i : kind.fusions) scored.emplace_back(kind.gain, std::move(fusions[i]));
  }
  return best_fusions(schedule, std::move(scored));
}

}  // namespace saccade::backends::cuda

#include "backends/cuda/build.hpp"

#include <algorithm>
#include <map>

#include "backends/cuda/runtime/overflow.hpp"
#include "backends/cuda/target.hpp"
#include "backends/cuda/tuning/compilation.hpp"
#include "backends/cuda/tuning/fusion_trials.hpp"
#include "backends/cuda/tuning/kernel_budget.hpp"
#include "backends/cuda/tuning/timing_cache.hpp"
#include "backends/cuda/tuning/tuning.hpp"
#include "backends/cuda/tuning/weight_prefetch.hpp"
#include "core/error.hpp"
#include "core/hash.hpp"
#include "core/parallel.hpp"
#include "core/trace.hpp"
#include "graph/passes/passes.hpp"

namespace saccade::backends::cuda {
namespace {

Precision precision_of(const BuildRequest& request) {
  return request.precision == Precision::Default ? Precision::Fp16 : request.precision;
}

/// Which first sizes follow the batch. Any other change of an output's shape with the batch is refused.
Description describe(const BuildRequest& request, const std::vector<ScheduledModel>& schedules) {
  Description description{.precision = precision_of(request),
                          .max_batch = schedules.back().batch,
                          .inputs = schedules[0].inputs,
                          .outputs = schedules[0].outputs};
  for (std::size_t i = 0; i < description.inputs.size(); ++i) description.inputs[i].batched = request.batched[i];
  for (std::size_t i = 0; i < description.outputs.size(); ++i) {
    TensorInfo& output = description.outputs[i];
    output.batched = !output.shape.empty() && schedules.back().outputs[i].shape != output.shape;
    for (const ScheduledModel& scheduled : schedules) {
      if (scheduled.outputs[i].shape == shape_at_batch(output, scheduled.batch) &&
          scheduled.ragged.size() == schedules[0].ragged.size())
        continue;
      fail("output '{}' of {} is {} for one item and {} for {}: on a GPU only its first size may follow the batch",
           output.name, request.model.name(), to_string(output.shape), to_string(scheduled.outputs[i].shape),
           scheduled.batch);
    }
  }
  for (const ScheduledModel& scheduled : schedules) {
    description.arena_bytes = std::max<std::size_t>(description.arena_bytes, scheduled.schedule.arena_bytes);
  }
  return description;
}

/// Whether a step's formula holds a number like -1e9, by which models mean minus infinity.
bool masks_with_large_number(const graph::Step& step) {
  constexpr float kLeastMask = 1e9F;
  bool masks = false;
  for (const graph::Expr& formula : formulas_of(step)) {
    graph::visit(formula, [&](const graph::Expr& x) {
      // OverflowWatch itself passes over the largest float and infinity.
      masks |=
          x->op == graph::Op::Literal && x->type == graph::Scalar::Float && x->real <= -kLeastMask && x->real > -1e30F;
    });
  }
  return masks;
}

std::vector<Choice> choices_for(const ScheduledModel& scheduled, const Target& target, KernelAssets& assets,
                                std::optional<std::size_t> rank) {
  const trace::Span span("write kernels");
  std::vector<Choice> choices(scheduled.schedule.steps.size());
  parallel_for(choices.size(), [&](std::size_t step) {
    choices[step] = choice_for({target, scheduled.schedule, assets}, scheduled.schedule.steps[step]);
    std::vector<Recipe>& recipes = choices[step].recipes;
    if (masks_with_large_number(scheduled.schedule.steps[step])) std::ranges::for_each(recipes, ignore_overflow);
    if (rank) recipes = {recipes[std::min(*rank, recipes.size() - 1)]};
  });
  return choices;
}

/// The share of the network's time that a kernel must promise to save, to be compiled. On four cores, where a dozen
/// kernels take a second, this allows few more than the layers need; on sixteen, about fifty.
double least_gain_for(const BuildRequest& request) {
  constexpr double kOnOneCore = 0.16;
  return request.tunes_fully ? 0 : kOnOneCore / (usable_cores() * usable_cores());
}

void compile_modules(Network& network, const KernelAssets& assets, std::vector<std::vector<Choice>>& choices) {
  CompiledKernels kernels = compile_recipes(choices, assets, network.device);
  network.blueprint.modules = std::move(kernels.codes);
  network.modules = std::move(kernels.modules);
}

WeightSizes upload_weights(Network& network, KernelAssets& assets) {
  network.blueprint.description.weight_bytes = assets.weight_bytes();
  network.weights = gpu::Allocation::on_device(network.device, assets.weight_bytes());
  gpu::Stream stream(network.device);
  stream.fill(network.weights.data(), std::byte{0}, network.weights.size());
  const std::map<std::int64_t, Tensor> weights = assets.take_weights();
  WeightSizes sizes;
  for (const auto& [offset, tensor] : weights) {
    stream.copy(network.weights.data() + offset, tensor.bytes.data(), tensor.bytes.size());
    sizes[offset] = std::ssize(tensor.bytes);
  }
  stream.synchronize();
  return sizes;
}

Effort effort_for(const BuildRequest& request, std::size_t plan, std::size_t plans) {
  // Most runs are of one item or of the largest batch.
  const bool is_between = plan > 0 && plan + 1 < plans;
  if (request.tunes_fully) return is_between ? Effort::Some : Effort::Full;
  return is_between ? Effort::Least : Effort::Some;
}

/// Fills the plans with the fastest recipes: those that earlier builds found, or else the best of those worth
/// compiling.
void compile_and_tune(const BuildRequest& request, const Target& target, const KernelAssets& assets,
                      std::vector<std::vector<Choice>>& choices, Network& network) {
  std::vector<Plan>& plans = network.blueprint.plans;
  std::vector<std::string> source_hashes;
  for (const gpu::Source& source : assets.sources()) source_hashes.push_back(content_hash(source.text));
  std::vector<TimingCache> caches;
  std::vector<std::vector<Pick>> picks;
  for (std::size_t i = 0; i < plans.size(); ++i) {
    picks.push_back(caches.emplace_back(request, target, plans[i].batch, source_hashes).recall(choices[i]));
  }
  keep_worthwhile_recipes(choices, assets, target.facts, precision_of(request), least_gain_for(request));
  compile_modules(network, assets, choices);

  const trace::Span span("time kernels");
  const SampleMemory memory(network);
  for (std::size_t i = 0; i < plans.size(); ++i) {
    tune_plan(plans[i], choices[i], picks[i], network.bound_to(memory.arena, memory.ports), precision_of(request),
              effort_for(request, i, plans.size()));
    caches[i].remember(choices[i], picks[i]);
  }
}

}  // namespace

ScheduledModel schedule_model(const BuildRequest& request, int batch, bool reuse_memory) {
  const trace::Span span("optimise graph");
  graph::Graph graph = request.lower(batch);
  const Precision precision = precision_of(request);
  const DType half = precision == Precision::Fp16   ? DType::Float16
                     : precision == Precision::Bf16 ? DType::BFloat16
                                                    : DType::Float32;
  const int outputs = static_cast<int>(graph.outputs.size());
  optimize(graph, half);

  ScheduledModel scheduled{.batch = batch,
                           .schedule = make_schedule(graph, {half, reuse_memory, suppress_scratch_bytes})};
  for (std::size_t i = 0; i < graph.inputs.size(); ++i) {
    const graph::Value& input = graph[graph.inputs[i]];
    scheduled.inputs.push_back({request.model.inputs()[i].name, input.dtype, input.shape});
  }
  for (int i = 0; i < outputs; ++i) {
    const graph::Output& output = graph.outputs[i];
    scheduled.outputs.push_back({output.name, graph[output.value].dtype, graph[output.value].shape});
    if (output.size) scheduled.ragged.push_back({i, output.size->axis});
  }
  if (reuse_memory) impose_fusions(scheduled.schedule, request.ordinal);
  return scheduled;
}

Network build_network(const BuildRequest& request, const std::vector<ScheduledModel>& schedules,
                      std::optional<std::size_t> rank) {
  Network network{gpu::Device::get(request.ordinal), {describe(request, schedules), schedules[0].ragged}};
  const Target target = target_of(network.device.facts());
  KernelAssets assets;
  std::vector<std::vector<Choice>> choices;
  choices.reserve(schedules.size());
  for (const ScheduledModel& scheduled : schedules) choices.push_back(choices_for(scheduled, target, assets, rank));
  const WeightSizes weights = upload_weights(network, assets);
  for (std::vector<Choice>& plan : choices) add_weight_prefetches(plan, weights, target.facts);
  std::vector<Plan>& plans = network.blueprint.plans;
  for (const ScheduledModel& scheduled : schedules) plans.push_back({scheduled.batch, scheduled.schedule.arena_bytes});
  if (rank) {
    compile_modules(network, assets, choices);
    for (std::size_t i = 0; i < plans.size(); ++i) {
      for (const Choice& choice : choices[i]) plans[i].layers.emplace_back(choice.layer).recipe = choice.recipes[0];
    }
  } else {
    compile_and_tune(request, target, assets, choices, network);
  }
  drop_unused_modules(network);
  return network;
}

void drop_unused_modules(Network& network) {
  std::map<std::size_t, std::size_t> numbers;
  std::vector<std::string> codes;
  Modules modules;
  for (Plan& plan : network.blueprint.plans) {
    for (Layer& layer : plan.layers) {
      const auto [entry, is_new] = numbers.try_emplace(layer.recipe.module, modules.size());
      if (is_new) {
        codes.push_back(std::move(network.blueprint.modules[entry->first]));
        modules.push_back(network.modules[entry->first]);
      }
      layer.recipe.module = entry->second;
    }
  }
  network.blueprint.modules = std::move(codes);
  network.modules = std::move(modules);
}

}  // namespace saccade::backends::cuda

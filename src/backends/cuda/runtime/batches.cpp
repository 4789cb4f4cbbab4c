// Which batch sizes get a plan.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "backends/cuda/build.hpp"
#include "backends/cuda/tuning/fusion_trials.hpp"
#include "backends/cuda/tuning/lanes.hpp"
#include "core/error.hpp"
#include "core/parallel.hpp"

namespace saccade::backends::cuda {
namespace {

std::vector<ScheduledModel> schedules_for(const BuildRequest& request, const std::vector<int>& batches) {
  std::vector<ScheduledModel> schedules(batches.size());
  parallel_for(schedules.size(), [&](std::size_t i) { schedules[i] = schedule_model(request, batches[i]); });
  return schedules;
}

/// Whether a schedule, run several times over, makes up the largest batch at little cost in time.
bool serves_as_piece(const ScheduledModel& scheduled, int max_batch) {
  // A kernel's start and end take about as long as moving 6 MB.
  constexpr double kLeastBytesPerStep = 24e6;
  double bytes = 0;
  for (const graph::Step& step : scheduled.schedule.steps) bytes += bytes_moved_by(step);
  const auto is_aligned = [](const TensorInfo& port) { return bytes_at_batch(port, 1) % kPortAlignment == 0; };
  return max_batch % scheduled.batch == 0 && std::ranges::all_of(scheduled.inputs, is_aligned) &&
         std::ranges::all_of(scheduled.outputs, is_aligned) &&
         bytes >= kLeastBytesPerStep * static_cast<double>(scheduled.schedule.steps.size());
}

/// Leaves out the largest batches where they would take much memory and gain little speed.
std::vector<ScheduledModel> without_largest(std::vector<ScheduledModel> schedules, const gpu::DeviceFacts& facts) {
  // Every context has an arena. Past this size, and this part of its memory, they crowd a GPU.
  constexpr std::size_t kLargeBytes = 256 << 20;
  constexpr std::size_t kPartOfMemory = 64;
  const auto large_bytes = static_cast<std::int64_t>(std::max(kLargeBytes, facts.memory_bytes / kPartOfMemory));
  for (std::size_t kept = 2; kept < schedules.size(); ++kept) {
    if (schedules[kept].schedule.arena_bytes > large_bytes &&
        serves_as_piece(schedules[kept - 1], schedules.back().batch))
      schedules.resize(kept);
  }
  return schedules;
}

/// The share of the network's time that a kind of fusion must be able to save, to be tried. A trial compiles about a
/// dozen kernels, so a build on first use has hardly any on four cores, and none for the batches in between.
double least_share_for_trial(const BuildRequest& request, bool is_between) {
  constexpr double kOnOneCore = 40;
  if (request.tunes_fully) return 0;
  return is_between ? 1 : kOnOneCore / std::pow(usable_cores(), 3);
}

/// After a first use's tuning, whose kernels and timings the real build then finds in the cache.
double microseconds_of(BuildRequest request, const ScheduledModel& scheduled, const ScheduledModel& for_one_item) {
  request.tunes_fully = false;
  const auto schedules = scheduled.batch == 1 ? std::vector{scheduled} : std::vector{for_one_item, scheduled};
  return build_network(request, schedules).blueprint.plans.back().microseconds;
}

Network build_with_fusions(const BuildRequest& request, std::vector<ScheduledModel> schedules) {
  // Two builds of one model differ by this much.
  constexpr double kNoise = 1.03;
  const gpu::DeviceFacts facts = gpu::Device::describe(request.ordinal);
  for (ScheduledModel& scheduled : schedules) {
    const bool is_between = &scheduled != &schedules.front() && &scheduled != &schedules.back();
    const std::vector<graph::Fusion> fusions =
        faster_fusions(request, scheduled.schedule, scheduled.batch, least_share_for_trial(request, is_between));
    ScheduledModel fused = scheduled;
    fuse(fused.schedule, fusions);
    if (!may_slow_other_branches(scheduled.schedule, fusions, facts) ||
        microseconds_of(request, fused, schedules[0]) < kNoise * microseconds_of(request, scheduled, schedules[0])) {
      scheduled = std::move(fused);
    }
  }
  return build_network(request, schedules);
}

/// Runs a plan on a sample for each seed, and gives the outputs for item number `item`.
std::vector<Tensor> outputs_of_item(const Network& network, const Plan& plan, const std::vector<unsigned>& seeds,
                                    int item) {
  const Description& description = network.blueprint.description;
  const gpu::Allocation arena = gpu::Allocation::on_device(network.device, description.arena_bytes);
  const PortMemory ports(network.device, network.blueprint, plan.batch);
  gpu::Stream stream(network.device);
  for (std::size_t i = 0; i < description.inputs.size(); ++i) {
    const TensorInfo& input = description.inputs[i];
    for (int place = 0; place < (input.batched ? plan.batch : 1); ++place) {
      const Tensor sample = random_tensor(input.dtype, input.shape, input.batched ? seeds[place] : 1);
      stream.copy(ports.inputs[i] + place * sample.bytes.size(), sample.bytes.data(), sample.bytes.size());
      stream.synchronize();
    }
  }
  for (const Layer& layer : plan.layers) network.bound_to(arena, ports).enqueue(stream, layer.recipe);
  std::vector<Tensor> outputs;
  for (std::size_t i = 0; i < description.outputs.size(); ++i) {
    const TensorInfo& info = description.outputs[i];
    std::vector<std::byte>& bytes = outputs.emplace_back(Tensor::zeros(info.dtype, info.shape)).bytes;
    stream.copy(bytes.data(), ports.outputs[i] + (info.batched ? item * bytes.size() : 0), bytes.size());
    stream.synchronize();
  }
  return outputs;
}

double total_magnitude(const Tensor& tensor) {
  double total = 0;
  for (const float value : tensor.floats()) total += std::isfinite(value) ? std::abs(value) : 0;
  return total;
}

/// Whether an item's results stay the same whatever its place and its neighbours. One plan is exact to the bit; another
/// plan rounds differently, and is only asked to show that results do not scale with the batch.
bool are_items_independent(const Network& network) {
  const std::vector<Plan>& plans = network.blueprint.plans;
  if (!network.blueprint.ragged.empty()) return false;
  const std::vector<Tensor> alone = outputs_of_item(network, plans[0], {1}, 0);
  const std::vector<Tensor> first = outputs_of_item(network, plans[1], {1, 2}, 0);
  const std::vector<Tensor> second = outputs_of_item(network, plans[1], {3, 1}, 1);
  for (std::size_t i = 0; i < alone.size(); ++i) {
    const double magnitude = total_magnitude(alone[i]);
    if (first[i].bytes != second[i].bytes || std::abs(total_magnitude(first[i]) - magnitude) > magnitude / 8)
      return false;
  }
  return true;
}

}  // namespace

Network build_network(const BuildRequest& request) {
  std::vector<int> batches;
  for (int batch = 1; batch < request.max_batch; batch *= 2) batches.push_back(batch);
  batches.push_back(request.max_batch);
  if (std::ssize(batches) < request.max_batch) {
    const gpu::DeviceFacts facts = gpu::Device::describe(request.ordinal);
    Network network = build_with_fusions(request, without_largest(schedules_for(request, batches), facts));
    network.blueprint.description.max_batch = request.max_batch;
    if (request.is_widened || are_items_independent(network)) {
      split_into_lanes_where_faster(network);
      drop_unused_modules(network);
      return network;
    }
    request.on_notice(
        fmt::format("the results of {} depend on the whole batch, so every batch size is built", request.model.name()));
  }
  batches.resize(request.max_batch);
  std::iota(batches.begin(), batches.end(), 1);
  return build_with_fusions(request, schedules_for(request, batches));
}

}  // namespace saccade::backends::cuda

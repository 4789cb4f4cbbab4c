#include "backends/cuda/tuning/lanes.hpp"

#include <algorithm>

#include "backends/cuda/runtime/timing.hpp"
#include "core/trace.hpp"

namespace saccade::backends::cuda {
namespace {

bool can_double(const Plan& half, const Description& description) {
  const auto is_aligned = [&](const TensorInfo& port) {
    return !port.batched || bytes_at_batch(port, half.batch) % kPortAlignment == 0;
  };
  return std::ranges::all_of(description.inputs, is_aligned) && std::ranges::all_of(description.outputs, is_aligned) &&
         std::ranges::all_of(description.outputs, &TensorInfo::batched) &&
         std::ranges::none_of(half.layers, [](const Layer& layer) { return layer.recipe.nms.has_value(); });
}

/// Each lane is a chain: further branches would only crowd the GPU.
Plan doubled(const Plan& half, const Description& description) {
  const auto move_to_second_half = [&](PointerSlot& slot) {
    Address& address = slot.address;
    if (address.space == Address::Space::Arena) address.offset += half.arena_bytes;
    if (address.space != Address::Space::Input && address.space != Address::Space::Output) return;
    const TensorInfo& port =
        (address.space == Address::Space::Input ? description.inputs : description.outputs)[address.port];
    if (port.batched) address.offset += static_cast<std::int64_t>(bytes_at_batch(port, half.batch));
  };
  Plan plan{.batch = 2 * half.batch, .arena_bytes = 2 * half.arena_bytes};
  const int count = static_cast<int>(half.layers.size());
  for (int number = 0; number < 2 * count; ++number) {
    Layer& layer = plan.layers.emplace_back(half.layers[number % count]);
    layer.after = number % count == 0 ? std::vector<int>() : std::vector{number - 1};
    layer.is_urgent = false;
    if (number < count) continue;
    for (Call& call : layer.recipe.calls) {
      std::ranges::for_each(call.pointers, move_to_second_half);
      std::ranges::for_each(call.maps, move_to_second_half, &MapSlot::pointer);
    }
  }
  return plan;
}

}  // namespace

void split_into_lanes_where_faster(Network& network) {
  // A busier GPU draws more power, and in a long run gives a smaller gain back through its clock.
  constexpr double kLeastGain = 0.03;
  const trace::Span span("try lanes");
  std::vector<Plan>& plans = network.blueprint.plans;
  Description& description = network.blueprint.description;
  const SampleMemory memory(network);
  const gpu::Stream stream(network.device);
  // From the largest down, so that a half is never in lanes itself.
  for (auto whole = plans.rbegin(); whole + 1 < plans.rend(); ++whole) {
    if (whole->batch != 2 * whole[1].batch || !can_double(whole[1], description)) continue;
    Plan lanes = doubled(whole[1], description);
    const std::size_t arena_bytes = std::max<std::size_t>(description.arena_bytes, lanes.arena_bytes);
    const gpu::Allocation larger =
        gpu::Allocation::on_device(network.device, arena_bytes > memory.arena.size() ? arena_bytes : 0);
    const Binding binding = network.bound_to(larger.size() > 0 ? larger : memory.arena, memory.ports);
    const std::vector<double> times = time_graphs({binding.graph_of(*whole), binding.graph_of(lanes)}, stream, 3);
    if (times[1] > times[0] * (1 - kLeastGain)) continue;
    lanes.microseconds = times[1];
    *whole = std::move(lanes);
    description.arena_bytes = arena_bytes;
  }
}

}  // namespace saccade::backends::cuda

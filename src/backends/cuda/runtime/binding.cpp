#include "backends/cuda/runtime/binding.hpp"

#include <cstring>

#include "ops/nms/nms.hpp"

namespace saccade::backends::cuda {

std::byte* Binding::resolve(const Address& address) const {
  switch (address.space) {
    case Address::Space::Arena:
      return arena + address.offset;
    case Address::Space::Weights:
      return weights + address.offset;
    case Address::Space::Overflow:
      return overflow_flags != nullptr ? overflow_flags + address.offset : nullptr;
    case Address::Space::Input:
      return inputs.at(address.port) + address.offset;
    default:
      return outputs.at(address.port) + address.offset;
  }
}

void Binding::enqueue(gpu::Queue& queue, const Recipe& recipe, bool is_urgent) const {
  const gpu::Module& module = modules.at(recipe.module).value();
  for (const Call& call : recipe.calls) {
    gpu::Launch launch{
        module.kernel(call.kernel), call.grid, call.threads, call.shared_bytes, call.cluster, call.arguments, is_urgent,
        call.starts_early};
    const auto place = [&](const PointerSlot& slot, const auto& value) {
      std::memcpy(&launch.arguments.at(slot.position + sizeof value - 1) + 1 - sizeof value, &value, sizeof value);
    };
    for (const PointerSlot& slot : call.pointers) place(slot, resolve(slot.address));
    for (const MapSlot& map : call.maps) {
      const gpu::MappedTensor tensor{resolve(map.pointer.address), map.sizes, map.byte_strides};
      place(map.pointer, map.box.empty() ? im2col_map(device, tensor, map.walk) : tiled_map(device, tensor, map.box));
    }
    queue.launch(launch);
  }
  if (const std::optional<NmsCall>& nms = recipe.nms) {
    ops::NmsProblem problem = nms->problem;
    problem.boxes = reinterpret_cast<const float*>(resolve(nms->boxes));
    problem.scores = reinterpret_cast<const float*>(resolve(nms->scores));
    if (nms->iou_threshold) problem.iou_threshold_at = reinterpret_cast<const float*>(resolve(*nms->iou_threshold));
    const ops::NmsRows rows{.data = resolve(nms->rows), .padded_to = segment_count(problem) * problem.limit};
    ops::CudaNms(module).enqueue_rows(queue, problem, resolve(nms->workspace), rows);
  }
}

void Binding::record(gpu::GraphBuilder& graph, const Plan& plan) const {
  using Nodes = std::vector<gpu::GraphBuilder::Node>;
  if (plan.layers.empty()) return;
  if (plan.is_chain) {
    for (const Layer& layer : plan.layers) enqueue(graph, layer.recipe);
    return;
  }
  const Nodes start = graph.frontier();
  Nodes last_nodes;
  std::vector<bool> is_awaited(plan.layers.size());
  for (const Layer& layer : plan.layers) {
    Nodes parents = layer.after.empty() ? start : Nodes();
    for (const int earlier : layer.after) {
      parents.push_back(last_nodes.at(earlier));
      is_awaited[earlier] = true;
    }
    graph.set_frontier(std::move(parents));
    enqueue(graph, layer.recipe, layer.is_urgent);
    last_nodes.push_back(graph.frontier().at(0));
  }
  Nodes ends;
  for (std::size_t i = 0; i < last_nodes.size(); ++i) {
    if (!is_awaited[i]) ends.push_back(last_nodes[i]);
  }
  graph.set_frontier(std::move(ends));
}

gpu::Graph Binding::graph_of(const Plan& plan) const {
  gpu::GraphBuilder graph(device);
  record(graph, plan);
  return graph.instantiate();
}

PortMemory::PortMemory(const gpu::Device& device, const Blueprint& blueprint, int batch) {
  const auto allocate = [&](std::size_t bytes) {
    return allocations.emplace_back(gpu::Allocation::on_device(device, bytes)).data();
  };
  for (const TensorInfo& input : blueprint.description.inputs) inputs.push_back(allocate(bytes_at_batch(input, batch)));
  for (const TensorInfo& output : blueprint.description.outputs)
    outputs.push_back(allocate(bytes_at_batch(output, batch)));
  for (std::size_t i = 0; i < blueprint.ragged.size(); ++i) outputs.push_back(allocate(sizeof(std::int64_t)));
}

std::size_t bytes_at_batch(const TensorInfo& tensor, int batch) {
  return element_count(tensor.shape) * size_of(tensor.dtype) * (tensor.batched ? batch : 1);
}

}  // namespace saccade::backends::cuda

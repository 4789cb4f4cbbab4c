// Streams, events and graphs. Work runs as late as it may, so that a missing synchronisation shows.
#include <algorithm>
#include <cstring>
#include <deque>
#include <map>
#include <optional>
#include <random>
#include <set>
#include <utility>

#include "emulator/module.hpp"

namespace emulator {

struct Work {
  std::function<std::string()> run;  ///< Gives its fault, if any.
  double microseconds = 1;
};

}  // namespace emulator

struct CUstream_st {
  void add(emulator::Work work) {
    clock += work.microseconds;
    waiting.push_back(std::move(work));
  }

  void finish() {
    timed_from.reset();
    if (!waiting.empty()) emulator::show_only_device(device);
    emulator::allow(emulator::Access::kAll);
    for (const emulator::Work& work : std::exchange(waiting, {})) {
      if (fault.empty()) fault = work.run();
    }
    emulator::allow(emulator::Access::kNone);
    emulator::mark_nothing_fresh();
  }

  /// Unlike a GPU's, a fault is reported once, and the context lives on.
  void synchronize() {
    finish();
    if (!fault.empty()) throw emulator::Refusal{CUDA_ERROR_LAUNCH_FAILED, std::exchange(fault, {})};
  }

  int device = emulator::current_device();
  std::vector<emulator::Work> waiting;
  std::optional<std::size_t> timed_from;
  double clock = 0;
  std::string fault;
};

struct CUevent_st {
  bool is_for_timing;
  CUstream stream = nullptr;
  double clock = 0;
};

struct CUgraphNode_st {
  std::size_t index;
  std::optional<emulator::KernelCall> kernel;
  emulator::Work copy;
  std::set<std::size_t> children;
  // For a conditional node.
  std::shared_ptr<CUgraph_st> body;
  CUgraph body_handle = nullptr;
  std::shared_ptr<unsigned> condition;
  bool loops = false;
};

struct CUgraph_st {
  CUgraphNode add(const CUgraphNode* dependencies, std::size_t count) {
    for (CUgraphNode parent : std::span(dependencies, count)) parent->children.insert(nodes.size());
    return &nodes.emplace_back(CUgraphNode_st{.index = nodes.size()});
  }

  std::deque<CUgraphNode_st> nodes;
  std::vector<std::shared_ptr<unsigned>> unused_conditions;
};

struct CUgraphExec_st {
  std::vector<emulator::Work> work;
  std::vector<std::set<std::size_t>> children;
  std::mt19937_64 random{emulator::settings().seed};
};

namespace emulator {
namespace {

auto& default_streams = *new std::map<int, CUstream_st>;
auto& streams = *new std::set<CUstream>;

CUstream or_default(CUstream stream) {
  if (stream == nullptr) streams.insert(stream = &default_streams[current_device()]);
  require(stream->device == current_device(), "a stream of GPU {} on GPU {}", stream->device, current_device());
  return stream;
}

template <typename Description>
KernelCall call_from(const Description& launch, CUfunction function, void** parameters) {
  const auto* arguments = static_cast<const std::byte*>(parameters[0]);
  return {function,
          {launch.gridDimX, launch.gridDimY, launch.gridDimZ},
          {launch.blockDimX, launch.blockDimY, launch.blockDimZ},
          launch.sharedMemBytes,
          1,
          {arguments, arguments + function->entry.argument_bytes}};
}

void set_cluster(KernelCall& call, const CUlaunchAttributeValue& value) {
  require(value.clusterDim.y == 1 && value.clusterDim.z == 1, "the emulator has only clusters along x");
  call.cluster = value.clusterDim.x;
}

/// A kernel "takes" 2 to 10 microseconds, by chance: the seed decides what an autotuner picks.
Work kernel_work(const KernelCall& call) {
  call.check();
  const std::size_t chance = std::hash<std::string>()(
      fmt::format("{} {} {} {} {} {} {} {}", settings().seed, call.function->module->hash, call.function->name,
                  call.grid.x, call.grid.y, call.grid.z, call.cluster, call.shared_bytes));
  return {[call] { return run_kernel(call); }, 2 + static_cast<double>(chance % 1024) / 128};
}

Work copy_work(void* destination, const void* source, std::size_t bytes) {
  return {[=] {
    std::memmove(destination, source, bytes);
    return std::string();
  }};
}

std::vector<std::size_t> random_topological_order(CUgraphExec_st& graph) {
  std::vector<std::size_t> parents(graph.work.size());
  for (const auto& children : graph.children) {
    for (const std::size_t child : children) ++parents[child];
  }
  std::vector<std::size_t> ready;
  for (std::size_t node = 0; node < parents.size(); ++node) {
    if (parents[node] == 0) ready.push_back(node);
  }
  std::vector<std::size_t> order;
  while (!ready.empty()) {
    // Mostly staying on one branch lets it get far ahead of the others.
    if (graph.random() % 4 == 0 || order.empty()) std::swap(ready[graph.random() % ready.size()], ready.back());
    order.push_back(ready.back());
    ready.pop_back();
    const auto known = static_cast<std::ptrdiff_t>(ready.size());
    for (const std::size_t child : graph.children[order.back()]) {
      if (--parents[child] == 0) ready.push_back(child);
    }
    std::shuffle(ready.begin() + known, ready.end(), graph.random);
  }
  require(order.size() == parents.size(), "the graph has a cycle");
  return order;
}

std::unique_ptr<CUgraphExec_st> instantiate(const CUgraph_st& graph);

/// It clears its condition, which is as good as clearing it when the next run starts.
Work conditional_work(const CUgraphNode_st& node) {
  return {[body = std::shared_ptr(instantiate(*node.body)), condition = node.condition, loops = node.loops] {
    std::string fault;
    for (bool goes_on = *condition != 0; goes_on; goes_on = loops && *condition != 0 && fault.empty()) {
      for (const std::size_t step : random_topological_order(*body)) {
        if (fault.empty()) fault = body->work[step].run();
      }
    }
    *condition = 0;
    return fault;
  }};
}

std::unique_ptr<CUgraphExec_st> instantiate(const CUgraph_st& graph) {
  require(graph.unused_conditions.empty(), "a condition has no node");
  auto made = std::make_unique<CUgraphExec_st>();
  for (const CUgraphNode_st& node : graph.nodes) {
    made->work.push_back(node.kernel ? kernel_work(*node.kernel) : node.body ? conditional_work(node) : node.copy);
    made->children.push_back(node.children);
  }
  return made;
}

}  // namespace

void finish_all_streams() {
  for (CUstream stream : streams) stream->finish();
}

}  // namespace emulator

using emulator::api_call;
using emulator::Memory;
using emulator::memory_of;
using emulator::pointer_at;
using emulator::require;
using emulator::settings;

CUresult cuStreamCreate(CUstream* stream, unsigned /*flags*/) {
  return api_call([&] { emulator::streams.insert(*stream = new CUstream_st); });
}

CUresult cuCtxGetStreamPriorityRange(int* lowest, int* highest) {
  return api_call([&] { *lowest = 0, *highest = -5; });
}

CUresult cuStreamCreateWithPriority(CUstream* stream, unsigned flags, int /*priority*/) {
  return cuStreamCreate(stream, flags);
}

CUresult cuStreamDestroy(CUstream stream) {
  return api_call([&] {
    stream->finish();
    emulator::streams.erase(stream);
    delete stream;
  });
}

CUresult cuStreamSynchronize(CUstream stream) {
  return api_call([&] { emulator::or_default(stream)->synchronize(); });
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** parameters, void** /*extra*/) {
  return api_call([&] {
    emulator::KernelCall call = emulator::call_from(*config, function, parameters);
    for (const CUlaunchAttribute& attribute : std::span(config->attrs, config->numAttrs)) {
      require(settings().capability >= 90, "launch attribute {} needs sm_90", static_cast<int>(attribute.id));
      if (attribute.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) emulator::set_cluster(call, attribute.value);
    }
    emulator::or_default(config->hStream)->add(emulator::kernel_work(call));
  });
}

CUresult cuMemcpyAsync(CUdeviceptr destination, CUdeviceptr source, std::size_t bytes, CUstream stream) {
  return api_call([&] {
    stream = emulator::or_default(stream);
    void* to = pointer_at(destination);
    const auto* from = static_cast<const std::byte*>(pointer_at(source));
    const bool to_pageable = memory_of(to, bytes) == Memory::kPageable;
    if (memory_of(from, bytes) == Memory::kPageable) {
      stream->add({[to, staged = std::vector(from, from + bytes)] {
        std::memcpy(to, staged.data(), staged.size());
        return std::string();
      }});
    } else {
      stream->add(emulator::copy_work(to, from, bytes));
    }
    if (to_pageable) stream->synchronize();
  });
}

CUresult cuMemsetD8Async(CUdeviceptr destination, unsigned char value, std::size_t bytes, CUstream stream) {
  return api_call([&] {
    stream = emulator::or_default(stream);
    require(memory_of(pointer_at(destination), bytes) != Memory::kPageable, "a fill of pageable memory");
    stream->add({[=] {
      std::memset(pointer_at(destination), value, bytes);
      return std::string();
    }});
  });
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  return api_call([&] { *event = new CUevent_st{(flags & CU_EVENT_DISABLE_TIMING) == 0}; });
}

CUresult cuEventDestroy(CUevent event) {
  return api_call([&] { delete event; });
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  return api_call([&] {
    stream = emulator::or_default(stream);
    *event = {event->is_for_timing, stream, stream->clock};
    if (!event->is_for_timing || settings().runs_timed_work) return;
    // Work between two events is there only to be timed, and its time is made up, so it need not run.
    if (stream->timed_from) {
      stream->waiting.resize(*std::exchange(stream->timed_from, std::nullopt));
    } else {
      stream->timed_from = stream->waiting.size();
    }
  });
}

CUresult cuEventSynchronize(CUevent event) {
  return api_call([&] {
    if (emulator::streams.contains(event->stream)) event->stream->synchronize();
  });
}

CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent stop) {
  return api_call([&] {
    require(start->stream != nullptr && stop->stream != nullptr, "an event was never recorded");
    *milliseconds = static_cast<float>((stop->clock - start->clock) / 1e3);
  });
}

CUresult cuGraphCreate(CUgraph* graph, unsigned /*flags*/) {
  return api_call([&] { *graph = new CUgraph_st; });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return api_call([&] { delete graph; });
}

CUresult cuGraphAddKernelNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies, std::size_t count,
                              const CUDA_KERNEL_NODE_PARAMS* parameters) {
  return api_call([&] {
    emulator::KernelCall call = emulator::call_from(*parameters, parameters->func, parameters->kernelParams);
    call.check();
    *node = graph->add(dependencies, count);
    (*node)->kernel = std::move(call);
  });
}

CUresult cuGraphKernelNodeSetAttribute(CUgraphNode node, CUkernelNodeAttrID id, const CUkernelNodeAttrValue* value) {
  return api_call([&] {
    if (node->kernel && id == CU_LAUNCH_ATTRIBUTE_PRIORITY) return;
    require(node->kernel && id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, "the emulator lacks this attribute");
    emulator::set_cluster(*node->kernel, *value);
    node->kernel->check();
  });
}

CUresult cuGraphAddMemcpyNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies, std::size_t count,
                              const CUDA_MEMCPY3D* copy, CUcontext /*context*/) {
  return api_call([&] {
    require(copy->srcMemoryType == CU_MEMORYTYPE_UNIFIED && copy->dstMemoryType == CU_MEMORYTYPE_UNIFIED &&
                copy->Height == 1 && copy->Depth == 1,
            "the emulator copies only one row between unified addresses");
    for (const CUdeviceptr side : {copy->srcDevice, copy->dstDevice}) {
      require(memory_of(pointer_at(side), copy->WidthInBytes) != Memory::kPageable, "pageable memory in a graph");
    }
    *node = graph->add(dependencies, count);
    (*node)->copy = emulator::copy_work(pointer_at(copy->dstDevice), pointer_at(copy->srcDevice), copy->WidthInBytes);
  });
}

CUresult cuGraphConditionalHandleCreate(CUgraphConditionalHandle* handle, CUgraph graph, CUcontext /*context*/,
                                        unsigned value, unsigned flags) {
  return api_call([&] {
    require(value == 0 && flags == CU_GRAPH_COND_ASSIGN_DEFAULT, "the emulator's conditions start each run as 0");
    *handle =
        reinterpret_cast<std::uintptr_t>(graph->unused_conditions.emplace_back(std::make_shared<unsigned>()).get());
  });
}

CUresult cuGraphAddNode_v2(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies,
                           const CUgraphEdgeData* /*edges*/, std::size_t count, CUgraphNodeParams* parameters) {
  return api_call([&] {
    CUDA_CONDITIONAL_NODE_PARAMS& conditional = parameters->conditional;
    const auto condition = std::ranges::find(graph->unused_conditions, conditional.handle, [](const auto& flag) {
      return reinterpret_cast<std::uintptr_t>(flag.get());
    });
    require(parameters->type == CU_GRAPH_NODE_TYPE_CONDITIONAL && conditional.size == 1 &&
                condition != graph->unused_conditions.end(),
            "the emulator adds only conditional nodes this way, with one body and an unused condition of their graph");
    *node = graph->add(dependencies, count);
    (*node)->body = std::make_shared<CUgraph_st>();
    (*node)->body_handle = (*node)->body.get();
    (*node)->condition = *condition;
    (*node)->loops = conditional.type == CU_GRAPH_COND_TYPE_WHILE;
    graph->unused_conditions.erase(condition);
    conditional.phGraph_out = &(*node)->body_handle;
  });
}

CUresult cuGraphNodeGetType(CUgraphNode node, CUgraphNodeType* type) {
  return api_call([&] { *type = node->kernel ? CU_GRAPH_NODE_TYPE_KERNEL : CU_GRAPH_NODE_TYPE_MEMCPY; });
}

CUresult cuGraphAddDependencies_v2(CUgraph /*graph*/, const CUgraphNode* from, const CUgraphNode* to,
                                   const CUgraphEdgeData* edges, std::size_t count) {
  return api_call([&] {
    for (std::size_t i = 0; i < count; ++i) {
      require(from[i] != nullptr && from[i]->children.insert(to[i]->index).second, "a null or repeated dependency");
      if (edges == nullptr || edges[i].type == CU_GRAPH_DEPENDENCY_TYPE_DEFAULT) continue;
      require(from[i]->kernel && to[i]->kernel && edges[i].from_port != CU_GRAPH_KERNEL_NODE_PORT_DEFAULT &&
                  settings().capability >= 90,
              "a programmatic edge joins two kernels, from a port other than the default, on sm_90");
    }
  });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long /*flags*/) {
  return api_call([&] { *executable = emulator::instantiate(*graph).release(); });
}

CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream) {
  return api_call([&] {
    stream = emulator::or_default(stream);
    std::vector<double> starts(graph->work.size(), stream->clock);
    double end = stream->clock;
    for (const std::size_t node : emulator::random_topological_order(*graph)) {
      stream->add(graph->work[node]);
      const double own_end = starts[node] + graph->work[node].microseconds;
      for (const std::size_t child : graph->children[node]) starts[child] = std::max(starts[child], own_end);
      end = std::max(end, own_end);
    }
    if (settings().overlaps_branches) stream->clock = end;
  });
}

CUresult cuGraphExecDestroy(CUgraphExec graph) {
  return api_call([&] { delete graph; });
}

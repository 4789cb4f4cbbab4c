#include "gpu/queue.hpp"

#include <algorithm>
#include <array>

#include "core/error.hpp"
#include "gpu/architecture.hpp"
#include "gpu/driver.hpp"

namespace saccade::gpu {
namespace {

bool overlaps_kernels(const Device& device) { return architecture_of(device.facts().capability).has_dependent_launch; }

bool is_empty(const Launch& launch) { return std::ranges::count(launch.grid, 0U) > 0; }

/// The driver copies as many bytes as the kernel declares, whatever it was given.
void* checked_arguments(const Launch& launch) {
  if (launch.arguments.size() < launch.kernel.argument_bytes) {
    fail("a kernel that takes {} bytes of arguments was given {}", launch.kernel.argument_bytes,
         launch.arguments.size());
  }
  return const_cast<std::byte*>(launch.arguments.data());
}

/// The fields that the driver's descriptions of a launch and of a kernel node have in common.
template <typename Description>
Description geometry_of(const Launch& launch) {
  Description description{};
  description.gridDimX = launch.grid[0];
  description.gridDimY = launch.grid[1];
  description.gridDimZ = launch.grid[2];
  description.blockDimX = launch.threads;
  description.blockDimY = 1;
  description.blockDimZ = 1;
  description.sharedMemBytes = launch.shared_bytes;
  return description;
}

CUlaunchAttribute cluster_attribute(const Launch& launch) {
  CUlaunchAttribute attribute{};
  attribute.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
  attribute.value.clusterDim = {launch.cluster, 1, 1};
  return attribute;
}

void check_launch(CUresult result, const Launch& launch) {
  if (result == CUDA_SUCCESS) return;
  check(result, fmt::format("a launch of {}x{}x{} blocks of {} threads, in clusters of {}, with {} shared bytes",
                            launch.grid[0], launch.grid[1], launch.grid[2], launch.threads, launch.cluster,
                            launch.shared_bytes));
}

CUstream current_stream(const Stream& stream) {
  stream.device().make_current();
  return static_cast<CUstream>(stream.handle());
}

std::shared_ptr<void> timing_event(const Device& device) {
  device.make_current();
  CUevent event = nullptr;
  SACCADE_CUDA_CALL(cuEventCreate, &event, CU_EVENT_DEFAULT);
  return share(device, event, driver().cuEventDestroy);
}

bool is_kernel_node(CUgraphNode node) {
  CUgraphNodeType type{};
  SACCADE_CUDA_CALL(cuGraphNodeGetType, node, &type);
  return type == CU_GRAPH_NODE_TYPE_KERNEL;
}

}  // namespace

Stream::Stream(const Device& device) : device_(&device) {
  device.make_current();
  CUstream stream = nullptr;
  SACCADE_CUDA_CALL(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  stream_ = share(device, stream, driver().cuStreamDestroy);
}

void Stream::launch(const Launch& launch) {
  if (is_empty(launch)) return;
  std::array<CUlaunchAttribute, 2> attributes{};
  auto config = geometry_of<CUlaunchConfig>(launch);
  config.hStream = current_stream(*this);
  config.attrs = attributes.data();
  if (launch.cluster > 1) attributes[config.numAttrs++] = cluster_attribute(launch);
  if (overlaps_kernels(*device_)) {
    CUlaunchAttribute& overlap = attributes[config.numAttrs++];
    overlap.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    overlap.value.programmaticStreamSerializationAllowed = 1;
  }
  void* arguments = checked_arguments(launch);
  check_launch(driver().cuLaunchKernelEx(&config, static_cast<CUfunction>(launch.kernel.function), &arguments, nullptr),
               launch);
}

void Stream::copy(void* destination, const void* source, std::size_t bytes) {
  if (bytes == 0) return;
  SACCADE_CUDA_CALL(cuMemcpyAsync, device_address(destination), device_address(source), bytes, current_stream(*this));
}

void Stream::fill(void* destination, std::byte value, std::size_t bytes) {
  if (bytes == 0) return;
  SACCADE_CUDA_CALL(cuMemsetD8Async, device_address(destination), std::to_integer<unsigned char>(value), bytes,
                    current_stream(*this));
}

void Stream::synchronize() const { check(driver().cuStreamSynchronize(current_stream(*this)), "work on the GPU"); }

Stopwatch::Stopwatch(const Stream& stream)
    : stream_(&stream), start_(timing_event(stream.device())), stop_(timing_event(stream.device())) {}

void Stopwatch::start() {
  SACCADE_CUDA_CALL(cuEventRecord, static_cast<CUevent>(start_.get()), current_stream(*stream_));
}

void Stopwatch::stop() {
  SACCADE_CUDA_CALL(cuEventRecord, static_cast<CUevent>(stop_.get()), current_stream(*stream_));
}

double Stopwatch::microseconds() const {
  stream_->device().make_current();
  auto* stop = static_cast<CUevent>(stop_.get());
  check(driver().cuEventSynchronize(stop), "work on the GPU");
  float milliseconds = 0;
  SACCADE_CUDA_CALL(cuEventElapsedTime, &milliseconds, static_cast<CUevent>(start_.get()), stop);
  return 1e3 * milliseconds;
}

void Graph::launch(const Stream& stream) const {
  SACCADE_CUDA_CALL(cuGraphLaunch, static_cast<CUgraphExec>(executable_.get()), current_stream(stream));
}

GraphBuilder::GraphBuilder(const Device& device) : device_(&device) {
  device.make_current();
  CUgraph graph = nullptr;
  SACCADE_CUDA_CALL(cuGraphCreate, &graph, 0);
  graph_ = share(device, graph, driver().cuGraphDestroy);
}

void GraphBuilder::launch(const Launch& launch) {
  if (is_empty(launch)) return;
  device_->make_current();
  void* arguments = checked_arguments(launch);
  auto parameters = geometry_of<CUDA_KERNEL_NODE_PARAMS>(launch);
  parameters.func = static_cast<CUfunction>(launch.kernel.function);
  parameters.kernelParams = &arguments;
  CUgraphNode node = nullptr;
  check_launch(driver().cuGraphAddKernelNode(&node, static_cast<CUgraph>(graph_.get()), nullptr, 0, &parameters),
               launch);
  if (launch.cluster > 1) {
    const CUlaunchAttribute cluster = cluster_attribute(launch);
    check_launch(driver().cuGraphKernelNodeSetAttribute(node, cluster.id, &cluster.value), launch);
  }
  if (launch.is_urgent) {
    // One step above the default, which leaves an UrgentStream ahead. Every GPU that the kernels run on has that many.
    const CUlaunchAttributeValue urgent{.priority = -1};
    check_launch(driver().cuGraphKernelNodeSetAttribute(node, CU_LAUNCH_ATTRIBUTE_PRIORITY, &urgent), launch);
    has_priorities_ = true;
  }
  kernels_.push_back(launch.kernel);
  append(node, launch.starts_early);
}

void GraphBuilder::copy(void* destination, const void* source, std::size_t bytes) {
  if (bytes == 0) return;
  device_->make_current();
  CUDA_MEMCPY3D copy{};
  copy.srcMemoryType = copy.dstMemoryType = CU_MEMORYTYPE_UNIFIED;
  copy.srcDevice = device_address(source);
  copy.dstDevice = device_address(destination);
  copy.WidthInBytes = copy.srcPitch = copy.dstPitch = bytes;
  copy.Height = copy.srcHeight = copy.dstHeight = 1;
  copy.Depth = 1;
  CUgraphNode node = nullptr;
  SACCADE_CUDA_CALL(cuGraphAddMemcpyNode, &node, static_cast<CUgraph>(graph_.get()), nullptr, 0, &copy,
                    static_cast<CUcontext>(device_->context()));
  append(node);
}

std::uint64_t GraphBuilder::add_condition() const {
  device_->make_current();
  CUgraphConditionalHandle condition = 0;
  SACCADE_CUDA_CALL(cuGraphConditionalHandleCreate, &condition, static_cast<CUgraph>(graph_.get()),
                    static_cast<CUcontext>(device_->context()), 0, CU_GRAPH_COND_ASSIGN_DEFAULT);
  return condition;
}

void GraphBuilder::run_on(std::uint64_t condition, Repeat repeat, const std::function<void(GraphBuilder&)>& record) {
  device_->make_current();
  CUgraphNodeParams parameters{};
  parameters.type = CU_GRAPH_NODE_TYPE_CONDITIONAL;
  parameters.conditional = {.handle = condition,
                            .type = repeat == Repeat::While ? CU_GRAPH_COND_TYPE_WHILE : CU_GRAPH_COND_TYPE_IF,
                            .size = 1,
                            .ctx = static_cast<CUcontext>(device_->context())};
  CUgraphNode node = nullptr;
  SACCADE_CUDA_CALL(cuGraphAddNode_v2, &node, static_cast<CUgraph>(graph_.get()), nullptr, nullptr, 0, &parameters);
  append(node);
  GraphBuilder body(*device_, {graph_, parameters.conditional.phGraph_out[0]});  // The node owns it.
  record(body);
  kernels_.insert(kernels_.end(), body.kernels_.begin(), body.kernels_.end());
  has_priorities_ = has_priorities_ || body.has_priorities_;
}

void GraphBuilder::append(Node node, bool starts_early) {
  auto* child = static_cast<CUgraphNode>(node);
  for (auto entry = frontier_.begin(); entry != frontier_.end(); ++entry) {
    if (std::find(frontier_.begin(), entry, *entry) != entry) continue;  // The driver refuses an edge twice.
    auto* parent = static_cast<CUgraphNode>(*entry);
    CUgraphEdgeData edge{};
    if (overlaps_kernels(*device_) && is_kernel_node(parent) && is_kernel_node(child)) {
      edge.from_port = starts_early ? CU_GRAPH_KERNEL_NODE_PORT_LAUNCH_ORDER : CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC;
      edge.type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC;
    }
    SACCADE_CUDA_CALL(cuGraphAddDependencies_v2, static_cast<CUgraph>(graph_.get()), &parent, &child, &edge, 1);
  }
  frontier_ = {node};
}

Graph GraphBuilder::instantiate() const {
  device_->make_current();
  CUgraphExec executable = nullptr;
  SACCADE_CUDA_CALL(cuGraphInstantiateWithFlags, &executable, static_cast<CUgraph>(graph_.get()),
                    has_priorities_ ? CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY : 0);
  Graph graph;
  graph.kernels_ = kernels_;
  graph.executable_ = share(*device_, executable, driver().cuGraphExecDestroy);
  return graph;
}

}  // namespace saccade::gpu

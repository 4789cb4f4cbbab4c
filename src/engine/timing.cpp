#include "engine/timing.hpp"

#include <algorithm>
#include <optional>

#include "backends/views.hpp"
#include "core/tensor.hpp"
#include "gpu/queue.hpp"
#include "graph/joined_names.hpp"
#include "saccade/buffer.hpp"

namespace saccade::engine {
namespace {

using Clock = std::chrono::steady_clock;

/// Long enough for a GPU's clock to rise.
constexpr double kWarmUpMicroseconds = 2e5;
constexpr double kTimingMicroseconds = 1e6;
constexpr int kFewestRuns = 10;

Timing collect(int runs, const OnRun& on_run, const std::function<double()>& call) {
  int warm_ups = 0;
  const Clock::time_point start = Clock::now();
  for (; warm_ups == 0 || microseconds_since(start) < kWarmUpMicroseconds; ++warm_ups) {
    on_run(0, 0);
    call();
  }
  if (runs == 0)
    runs = std::max(kFewestRuns, static_cast<int>(warm_ups * kTimingMicroseconds / microseconds_since(start)));

  std::vector<double> times(runs);
  for (int run = 0; run < runs; ++run) {
    on_run(run, runs);
    times[run] = call();
  }
  std::ranges::sort(times);
  return {runs, (times[(runs - 1) / 2] + times[runs / 2]) / 2, times[0], times[times.size() * 9 / 10]};
}

Timing time_on_gpu(int runs, const backends::Program& program, int batch, const OnRun& on_run) {
  const backends::Description& description = program.description();
  const gpu::Device& device = *program.gpu();
  std::vector<Buffer> buffers;
  const auto allocate = [&](const TensorInfo& info) {
    const Shape largest = backends::shape_at_batch(info, description.max_batch);
    return buffers.emplace_back(element_count(largest) * size_of(info.dtype), Memory::Cuda, device.ordinal()).data();
  };
  std::vector<void*> inputs;
  for (const TensorInfo& info : description.inputs) {
    inputs.push_back(allocate(info));
    const Tensor values = random_tensor(info.dtype, backends::shape_at_batch(info, batch));
    buffers.back().write(values.bytes.data(), values.bytes.size());
  }
  std::vector<void*> outputs(description.outputs.size());
  std::ranges::transform(description.outputs, outputs.begin(), allocate);

  const auto execution = program.create_execution();
  std::optional<gpu::Graph> graph;
  if (program.records()) {
    gpu::GraphBuilder builder(device);
    execution->record(builder, batch, inputs, outputs);
    graph = builder.instantiate();
  }
  const std::vector<TensorView> input_views = backends::cuda_views(description.inputs, inputs, batch);
  std::vector<TensorView> output_views = backends::cuda_views(description.outputs, outputs, batch);
  const gpu::Stream stream(device);
  gpu::Stopwatch stopwatch(stream);
  return collect(runs, on_run, [&] {
    stopwatch.start();
    graph ? graph->launch(stream) : execution->enqueue(stream.handle(), batch, input_views, output_views);
    stopwatch.stop();
    return stopwatch.microseconds();
  });
}

}  // namespace

double microseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::micro>(Clock::now() - start).count();
}

Timing time_calls(int runs, const std::function<void()>& call, const OnRun& on_run) {
  return collect(runs, on_run, [&] {
    const Clock::time_point start = Clock::now();
    call();
    return microseconds_since(start);
  });
}

Timing time_network(int runs, const std::shared_ptr<const backends::Program>& program, int batch, const OnRun& on_run) {
  const bool bounded = std::ranges::all_of(program->description().outputs, is_bounded, &TensorInfo::shape);
  if (program->gpu() != nullptr && bounded) return time_on_gpu(runs, *program, batch, on_run);
  Context context(engine::engine_of(program));
  std::vector<Tensor> inputs;
  for (const TensorInfo& info : program->description().inputs) {
    context.bind(info.name,
                 inputs.emplace_back(random_tensor(info.dtype, backends::shape_at_batch(info, batch))).view());
  }
  return time_calls(
      runs, [&] { context.run(); }, on_run);
}

std::map<std::string, double> time_by_layer(const backends::Program& program) {
  std::map<std::string, double> times;
  for (const backends::LayerTime& kernel : program.create_execution()->time_layers(program.description().max_batch)) {
    const std::vector<std::string> names = graph::layers_named_in(kernel.name);
    for (const std::string& name : names) times[name] += kernel.microseconds / static_cast<double>(names.size());
  }
  return times;
}

}  // namespace saccade::engine

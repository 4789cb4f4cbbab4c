#include "tasks/calibration/sample_runs.hpp"

#include <algorithm>
#include <atomic>

#include "core/parallel.hpp"
#include "engine/program.hpp"

namespace saccade::tasks {

std::shared_ptr<const backends::Program> cpu_program_for(const graph::Model& model, const std::vector<Shape>& shapes,
                                                         backends::Aim aim) {
  EngineOptions options{.device = "cpu", .precision = Precision::Fp32};
  for (std::size_t i = 0; i < shapes.size(); ++i) options.shapes[model.inputs()[i].name] = shapes[i];
  return engine::load_program(engine::ModelFile(model), options, aim);
}

SampleRunner::SampleRunner(const std::shared_ptr<const backends::Program>& program)
    : engine_(engine::engine_of(program)), context_(engine_) {}

std::vector<TensorView> SampleRunner::run(const Tensors& inputs, const Tensor* extra) {
  for (std::size_t i = 0; i < engine_.inputs().size(); ++i) {
    context_.bind(engine_.inputs()[i].name, const_cast<Tensor&>(i < inputs.size() ? inputs[i] : *extra).view());
  }
  context_.run();
  std::vector<TensorView> outputs;
  for (const TensorInfo& output : engine_.outputs()) outputs.push_back(context_.output(output.name));
  return outputs;
}

Tensors SampleRunner::copy_of_run(const Tensors& inputs, const Tensor* extra) {
  Tensors outputs;
  for (const TensorView& view : run(inputs, extra)) {
    const auto* bytes = static_cast<const std::byte*>(view.data);
    outputs.push_back({view.dtype, view.shape, {bytes, bytes + view.bytes()}});
  }
  return outputs;
}

void run_jobs(const std::shared_ptr<const backends::Program>& program, std::size_t count, std::string_view step,
              const Progress& progress, const std::function<void(std::size_t, SampleRunner&)>& work) {
  // Enough that few runners idle at the end of a round, and few enough for the progress to move.
  constexpr std::size_t kJobsOfRunner = 4;
  std::vector<SampleRunner> runners;
  while (runners.size() < std::min<std::size_t>(count, program->description().parallel_runs))
    runners.emplace_back(program);
  for (std::size_t first = 0; first < count; first += kJobsOfRunner * runners.size()) {
    progress(step, first, count);
    const std::size_t end = std::min(count, first + kJobsOfRunner * runners.size());
    std::atomic<std::size_t> next = first;
    parallel_for(runners.size(), [&](std::size_t runner) {
      for (std::size_t job = next++; job < end; job = next++) work(job, runners[runner]);
    });
  }
}

}  // namespace saccade::tasks

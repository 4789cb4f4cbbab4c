#pragma once

#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "backends/backend.hpp"
#include "graph/model.hpp"
#include "tasks/calibration/judge.hpp"

namespace saccade::tasks {

using Progress = std::function<void(std::string_view step, std::uint64_t done, std::uint64_t total)>;

/// In FP32 on the CPU, for inputs of these shapes.
std::shared_ptr<const backends::Program> cpu_program_for(const graph::Model& model, const std::vector<Shape>& shapes,
                                                         backends::Aim aim);

/// Runs one sample at a time.
class SampleRunner {
 public:
  explicit SampleRunner(const std::shared_ptr<const backends::Program>& program);

  /// `extra` is one more input. The views last until the next call.
  std::vector<TensorView> run(const Tensors& inputs, const Tensor* extra = nullptr);
  Tensors copy_of_run(const Tensors& inputs, const Tensor* extra = nullptr);

 private:
  Engine engine_;
  Context context_;
};

/// Calls work(job, runner) for so many jobs, as many at once as the program takes. Progress is told on this thread.
void run_jobs(const std::shared_ptr<const backends::Program>& program, std::size_t count, std::string_view step,
              const Progress& progress, const std::function<void(std::size_t, SampleRunner&)>& work);

}  // namespace saccade::tasks

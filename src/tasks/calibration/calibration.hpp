#pragma once

#include <optional>
#include <vector>

#include "graph/quantise/quantiser.hpp"
#include "saccade/build.hpp"
#include "tasks/calibration/sample_runs.hpp"

namespace saccade::tasks {

struct Samples {
  std::vector<Tensors> calibration;
  std::vector<Tensors> held_out;  ///< Only the agreement is measured on these.
};

/// Quantises a model: finds its scales and weights, then keeps its most sensitive layers in floats until its results
/// agree with FP32's. The networks run on the CPU, with the roundings simulated, so it serves any device.
class Calibration {
 public:
  Calibration(const graph::Model& model, Samples samples, Judge judge, graph::quantise::Format format,
              std::optional<double> agreement, Progress progress);

  /// In QDQ form.
  [[nodiscard]] const graph::Model& model() const { return *quantised_; }
  /// With the agreement of a program that was built from model(), and without its times.
  [[nodiscard]] CalibrationReport report(const std::shared_ptr<const backends::Program>& program) const;

 private:
  void run_held_out_exactly(const graph::Model& model);
  void observe(graph::quantise::Quantiser& quantiser) const;
  [[nodiscard]] double agreement_of(const std::shared_ptr<const backends::Program>& program,
                                    std::string_view step) const;
  [[nodiscard]] std::vector<double> sensitivities(const graph::quantise::Rounded& rounded) const;
  [[nodiscard]] std::vector<bool> choose_groups(const graph::quantise::Rounded& rounded) const;

  Samples samples_;
  std::vector<Shape> shapes_;
  Judge judge_;
  Progress progress_;
  std::vector<Tensors> exact_;  ///< FP32's outputs for the samples that are held out.
  std::optional<graph::Model> quantised_;
  CalibrationReport report_;
};

}  // namespace saccade::tasks

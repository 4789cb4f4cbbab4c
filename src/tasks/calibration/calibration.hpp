#pragma once

#include <map>
#include <memory>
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
  [[nodiscard]] graph::Model model() const { return graph::quantise::write_qdq(*rounded_, chosen_groups()); }

  [[nodiscard]] double wanted_agreement() const { return wanted_agreement_; }
  [[nodiscard]] double agreement_of(const std::shared_ptr<const backends::Program>& program,
                                    std::string_view step) const;

  /// Leaves in floats this share of the groups that are still quantised, the most sensitive first. Throws if none is
  /// left.
  void keep_more_in_floats(double share);

  using LayerTimes = std::map<std::string, double>;
  /// Leaves in floats the layers that are faster so, and at least the half that gains the least. False if only the
  /// last group is left, which stays.
  bool keep_in_floats(const LayerTimes& quantised, const LayerTimes& in_floats);

  /// Without what is measured on the engine: its agreement and times.
  [[nodiscard]] CalibrationReport report() const;

 private:
  void run_held_out_exactly(const graph::Model& model, bool may_compare_tensors);
  void observe(graph::quantise::Quantiser& quantiser) const;
  [[nodiscard]] std::vector<double> sensitivities() const;
  const std::vector<std::size_t>& most_sensitive_first();
  void keep_sensitive_groups_in_floats();
  [[nodiscard]] std::vector<bool> chosen_groups() const;
  void require_a_quantised_layer() const;

  // What is large is shared, so that copies are cheap.
  std::shared_ptr<const Samples> samples_;
  std::shared_ptr<const std::vector<Tensors>> exact_;  ///< FP32's outputs for the samples that are held out.
  std::shared_ptr<const graph::quantise::Rounded> rounded_;
  std::vector<Shape> shapes_;
  Judge judge_;
  Progress progress_;
  double wanted_agreement_;
  std::vector<std::size_t> order_;         ///< Of the groups, once it has been needed.
  std::vector<std::string_view> reasons_;  ///< For each group, why it stays in floats. Empty if it does not.
};

}  // namespace saccade::tasks

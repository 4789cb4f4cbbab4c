#pragma once

#include <memory>
#include <vector>

#include "core/tensor.hpp"
#include "tasks/model.hpp"

namespace saccade::tasks {

/// A network's inputs or outputs for one run.
using Tensors = std::vector<Tensor>;

/// A weighted mean of likenesses from 0 to 1.
struct Agreement {
  double sum = 0;
  double weight = 0;

  void add(double likeness, double own_weight) {
    sum += likeness * own_weight;
    weight += own_weight;
  }
  void add(const Agreement& other) { add(other.value(), other.weight); }
  [[nodiscard]] double value() const { return weight > 0 ? sum / weight : 1; }
};

/// Says how well a quantised network's outputs agree with FP32's. Thread-safe.
class Judge {
 public:
  /// By the tensors themselves: 1 less the error's share of each one's standard deviation.
  Judge() = default;
  /// By the task's results: each should have a counterpart of its class, in its place and with its score.
  Judge(const Model& model, const SizedModel& sized);

  [[nodiscard]] Agreement compare(const Tensors& exact, const Tensors& rounded) const;
  /// What keeps the task's own measure, such as AP, within about a point.
  [[nodiscard]] double usual_agreement() const;

 private:
  [[nodiscard]] Results decode(const Tensors& outputs, const Thresholds& thresholds) const;

  std::shared_ptr<const Decoder> decoder_;
  std::shared_ptr<const Image> canvas_;  ///< Of the network's size. Results are in its pixels.
  Thresholds found_;
  Thresholds counterparts_;
};

}  // namespace saccade::tasks

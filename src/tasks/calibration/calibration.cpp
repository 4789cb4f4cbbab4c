#include "tasks/calibration/calibration.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/error.hpp"
#include "core/trace.hpp"
#include "graph/quantise/quantiser.hpp"

namespace saccade::tasks {
namespace {

namespace quantise = graph::quantise;
using backends::Aim;

/// The results on the held-out samples must weigh this much: about three confident ones, counted from both sides.
constexpr double kLeastWeight = 3;
/// Each group is probed on as many samples as fit this many multiplications in all, within the bounds below. That only
/// orders the groups, whose sensitivities differ by powers of ten.
constexpr double kMacsOfProbes = 1e12;
constexpr double kFewestProbes = 2;
constexpr double kMostProbes = 6;
/// They are the richest in results of so many samples.
constexpr std::size_t kCandidatesForProbes = 16;

constexpr std::string_view kSensitive = "sensitive";

Agreement total_of(const std::vector<Agreement>& parts) {
  Agreement total;
  for (const Agreement& part : parts) total.add(part);
  return total;
}

/// A probe rounds only activations, so it makes their error as large as that of the weights' rounding too.
float amount_of_probe(const quantise::Rounded& rounded, const quantise::Group& group) {
  constexpr double kLargestAmount = 8;
  double of_activations = 0;
  double of_weights = 0;
  for (const int layer : group.layers) {
    of_activations += rounded.layers[layer].activation_error;
    of_weights += rounded.layers[layer].weight_error;
  }
  return static_cast<float>(of_activations > 0 ? std::min(std::sqrt(1 + of_weights / of_activations), kLargestAmount)
                                               : 1);
}

/// Roughly the share of the time that a group saves. Small layers are bound by memory, and gain about alike.
double benefit_of(const quantise::Placement& placement, const quantise::Group& group) {
  return group.macs / placement.macs + static_cast<double>(std::max<std::size_t>(group.layers.size(), 1)) /
                                           static_cast<double>(2 * placement.layers.size());
}

}  // namespace

Calibration::Calibration(const graph::Model& model, Samples samples, Judge judge, quantise::Format format,
                         std::optional<double> agreement, Progress progress)
    : samples_(std::make_shared<const Samples>(std::move(samples))),
      judge_(std::move(judge)),
      progress_(std::move(progress)),
      wanted_agreement_(agreement.value_or(judge_.usual_agreement())) {
  for (const Tensor& input : samples_->calibration[0]) shapes_.push_back(input.shape);
  quantise::Quantiser quantiser(model, shapes_, format, static_cast<int>(samples_->calibration.size()));
  run_held_out_exactly(model, agreement.has_value());
  observe(quantiser);
  progress_("rounding weights", 0, 0);
  rounded_ = std::make_shared<const quantise::Rounded>(std::move(quantiser).finish());
  reasons_.resize(rounded_->placement.groups.size());
  if (wanted_agreement_ > 0) keep_sensitive_groups_in_floats();
  require_a_quantised_layer();
}

void Calibration::run_held_out_exactly(const graph::Model& model, bool may_compare_tensors) {
  std::vector<Tensors> exact(samples_->held_out.size());
  std::vector<Agreement> weights(exact.size());
  run_jobs(cpu_program_for(model, shapes_, Aim::Throughput), exact.size(), "running in FP32", progress_,
           [&](std::size_t sample, SampleRunner& runner) {
             exact[sample] = runner.copy_of_run(samples_->held_out[sample]);
             weights[sample] = judge_.compare(exact[sample], exact[sample]);
           });
  exact_ = std::make_shared<const std::vector<Tensors>>(std::move(exact));
  if (total_of(weights).weight >= kLeastWeight) return;
  if (!may_compare_tensors) {
    fail(
        "{} finds next to nothing in the calibration samples, so its accuracy cannot be measured: give it some like "
        "those that it will see, or set an --agreement for its raw outputs",
        model.name());
  }
  judge_ = Judge();
}

void Calibration::observe(quantise::Quantiser& quantiser) const {
  const trace::Span span("calibrate");
  SampleRunner runner(cpu_program_for(quantiser.tapped_model(), shapes_, Aim::Latency));
  for (std::size_t sample = 0; sample < samples_->calibration.size(); ++sample) {
    progress_("calibrating", sample, samples_->calibration.size());
    quantiser.observe(runner.run(samples_->calibration[sample]));
  }
}

double Calibration::agreement_of(const std::shared_ptr<const backends::Program>& program, std::string_view step) const {
  const trace::Span span("measure agreement");
  std::vector<Agreement> parts(exact_->size());
  run_jobs(program, parts.size(), step, progress_, [&](std::size_t sample, SampleRunner& runner) {
    parts[sample] = judge_.compare((*exact_)[sample], runner.copy_of_run(samples_->held_out[sample]));
  });
  return total_of(parts).value();
}

/// The square of what each group alone takes from the agreement, as independent errors add in squares.
std::vector<double> Calibration::sensitivities() const {
  const quantise::Rounded& rounded = *rounded_;
  const trace::Span span("probe layers");
  const std::vector<quantise::Group>& groups = rounded.placement.groups;
  const Tensor no_amounts = Tensor::zeros(DType::Float32, {std::ssize(groups)});
  std::vector<Shape> shapes = shapes_;
  shapes.push_back(no_amounts.shape);
  const auto probe = cpu_program_for(quantise::write_probe(rounded), shapes, Aim::Throughput);

  struct Reference {
    const Tensors* inputs = nullptr;
    Tensors outputs;
    double weight = 0;
  };
  std::vector<Reference> references(std::min(samples_->calibration.size(), kCandidatesForProbes));
  run_jobs(probe, references.size(), "choosing samples", progress_, [&](std::size_t index, SampleRunner& runner) {
    Reference& reference = references[index];
    reference.inputs = &samples_->calibration[index * samples_->calibration.size() / references.size()];
    reference.outputs = runner.copy_of_run(*reference.inputs, &no_amounts);
    reference.weight = judge_.compare(reference.outputs, reference.outputs).weight;
  });
  std::ranges::stable_sort(references, std::greater(), &Reference::weight);
  const double affordable = kMacsOfProbes / rounded.placement.macs / static_cast<double>(groups.size());
  references.resize(
      std::min(references.size(), static_cast<std::size_t>(std::clamp(affordable, kFewestProbes, kMostProbes))));

  std::vector<std::vector<Agreement>> parts(groups.size(), std::vector<Agreement>(references.size()));
  run_jobs(probe, groups.size() * references.size(), "finding sensitive layers", progress_,
           [&](std::size_t job, SampleRunner& runner) {
             const std::size_t group = job / references.size();
             const Reference& reference = references[job % references.size()];
             Tensor amounts = no_amounts;
             amounts.set_float(static_cast<std::int64_t>(group), amount_of_probe(rounded, groups[group]));
             parts[group][job % references.size()] =
                 judge_.compare(reference.outputs, runner.copy_of_run(*reference.inputs, &amounts));
           });
  std::vector<double> losses;
  for (const std::vector<Agreement>& own : parts) losses.push_back(std::pow(1 - total_of(own).value(), 2));
  return losses;
}

/// By what they cost for what they save.
const std::vector<std::size_t>& Calibration::most_sensitive_first() {
  if (!order_.empty()) return order_;
  const quantise::Placement& placement = rounded_->placement;
  const std::vector<double> losses = sensitivities();
  order_.resize(losses.size());
  std::iota(order_.begin(), order_.end(), 0);
  std::ranges::stable_sort(order_, std::greater(), [&](std::size_t group) {
    return losses[group] / benefit_of(placement, placement.groups[group]);
  });
  return order_;
}

/// Bisects for the fewest that must stay in floats.
void Calibration::keep_sensitive_groups_in_floats() {
  const std::size_t groups = reasons_.size();
  const auto falls_short = [&](std::size_t kept) {
    const std::string step = fmt::format("trying {} of {} tensors in 8 bits", groups - kept, groups);
    return agreement_of(cpu_program_for(model(), shapes_, Aim::Throughput), step) < wanted_agreement_;
  };
  if (!falls_short(0)) return;
  const std::vector<std::size_t>& order = most_sensitive_first();
  const auto keep_first = [&](std::size_t count) {
    for (std::size_t rank = 0; rank < groups; ++rank) reasons_[order[rank]] = rank < count ? kSensitive : "";
  };
  std::size_t too_few = 0;
  std::size_t enough = groups;
  while (enough - too_few > 1) {
    const std::size_t middle = std::midpoint(too_few, enough);
    keep_first(middle);
    (falls_short(middle) ? too_few : enough) = middle;
  }
  keep_first(enough);
}

void Calibration::keep_more_in_floats(double share) {
  auto count = static_cast<int>(std::ceil(share * static_cast<double>(std::ranges::count(chosen_groups(), true))));
  for (const std::size_t group : most_sensitive_first()) {
    if (reasons_[group].empty() && count-- > 0) reasons_[group] = kSensitive;
  }
  require_a_quantised_layer();
}

bool Calibration::keep_in_floats(const LayerTimes& quantised, const LayerTimes& in_floats) {
  const quantise::Placement& placement = rounded_->placement;
  std::vector<double> savings(reasons_.size());
  for (const quantise::Layer& layer : placement.layers) {
    if (quantised.contains(layer.name) && in_floats.contains(layer.name)) {
      savings[layer.group] += in_floats.at(layer.name) - quantised.at(layer.name);
    }
  }
  std::vector<std::size_t> order;
  for (std::size_t group = 0; group < reasons_.size(); ++group) {
    if (reasons_[group].empty()) order.push_back(group);
  }
  // A group without layers gains only through those around it.
  std::ranges::stable_sort(order, std::greater(), [&](std::size_t group) {
    return std::pair(!placement.groups[group].layers.empty(), savings[group]);
  });
  // Timed alone, a layer shows neither what its roundings cost nor the fusions that it prevents.
  for (std::size_t rank = 1; rank < order.size(); ++rank) {
    if (2 * rank >= order.size() || savings[order[rank]] <= 0) reasons_[order[rank]] = "faster in floats";
  }
  return order.size() > 1;
}

std::vector<bool> Calibration::chosen_groups() const {
  std::vector<bool> chosen;
  for (const std::string_view reason : reasons_) chosen.push_back(reason.empty());
  return chosen;
}

void Calibration::require_a_quantised_layer() const {
  const auto is_quantised = [&](const quantise::Layer& layer) { return reasons_[layer.group].empty(); };
  if (std::ranges::any_of(rounded_->placement.layers, is_quantised)) return;
  fail(
      "{} cannot be quantised: with even one layer in 8 bits, its results agree with FP32's by less than {:.4g}% "
      "(--agreement)",
      rounded_->model.name(), 100 * wanted_agreement_);
}

CalibrationReport Calibration::report() const {
  CalibrationReport report{.calibration_samples = static_cast<int>(samples_->calibration.size()),
                           .held_out_samples = static_cast<int>(samples_->held_out.size()),
                           .wanted_agreement = wanted_agreement_};
  const quantise::Placement& placement = rounded_->placement;
  for (const quantise::Layer& layer : placement.layers) {
    if (const std::string_view reason = reasons_[layer.group]; !reason.empty()) {
      report.float_layers.push_back({layer.name, std::string(reason)});
    } else {
      ++report.quantised_layers;
      report.quantised_share += layer.macs / placement.macs;
    }
  }
  std::ranges::copy(placement.unsuited, std::back_inserter(report.float_layers));
  return report;
}

}  // namespace saccade::tasks

#include "graph/quantise/quantiser.hpp"

#include <algorithm>
#include <numeric>

#include "core/error.hpp"
#include "core/parallel.hpp"
#include "core/trace.hpp"
#include "graph/extract.hpp"
#include "graph/quantise/forms.hpp"
#include "graph/quantise/opset.hpp"

namespace saccade::graph::quantise {
namespace {

Model prepared(const Model& original, const std::vector<Shape>& input_shapes, Format format) {
  if (quantised_precision(original)) {
    fail("{} is quantised already, and runs with its own scales: build it without --calibration", original.name());
  }
  const Model model = without_float16(without_functions(original));
  const int opset = format == Format::Fp8 ? kOpsetOfFp8 : kOpsetOfChannelScales;
  return model.opset() >= opset ? model : with_opset(model, opset, infer_facts(model, input_shapes));
}

}  // namespace

Quantiser::Quantiser(const Model& model, const std::vector<Shape>& input_shapes, Format format, int samples)
    : input_shapes_(input_shapes), format_(format), rounded_{prepared(model, input_shapes, format)} {
  rounded_.facts = infer_facts(rounded_.model, input_shapes);
  const Placement& placement = rounded_.placement = find_placement(rounded_.model, rounded_.facts, format);
  if (placement.layers.empty()) {
    fail(
        "{} has no layer that would be faster in 8 bits: those are dense convolutions and matrix multiplications by "
        "constant weights, from {} channels on",
        model.name(), kFewestChannels);
  }
  for (const Group& group : placement.groups) {
    for (const auto& [name, layout] : group.sources) taps_[name].histograms.emplace(layout);
  }
  for (int index = 0; index < std::ssize(placement.layers); ++index) {
    taps_[placement.layers[index].input].rows.emplace(index, InputRows(placement.layers[index], samples));
  }
}

Model Quantiser::tapped_model() const {
  std::vector<Port> outputs;
  for (const auto& entry : taps_) outputs.push_back({.name = entry.first, .has_shape = false});
  return Model::parse(extract(rounded_.model, input_shapes_, outputs), rounded_.model.name());
}

void Quantiser::observe(std::span<const TensorView> outputs) {
  const trace::Span span("gather statistics");
  parallel_for(taps_.size(), [&](std::size_t index) {
    auto& [name, tap] = *std::next(taps_.begin(), static_cast<std::ptrdiff_t>(index));
    const auto* values = static_cast<const float*>(outputs[index].data);
    if (tap.histograms && !tap.histograms->add(values)) {
      fail("the tensor '{}' of {} is not finite in FP32 on a calibration sample", name, rounded_.model.name());
    }
    for (auto& entry : tap.rows) entry.second.add(values);
  });
}

Rounded Quantiser::finish() && {
  const trace::Span span("round weights");
  const Placement& placement = rounded_.placement;
  rounded_.ranges.resize(placement.groups.size());
  parallel_for(placement.groups.size(), [&](std::size_t index) {
    std::vector<const ChannelHistograms*> histograms;
    for (const auto& source : placement.groups[index].sources)
      histograms.push_back(&*taps_.at(source.first).histograms);
    rounded_.ranges[index] = choose_range(placement, placement.groups[index], histograms, format_);
  });
  rounded_.layers.resize(placement.layers.size());
  parallel_for(placement.layers.size(), [&](std::size_t index) {
    const Layer& layer = placement.layers[index];
    rounded_.layers[index] =
        round_layer(layer, taps_.at(layer.input).rows.at(static_cast<int>(index)), rounded_.ranges[layer.group]);
  });
  taps_.clear();
  return std::move(rounded_);
}

}  // namespace saccade::graph::quantise

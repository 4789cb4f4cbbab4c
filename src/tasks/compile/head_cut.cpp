#include "tasks/compile/head_cut.hpp"

#include <cmath>
#include <numeric>

#include "core/files.hpp"
#include "engine/program.hpp"
#include "graph/extract.hpp"
#include "tasks/signature.hpp"

namespace saccade::tasks {
namespace {

/// For each candidate: its score, its class, its box, and its keypoints.
using DecodedRows = std::vector<std::vector<float>>;

DecodedRows decoded(const Reading& reading, std::vector<Tensor>& outputs) {
  std::vector<void*> pointers;
  pointers.reserve(outputs.size());
  for (Tensor& output : outputs) pointers.push_back(output.bytes.data());
  return ops::decode_every_row({.heads = reading.heads, .keypoints = reading.keypoints}, pointers);
}

/// Scales each head's anchor so that its boxes have the sizes of the whole model's.
std::vector<float> fitted_anchors(const Reading& cut, const DecodedRows& cut_rows, const DecodedRows& whole_rows) {
  std::vector<float> anchors;
  std::size_t first = 0;
  for (const ops::Head& head : cut.heads) {
    for (const int axis : {0, 1}) {
      const auto total = [&](const DecodedRows& rows) {
        const auto add = [&](double sum, const std::vector<float>& row) { return sum + row[4 + axis] - row[2 + axis]; };
        const auto own = std::span(rows).subspan(first, head.rows);
        return std::accumulate(own.begin(), own.end(), 0.0, add);
      };
      const double size = (axis == 0 ? head.anchor_width : head.anchor_height) * total(whole_rows) / total(cut_rows);
      anchors.push_back(static_cast<float>(std::round(size * 100) / 100));
    }
    first += head.rows;
  }
  return anchors;
}

/// Classes are not compared: where two are as likely, rounding picks one.
bool are_alike(const std::vector<float>& a, const std::vector<float>& b) {
  // Far above the rounding of FP32, and far below what a wrong stride or anchor does.
  constexpr float kScoreTolerance = 1e-3F;
  constexpr float kPixelTolerance = 0.05F;
  const float pixels = kPixelTolerance + 2e-3F * (std::abs(a[4] - a[2]) + std::abs(a[5] - a[3]));
  const auto is_near = [&](float x, float y) { return std::abs(x - y) <= pixels; };
  return std::abs(a[0] - b[0]) <= kScoreTolerance &&
         std::equal(a.begin() + 2, a.end(), b.begin() + 2, b.end(), is_near);
}

}  // namespace

Network load_on_cpu(const engine::ModelFile& file, const Tensor& picture) {
  const EngineOptions options{
      .device = "cpu", .precision = Precision::Fp32, .shapes = {{file.inputs()[0].name, picture.shape}}};
  return {engine::load_program(file, options), {picture}};
}

std::vector<graph::Port> output_ports(const Network& network) {
  std::vector<graph::Port> ports;
  for (const TensorInfo& output : network.program->description().outputs) {
    ports.push_back({output.name, output.dtype, output.shape});
  }
  return ports;
}

std::optional<HeadCut> find_head_cut(const LoadedModel& whole, const Reading& reading,
                                     const std::filesystem::path& scratch) {
  if (whole.family.read_cut == nullptr) return std::nullopt;
  const graph::Model model = whole.file.model();
  const std::string read_output = model.outputs()[reading.heads[0].boxes.output].name;
  Card card = whole.card;
  card.outputs = graph::last_convolutions(model, std::span(&read_output, 1));
  if (card.outputs->empty()) return std::nullopt;

  std::vector<graph::Port> ports;
  for (const std::string& name : *card.outputs) ports.push_back({.name = name, .has_shape = false});
  const Tensor& picture = whole.network.inputs[0];
  write_file(scratch, graph::extract(model, std::span(&picture.shape, 1), ports));
  const Network network = load_on_cpu(engine::ModelFile(scratch), picture);
  const Signature signature =
      signature_of(network, whole.inputs, card, whole.inputs.size_in(picture.shape), model.name());
  std::optional<Reading> cut = whole.family.read_cut(signature);
  if (!cut) return std::nullopt;

  std::vector<Tensor> whole_outputs = run_once(whole.network);
  std::vector<Tensor> cut_outputs = run_once(network);
  const DecodedRows expected = decoded(reading, whole_outputs);
  DecodedRows found = decoded(*cut, cut_outputs);
  if (found.size() != expected.size()) return std::nullopt;
  if (cut->heads[0].anchor_width != 0) {
    card.anchors = fitted_anchors(*cut, found, expected);
    cut = whole.family.read_cut(signature);
    if (!cut) return std::nullopt;
    found = decoded(*cut, cut_outputs);
  } else {
    card.anchors.reset();
  }
  if (!std::ranges::equal(expected, found, are_alike)) return std::nullopt;
  return HeadCut{output_ports(network), card.anchors.value_or(std::vector<float>())};
}

}  // namespace saccade::tasks

#include "graph/analysis/quantised.hpp"

#include <algorithm>
#include <cmath>
#include <span>
#include <unordered_set>

#include "core/parallel.hpp"
#include "graph/analysis/values.hpp"

namespace saccade::graph {
namespace {

/// Whether each weight is within a share of `tolerance` from a code times `scale`.
bool fits_scale(std::span<const float> weights, float scale, bool as_float8, float tolerance) {
  const float inverse = 1 / scale;
  return std::ranges::all_of(weights, [&](float weight) {
    const float exact = weight * inverse;
    const float code = as_float8 ? round_to_float8(exact) : std::clamp(std::rint(exact), -128.0F, 127.0F);
    return std::abs(code - exact) <= std::abs(exact) * tolerance;
  });
}

/// Tries each code that the largest weight could have.
std::optional<float> scale_of_filter(std::span<const float> weights, bool as_float8) {
  // The rounding of a few operations in FP32, and then of FP16, which a model may have dequantised to.
  static constexpr std::array kTolerances{0x1p-20F, 0x1p-10F};
  if (weights.empty()) return 1;
  const float largest = std::ranges::max(weights, {}, [](float weight) { return std::abs(weight); });
  for (const float tolerance : kTolerances) {
    // Float8s twice as large are Float8s too, so the top eight do. Only -128 has no opposite among the integers.
    for (int number = 1; number <= (as_float8 ? 8 : 128); ++number) {
      const float code = as_float8 ? from_float8(static_cast<std::uint8_t>(to_float8(kLargestFloat8) + 1 - number))
                                   : static_cast<float>(-number);
      const float scale = largest / code;
      if (std::isnormal(scale) && fits_scale(weights, scale, as_float8, tolerance)) return scale;
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<Quantisation> quantisation_of(const Graph& graph, const Expr& x) {
  std::optional<Quantisation> common;
  std::unordered_set<const ExprNode*> seen;
  for (std::vector pending{x}; !pending.empty();) {
    const Expr part = pending.back();
    pending.pop_back();
    if (!seen.insert(part.node()).second || part == Expr(0.0F)) continue;
    if (part->op == Op::Select || part->op == Op::Max || part->op == Op::Min) {
      pending.insert(pending.end(), part->arguments.end() - 2, part->arguments.end());
    } else if (part->op == Op::ReduceMax) {
      pending.push_back(pooled_term(part));
    } else {
      const auto own = part->op == Op::Load ? graph[part->value].quantisation : quantisation_of(part);
      if (!own || (common && common != own)) return std::nullopt;
      common = own;
    }
  }
  return common;
}

void infer_quantisation(Graph& graph) {
  for (Value& value : graph.values) {
    value.quantisation.reset();
    if (const auto* compute = std::get_if<Compute>(&value.definition)) {
      value.quantisation = quantisation_of(graph, compute->body);
    } else if (const auto* concat = std::get_if<Concat>(&value.definition)) {
      const std::optional<Quantisation>& first = graph[concat->parts[0]].quantisation;
      if (std::ranges::all_of(concat->parts, [&](ValueId part) { return graph[part].quantisation == first; })) {
        value.quantisation = first;
      }
    }
  }
}

std::vector<float> find_filter_scales(const Tensor& weights, int filter_axis, bool as_float8) {
  const std::vector<float> all = weights.floats();
  const std::int64_t filters = weights.shape[filter_axis];
  const std::int64_t length = weights.size() / filters;
  const auto [filter_stride, stride] =
      filter_axis == 0 ? std::array{length, std::int64_t{1}} : std::array{std::int64_t{1}, filters};
  std::vector<float> scales;
  std::vector<float> nonzero;
  for (std::int64_t filter = 0; filter < filters; ++filter) {
    nonzero.clear();
    for (std::int64_t i = 0; i < length; ++i) {
      if (const float weight = all[filter * filter_stride + i * stride]; weight != 0) nonzero.push_back(weight);
    }
    const std::optional<float> scale = scale_of_filter(nonzero, as_float8);
    if (!scale) return {};
    scales.push_back(*scale);
  }
  return scales;
}

FilterScales find_quantised_gemms(const Graph& graph) {
  // So many products of 255 and 128 fit into 32 bits.
  constexpr std::int64_t kMostDepth = 1 << 16;
  std::vector<std::pair<ValueId, Gemm>> candidates;
  for (ValueId id = 0; id < graph.size(); ++id) {
    const std::optional<Gemm> gemm = gemm_of(graph, id);
    if (!gemm || !gemm->has_fixed_weights || !graph[gemm->input].quantisation) continue;
    const Shape& filters = graph[gemm->weights].shape;
    if (element_count(filters) <= kMostDepth * filters[gemm->filter_axis]) candidates.emplace_back(id, *gemm);
  }
  FilterScales scales(graph.size());
  parallel_for(candidates.size(), [&](std::size_t i) {
    const auto& [id, gemm] = candidates[i];
    const bool as_float8 = graph[gemm.input].quantisation->code == Quantisation::Code::Float8;
    scales[id] = find_filter_scales(*graph.constant(gemm.weights), gemm.filter_axis, as_float8);
  });
  return scales;
}

}  // namespace saccade::graph

#include "graph/analysis/quantised.hpp"

#include <algorithm>
#include <cmath>
#include <span>
#include <unordered_set>

#include "core/parallel.hpp"
#include "graph/analysis/values.hpp"

namespace saccade::graph {
namespace {

int lowest_integer(WeightCode kind) { return kind == WeightCode::Int9 ? -256 : -128; }

float nearest_code(float x, WeightCode kind) {
  if (kind == WeightCode::Float8) return round_to_float8(x);
  return std::clamp(std::rint(x), static_cast<float>(lowest_integer(kind)), kind == WeightCode::Int9 ? 254.0F : 127.0F);
}

/// Whether each weight is within a share of `tolerance` from a code times `scale`.
bool fits_scale(std::span<const float> weights, float scale, WeightCode kind, float tolerance) {
  const float inverse = 1 / scale;
  return std::ranges::all_of(weights, [&](float weight) {
    const float exact = weight * inverse;
    return std::abs(nearest_code(exact, kind) - exact) <= std::abs(exact) * tolerance;
  });
}

/// Tries each code that the largest weight could have: the negative ones among integers, since they reach further, and
/// the top eight Float8s, since doubling any other gives a Float8 too.
std::optional<float> scale_of_filter(std::span<const float> weights, WeightCode kind) {
  // The rounding of a few operations in FP32, and then of FP16, which a model may have dequantised to.
  static constexpr std::array kTolerances{0x1p-20F, 0x1p-10F};
  static constexpr std::array<float, 8> kTopFloat8s{448, 416, 384, 352, 320, 288, 256, 240};
  if (weights.empty()) return 1;
  const float largest = std::ranges::max(weights, {}, [](float weight) { return std::abs(weight); });
  const bool is_float8 = kind == WeightCode::Float8;
  for (const float tolerance : kTolerances) {
    for (int i = 0; i < (is_float8 ? std::ssize(kTopFloat8s) : -lowest_integer(kind)); ++i) {
      const float scale = largest / (is_float8 ? kTopFloat8s[i] : static_cast<float>(-1 - i));
      if (std::isnormal(scale) && fits_scale(weights, scale, kind, tolerance)) return scale;
    }
  }
  return std::nullopt;
}

void add_totals(std::span<const float> filter, std::size_t taps, FilterCodes& codes) {
  const std::size_t first = codes.tap_totals.size();
  codes.tap_totals.resize(first + taps);
  std::array<std::int64_t, 2> by_sign{};
  for (std::size_t channel = 0; channel < filter.size(); channel += taps) {
    for (std::size_t tap = 0; tap < taps; ++tap) {
      const auto code = static_cast<std::int32_t>(std::lrint(filter[channel + tap] / codes.scales.back()));
      codes.tap_totals[first + tap] += code;
      by_sign[code < 0 ? 1 : 0] += std::abs(code);
    }
  }
  codes.largest_total = std::max({codes.largest_total, by_sign[0], by_sign[1]});
}

}  // namespace

std::shared_ptr<const FilterCodes> find_filter_codes(const Tensor& weights, WeightCode kind) {
  const bool is_matrix = weights.shape.size() == 2;
  const std::vector<float> all = weights.floats();
  const std::size_t filters = weights.shape[is_matrix ? 1 : 0];
  std::vector<float> filter(all.size() / filters);
  std::vector<float> nonzero;
  auto codes = std::make_shared<FilterCodes>();
  for (std::size_t number = 0; number < filters; ++number) {
    for (std::size_t i = 0; i < filter.size(); ++i) {
      filter[i] = all[is_matrix ? i * filters + number : number * filter.size() + i];
    }
    nonzero = filter;
    std::erase(nonzero, 0.0F);
    const std::optional<float> scale = scale_of_filter(nonzero, kind);
    if (!scale) return nullptr;
    codes->scales.push_back(*scale);
    if (kind == WeightCode::Int8) add_totals(filter, is_matrix ? 1 : weights.shape[2] * weights.shape[3], *codes);
  }
  return codes;
}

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

QuantisedGemms find_quantised_gemms(const Graph& graph) {
  // So many products of 255 and 128 fit into 32 bits.
  constexpr std::int64_t kMostDepth = 1 << 16;
  std::vector<std::pair<ValueId, Gemm>> candidates;
  for (ValueId id = 0; id < graph.size(); ++id) {
    const std::optional<Gemm> gemm = gemm_of(graph, id);
    if (!gemm || !gemm->has_fixed_weights || !graph[gemm->input].quantisation) continue;
    const Shape& filters = graph[gemm->weights].shape;
    if (element_count(filters) <= kMostDepth * filters[gemm->filter_axis]) candidates.emplace_back(id, *gemm);
  }
  QuantisedGemms gemms(graph.size());
  parallel_for(candidates.size(), [&](std::size_t i) {
    const auto& [id, gemm] = candidates[i];
    const bool as_float8 = graph[gemm.input].quantisation->code == Quantisation::Code::Float8;
    gemms[id] = find_filter_codes(*graph.constant(gemm.weights), as_float8 ? WeightCode::Float8 : WeightCode::Int8);
  });
  return gemms;
}

}  // namespace saccade::graph

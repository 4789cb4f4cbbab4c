// The order of the passes, and those that only put a graph in a standard form.
#include "graph/passes/passes.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <functional>

#include "core/trace.hpp"
#include "graph/dump.hpp"
#include "graph/passes/edit.hpp"

namespace saccade::graph {
namespace {

/// Reads a ragged value as if its axis were as long as the data says.
Expr packed_element(const Graph& graph, ValueId id, const DataDependentSize& size, const Indices& at) {
  const Shape& shape = graph[id].shape;
  Expr position = dot(at, dense_strides(shape));
  Indices source(shape.size());
  for (int axis = static_cast<int>(shape.size()) - 1; axis > 0; --axis) {
    const Expr length = axis == size.axis ? clamp(graph.load(size.count, {}), 0, shape[axis]) : Expr(shape[axis]);
    source[axis] = floor_mod(position, length);
    position = floor_div(position, length);
  }
  source[0] = position;
  return graph.load(id, source);
}

}  // namespace

void isolate_outputs(Graph& graph) {
  const auto copy_of = [&](ValueId id, const std::optional<DataDependentSize>& size) {
    return graph.add_compute(graph[id].name, graph[id].dtype, graph[id].shape, [&](const Indices& at) {
      return size && size->axis > 0 ? packed_element(graph, id, *size, at) : graph.load(id, at);
    });
  };
  std::vector<Output> counts;
  for (Output& output : graph.outputs) {
    output.value = copy_of(output.value, output.size);
    if (!output.size) continue;
    output.size->count = copy_of(output.size->count, std::nullopt);
    counts.push_back({"size of " + output.name, output.size->count});
  }
  graph.outputs.insert(graph.outputs.end(), counts.begin(), counts.end());
}

void limit_gemm_rank(Graph& graph) {
  const auto with_four_axes = [](const Shape& shape) {
    if (shape.size() <= 4) return shape;
    return Shape{element_count({shape.begin(), shape.end() - 3}), shape.end()[-3], shape.end()[-2], shape.back()};
  };
  for (ValueId id = 0, end = graph.size(); id < end; ++id) {
    if (graph.as<MatMul>(id) == nullptr || graph[id].shape.size() <= 4) continue;
    Value narrow = graph[id];
    auto& gemm = std::get<MatMul>(narrow.definition);
    for (ValueId* operand : {&gemm.a, &gemm.b}) {
      *operand = add_reshaped(graph, *operand, with_four_axes(graph[*operand].shape));
    }
    narrow.shape = with_four_axes(narrow.shape);
    const ValueId result = graph.add(std::move(narrow));
    graph.values[id].definition = Compute{reshaped_element(graph, result, graph[id].shape)};
  }
}

void drop_roundings(Graph& graph, DType half) {
  if (half == DType::Float32) return;
  const Op rounding = half == DType::Float16 ? Op::RoundToFloat16 : Op::RoundToBFloat16;
  for (Value& value : graph.values) {
    if (auto* compute = std::get_if<Compute>(&value.definition)) {
      compute->body = rewrite(compute->body, [&](const Expr& x) { return x->op == rounding ? x->arguments[0] : x; });
    }
  }
}

void fold_constants(Graph& graph) {
  constexpr std::int64_t kMostElements = 1 << 22;
  for (ValueId id = 0, end = graph.size(); id < end; ++id) {
    const Expr body = body_of(graph, id);
    if (!body || is_output(graph, id) || copied_element(graph, id) || !reductions_in(body).empty()) continue;
    const std::vector<ValueId> operands = operands_of(graph[id].definition);
    const auto is_constant = [&](ValueId operand) { return graph.constant(operand) != nullptr; };
    if (element_count(graph[id].shape) > kMostElements || !std::ranges::all_of(operands, is_constant)) continue;
    const ValueId folded =
        add_folded(graph, graph[id].name, graph[id].dtype, graph[id].shape, [&](const Indices&) { return Expr(body); });
    graph.values[id].definition = graph[folded].definition;
  }
}

void optimize(Graph& graph, DType half) {
  const auto with_half = [half](void (*pass)(Graph&, DType)) { return [=](Graph& it) { pass(it, half); }; };
  const std::initializer_list<std::pair<const char*, std::function<void(Graph&)>>> passes{
      {"isolate_outputs", isolate_outputs},
      {"limit_gemm_rank", limit_gemm_rank},
      {"drop_roundings", with_half(drop_roundings)},
      {"split_long_sorts", split_long_sorts},
      {"inline_copies", inline_copies},
      {"drop_repeated_quantisation", drop_repeated_quantisation},
      {"fold_into_weights", fold_into_weights},
      {"absorb_padding", absorb_padding},
      {"find_attention", with_half(find_attention)},
      {"inline_copies", inline_copies},
      {"reshape_matmuls", reshape_matmuls},
      {"inline_copies", inline_copies},
      {"follow_gemm_axes", follow_gemm_axes},
      {"fold_into_weights", fold_into_weights},
      {"merge_summed_convolutions", merge_summed_convolutions},
      {"convolve_before_enlarging", convolve_before_enlarging},
      {"reshape_convolutions", with_half(reshape_convolutions)},
      {"join_adjacent_slices", join_adjacent_slices},
      {"inline_copies", inline_copies},
      {"hoist_quantisation", hoist_quantisation},
      {"drop_repeated_quantisation", drop_repeated_quantisation},
      {"split_wide_weights", with_half(split_wide_weights)},
      // Ahead of all other fusion, which would give epilogues more than a GEMM's kernel can do.
      {"collapse_epilogues", collapse_epilogues},
      {"share_concat_prefixes", share_concat_prefixes},
      {"align_concat_parts", align_concat_parts},
      {"merge_sibling_gemms", merge_sibling_gemms},
      {"dissolve_concats", dissolve_concats},
      {"inline_copies", inline_copies},
      {"inline_computes", inline_computes},
      {"fold_constants", fold_constants},
      {"split_reductions", split_reductions},
  };
  // The batches of one model are optimised side by side, and differ in this.
  const Shape first_input = graph.inputs.empty() ? Shape{1} : graph[graph.inputs[0]].shape;
  int number = 0;
  const auto dump_as = [&](const char* name) {
    dump(fmt::format("{}-{:02}-{}.txt", fmt::join(first_input, "x"), number++, name), [&] { return to_string(graph); });
  };
  dump_as("lowered");
  for (const auto& [name, pass] : passes) {
    const trace::Span span(name);
    pass(graph);
    tidy(graph);
    dump_as(name);
  }
}

}  // namespace saccade::graph

#include "graph/passes/edit.hpp"

#include <algorithm>

#include "graph/analysis/quantised.hpp"
#include "graph/evaluate.hpp"

namespace saccade::graph {

void tidy(Graph& graph) {
  const auto for_each_port = [&](const auto& visitor) {
    std::ranges::for_each(graph.inputs, visitor);
    for (Output& output : graph.outputs) {
      visitor(output.value);
      if (output.size) visitor(output.size->count);
    }
  };
  std::vector<std::vector<ValueId>> operands(graph.size());
  std::vector<bool> needed(graph.size());
  std::vector<ValueId> pending;
  for_each_port([&](ValueId id) { pending.push_back(id); });
  while (!pending.empty()) {
    const ValueId id = pending.back();
    pending.pop_back();
    if (needed[id]) continue;
    needed[id] = true;
    operands[id] = operands_of(graph[id].definition);
    pending.insert(pending.end(), operands[id].begin(), operands[id].end());
  }

  // Values keep their order, but for those that a pass appended: they move up to their first reader.
  std::vector<Value> values;
  std::vector<ValueId> numbers(graph.size(), -1);
  const auto renumber = [&](ValueId& id) { id = numbers[id]; };
  for (ValueId first = 0; first < graph.size(); ++first) {
    if (needed[first] && numbers[first] < 0) pending.push_back(first);
    while (!pending.empty()) {
      const ValueId id = pending.back();
      const auto missing = std::ranges::find_if(operands[id], [&](ValueId operand) { return numbers[operand] < 0; });
      if (missing != operands[id].end()) {
        pending.push_back(*missing);
        continue;
      }
      pending.pop_back();
      numbers[id] = static_cast<ValueId>(values.size());
      for_each_operand(values.emplace_back(std::move(graph.values[id])).definition, renumber);
    }
  }
  graph.values = std::move(values);
  for_each_port(renumber);
  infer_quantisation(graph);
}

Expr expand_load(const Graph& graph, const Expr& element) {
  Expr expanded = substitute(body_of(graph, element->value), element->arguments);
  const Expr is_inside = in_bounds(element->arguments, graph[element->value].shape);
  const bool is_zero_outside =
      expanded->op == Op::Load && in_bounds(expanded->arguments, graph[expanded->value].shape) == is_inside;
  return is_zero_outside ? expanded : select(is_inside, expanded, convert(0, expanded->type));
}

Expr expand_loads(const Graph& graph, const Expr& x, ValueId id) {
  return rewrite(
      x, [&](const Expr& node) { return node->op == Op::Load && node->value == id ? expand_load(graph, node) : node; });
}

Expr reshaped_element(const Graph& graph, ValueId source, const Shape& shape) {
  return graph.load(source, unravel(own_position(shape), graph[source].shape));
}

ValueId add_reshaped(Graph& graph, ValueId source, Shape shape) {
  Compute copy{reshaped_element(graph, source, shape)};
  return graph.add({graph[source].name, graph[source].dtype, std::move(shape), std::move(copy)});
}

ValueId add_folded(Graph& graph, std::string name, DType dtype, Shape shape,
                   const std::function<Expr(const Indices&)>& body) {
  const Compute compute{cast(body(axis_variables(shape)), dtype)};
  Tensor tensor = evaluate(graph, {name, dtype, std::move(shape), compute},
                           [&](ValueId id) -> const Tensor& { return *graph.constant(id); });
  return graph.add_constant(std::move(name), std::move(tensor));
}

Definition with_weights(Definition gemm, ValueId weights, std::optional<ValueId> bias) {
  if (const auto* conv = std::get_if<Conv>(&gemm)) return Conv{conv->input, weights, conv->window, conv->groups, bias};
  return MatMul{std::get<MatMul>(gemm).a, weights, bias};
}

}  // namespace saccade::graph

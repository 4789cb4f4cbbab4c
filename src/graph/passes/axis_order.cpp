// Models transpose and reshape around their matrix multiplications. These passes move that out of the way, so that the
// steps before and after a GEMM have its axes, and can join its kernel.
#include <algorithm>

#include "graph/passes/edit.hpp"
#include "graph/passes/passes.hpp"

namespace saccade::graph {
namespace {

/// For a load that only reorders the axes of a reader of this shape: the reader's indices of each element of the
/// source.
std::optional<Indices> inverse_of(const Graph& graph, const Expr& element, const Shape& shape) {
  const Shape& source = graph[element->value].shape;
  if (element_count(source) != element_count(shape)) return std::nullopt;
  const Indices own = axis_variables(shape);
  Indices inverse(shape.size(), 0);
  for (int axis = 0; axis < std::ssize(source); ++axis) {
    const Expr& index = element->arguments[axis];
    if (source[axis] == 1 && index == Expr(0)) continue;
    const auto reader_axis = std::ranges::find(own, index) - own.begin();
    if (reader_axis == std::ssize(own) || shape[reader_axis] != source[axis] || inverse[reader_axis] != Expr(0)) {
      return std::nullopt;
    }
    inverse[reader_axis] = variable(axis, source[axis]);
  }
  return inverse;
}

bool has_fixed_matrix(const Graph& graph, ValueId id) {
  return graph.as<MatMul>(id) != nullptr && gemm_of(graph, id)->has_fixed_weights;
}

/// The same multiplication of other rows.
ValueId add_matmul_of(Graph& graph, ValueId id, ValueId rows) {
  Value value = graph[id];
  std::get<MatMul>(value.definition).a = rows;
  const std::int64_t columns = value.shape.back();
  value.shape = graph[rows].shape;
  value.shape.back() = columns;
  return graph.add(std::move(value));
}

/// Multiplies before transposing, where the input is only transposed.
bool transpose_afterwards(Graph& graph, ValueId id) {
  const ValueId input = graph.as<MatMul>(id)->a;
  const Expr element = copied_element(graph, input);
  if (!element || element->arguments.size() < 2 || element->arguments.size() > 4 ||
      element->arguments.back() != axis_variables(graph[input].shape).back() || graph[input].shape.back() == 1 ||
      !inverse_of(graph, element, graph[input].shape)) {
    return false;
  }
  Indices at = element->arguments;
  at.back() = axis_variables(graph[id].shape).back();
  const ValueId result = add_matmul_of(graph, id, element->value);
  graph.values[id].definition = Compute{graph.load(result, at)};
  return true;
}

/// Whether a reader of this shape finds the elements in the order in which they will be stored.
bool reads_in_order(const Graph& graph, const Expr& element, const Shape& shape) {
  if (element->op != Op::Load) return false;
  Indices at = element->arguments;
  Shape source = graph[element->value].shape;
  if (in_bounds(at, source) != Expr(true)) return false;
  if (graph.as<Attention>(element->value) != nullptr) {
    std::swap(at[1], at[2]);
    std::swap(source[1], source[2]);
  }
  return dot(at, dense_strides(source)) == own_position(shape);
}

/// Gives a multiplication the rows of its only reader, where its input then needs no copy.
void take_rows_of_reader(Graph& graph, ValueId id, ValueId reader) {
  const Expr body = body_of(graph, reader);
  const std::vector<Expr> loads = body ? loads_of(body, id) : std::vector<Expr>();
  const Shape shape = graph[reader].shape;
  if (loads.size() != 1 || body == loads[0] || !reductions_in(body).empty() || shape.size() < 2 || shape.size() > 4 ||
      element_count(shape) != element_count(graph[id].shape) || shape.back() != graph[id].shape.back() ||
      inverse_of(graph, loads[0], shape)) {
    return;
  }
  const Expr column = axis_variables(shape).back();
  Indices at = loads[0]->arguments;
  if (at.back() != column || std::ranges::count_if(at, [&](const Expr& x) { return depends_on(x, column); }) != 1 ||
      loads_in(loads[0]).size() != 1) {
    return;
  }
  const ValueId input = graph.as<MatMul>(id)->a;
  Shape rows = shape;
  rows.back() = graph[input].shape.back();
  at.back() = axis_variables(rows).back();
  Expr element = graph.load(input, at);
  if (element->op == Op::Load && copied_element(graph, input)) element = expand_load(graph, element);
  if (!reads_in_order(graph, element, rows)) return;
  const ValueId result =
      add_matmul_of(graph, id, graph.add({graph[input].name, graph[input].dtype, rows, Compute{element}}));
  graph.values[reader].definition = Compute{
      rewrite(body, [&](const Expr& x) { return x == loads[0] ? graph.load(result, axis_variables(shape)) : x; })};
}

}  // namespace

void reshape_matmuls(Graph& graph) {
  const Users users = users_of(graph);
  for (ValueId id = 0; id < std::ssize(users); ++id) {
    if (!has_fixed_matrix(graph, id) || transpose_afterwards(graph, id)) continue;
    if (users[id].size() == 1) take_rows_of_reader(graph, id, users[id][0]);
  }
}

void follow_gemm_axes(Graph& graph) {
  // A GEMM, or an element-wise step after one. If it has been moved, it is a copy of the one that has the GEMM's axes.
  std::vector<bool> follows(graph.size());
  std::vector<bool> is_moved(graph.size());
  for (ValueId id = 0; id < std::ssize(follows); ++id) {
    follows[id] = gemm_of(graph, id).has_value();
    const Expr body = body_of(graph, id);
    if (!body || !is_float(graph[id].dtype) || is_output(graph, id) || !reductions_in(body).empty() ||
        copied_element(graph, id))
      continue;
    Expr latest;
    for (const Expr& element : loads_in(body)) {
      const bool is_later = follows[element->value] && (!latest || element->value > latest->value);
      if (is_later && inverse_of(graph, element, graph[id].shape)) latest = element;
    }
    if (!latest) continue;
    follows[id] = true;
    const auto expanded = [&](const Expr& x) {
      return x->op == Op::Load && x->value < std::ssize(is_moved) && is_moved[x->value] ? expand_load(graph, x) : x;
    };
    const Expr source = expanded(latest);
    if (is_same_position(graph, source, graph[id].shape)) continue;
    Value moved = graph[id];
    moved.definition = Compute{substitute(rewrite(body, expanded), *inverse_of(graph, source, moved.shape))};
    moved.shape = graph[source->value].shape;
    const ValueId target = graph.add(std::move(moved));
    graph.values[id].definition = Compute{graph.load(target, source->arguments)};
    is_moved[id] = true;
  }
}

}  // namespace saccade::graph

// Finds softmax(scale * Q K + bias) V, however the exporter spelled it.
#include <algorithm>
#include <cmath>

#include "graph/passes/edit.hpp"
#include "graph/passes/passes.hpp"

namespace saccade::graph {
namespace {

constexpr std::int64_t kMostFeatures = 128;
constexpr int kLongestChain = 12;

/// Whether `element` loads the reduction of `term` over the variable `along`.
bool loads_reduction(const Graph& graph, const Expr& element, Op op, const Expr& term, const Expr& along) {
  if (element->op != Op::Load || !body_of(graph, element->value)) return false;
  return is_reduction_of(expand_load(graph, element), op, term, along);
}

/// x, if the value is softmax(x) over its last axis.
Expr softmax_argument(const Graph& graph, ValueId id) {
  const Expr body = body_of(graph, id);
  if (!body || body->op != Op::Div) return {};
  const Expr& weight = body->arguments[0];
  if (weight->op != Op::Exp || weight->arguments[0]->op != Op::Sub) return {};
  const std::vector<Expr>& shifted = weight->arguments[0]->arguments;
  const Expr along = axis_variables(graph[id].shape).back();
  const bool matches = loads_reduction(graph, shifted[1], Op::ReduceMax, shifted[0], along) &&
                       loads_reduction(graph, body->arguments[1], Op::ReduceSum, weight, along);
  return matches ? shifted[0] : Expr();
}

/// The value that this one copies but for putting 0 in place of NaN, as PyTorch does after a softmax; else itself.
ValueId without_nan_guard(const Graph& graph, ValueId id) {
  const Expr body = body_of(graph, id);
  if (!body || body->op != Op::Select || !is_same_position(graph, body->arguments[2], graph[id].shape)) return id;
  const Expr& x = body->arguments[2];
  const Expr test = body->arguments[0];
  const bool is_stored = test->op == Op::Load && body_of(graph, test->value);
  const bool tests_nan = (is_stored ? expand_load(graph, test) : test) == negation(less_equal(x, INFINITY));
  return tests_nan && body->arguments[1] == Expr(0.0F) ? x->value : id;
}

bool is_zero(const Graph& graph, const Expr& x) {
  const Tensor* constant = x->op == Op::Load ? graph.constant(x->value) : nullptr;
  return constant != nullptr ? std::ranges::count(constant->floats(), 0.0F) == constant->size() : x == Expr(0.0F);
}

/// scale * GEMM + bias.
struct Scores {
  ValueId gemm;
  float scale = 1;
  Expr bias = 0.0F;
};

std::optional<Scores> as_scores(const Graph& graph, const Expr& x, const Shape& shape, int steps_left) {
  if (steps_left == 0) return std::nullopt;
  const auto inner = [&](const Expr& part) { return as_scores(graph, part, shape, steps_left - 1); };
  if (x->op == Op::Load) {
    if (body_of(graph, x->value)) return inner(expand_load(graph, x));
    const auto* gemm = graph.as<MatMul>(x->value);
    const bool fits =
        gemm != nullptr && is_same_position(graph, x, shape) && graph[gemm->b].shape.size() == shape.size();
    return fits && !gemm->bias ? std::optional(Scores{x->value}) : std::nullopt;
  }
  if ((x->op == Op::Mul || x->op == Op::Div) && x->arguments[1]->op == Op::Literal) {
    std::optional<Scores> scores = inner(x->arguments[0]);
    if (!scores) return std::nullopt;
    const float factor = x->op == Op::Mul ? x->arguments[1]->real : 1 / x->arguments[1]->real;
    return Scores{scores->gemm, scores->scale * factor, scores->bias * factor};
  }
  for (int side = 0; side < 2 && x->op == Op::Add; ++side) {
    if (std::optional<Scores> scores = inner(x->arguments[side])) {
      return Scores{scores->gemm, scores->scale, scores->bias + x->arguments[1 - side]};
    }
  }
  return std::nullopt;
}

Shape as_heads(Shape shape) {
  shape.insert(shape.begin(), 4 - shape.size(), 1);
  return shape;
}

/// A shape or indices, with the last two axes swapped.
template <typename Axes>
Axes transposed(Axes axes) {
  std::swap(axes.end()[-2], axes.back());
  return axes;
}

ValueId add_transposed(Graph& graph, ValueId id) {
  return graph.add_compute(graph[id].name, graph[id].dtype, transposed(graph[id].shape),
                           [&](const Indices& at) { return graph.load(id, transposed(at)); });
}

/// The value whose matrices this one transposes, if it does.
std::optional<ValueId> before_transposition(const Graph& graph, ValueId id) {
  const Expr element = copied_element(graph, id);
  const bool transposes = element && graph[element->value].shape == transposed(graph[id].shape) &&
                          element->arguments == transposed(axis_variables(graph[id].shape));
  return transposes ? std::optional(element->value) : std::nullopt;
}

/// A query or key with its features last. A factor on it moves to `scale`, which leaves a copy that costs nothing.
ValueId add_unscaled(Graph& graph, ValueId id, bool transpose, float& scale) {
  const Shape shape = transpose ? transposed(graph[id].shape) : graph[id].shape;
  const ValueId unscaled = graph.add_compute(graph[id].name, graph[id].dtype, shape, [&](const Indices& at) {
    Expr element = graph.load(id, transpose ? transposed(at) : at);
    if (element->op != Op::Load || !body_of(graph, id)) return element;
    const Expr x = expand_load(graph, element);
    if (x->op != Op::Mul || x->arguments[0]->op != Op::Load || x->arguments[1]->op != Op::Literal) return element;
    scale *= x->arguments[1]->real;
    return x->arguments[0];
  });
  return add_reshaped(graph, unscaled, as_heads(shape));
}

/// Makes attention of the MatMul `id`, if `weights` are a softmax of scores. It multiplies them by its second operand,
/// or else gives the transpose of that: its first operand times the transposed weights.
bool replace_mixing(Graph& graph, ValueId id, ValueId weights, bool is_transposed) {
  const auto suits_kernel = [](std::int64_t features) { return features % 8 == 0 && features <= kMostFeatures; };
  const MatMul mixing = *graph.as<MatMul>(id);
  const Shape shape = graph[weights].shape;
  const ValueId softmax = without_nan_guard(graph, weights);
  const Expr argument = softmax_argument(graph, softmax);
  const std::optional<Scores> scores = argument ? as_scores(graph, argument, shape, kLongestChain) : std::nullopt;
  if (!scores) return false;
  const MatMul scoring = *graph.as<MatMul>(scores->gemm);
  const Shape mixed = is_transposed ? transposed(graph[id].shape) : graph[id].shape;
  if (!suits_kernel(graph[scoring.a].shape.back()) || !suits_kernel(mixed.back())) return false;

  Attention attention{.scale = scores->scale, .zeroes_nan = softmax != weights};
  attention.query = add_unscaled(graph, scoring.a, false, attention.scale);
  attention.key = add_unscaled(graph, scoring.b, true, attention.scale);
  const ValueId value = is_transposed ? add_transposed(graph, mixing.a) : mixing.b;
  attention.value = add_reshaped(graph, value, as_heads(graph[value].shape));
  if (!is_zero(graph, scores->bias)) {
    const ValueId bias = graph.add({graph[weights].name + " (bias)", DType::Float32, shape, Compute{scores->bias}});
    attention.bias = add_reshaped(graph, bias, as_heads(shape));
  }
  ValueId result = graph.add({graph[id].name, graph[id].dtype, as_heads(mixed), attention});
  if (is_transposed) result = add_transposed(graph, result);
  graph.values[id].definition = Compute{reshaped_element(graph, result, graph[id].shape)};
  return true;
}

}  // namespace

void find_attention(Graph& graph, DType half) {
  if (half == DType::Float32) return;
  for (ValueId id = 0, end = graph.size(); id < end; ++id) {
    if (graph.as<MatMul>(id) == nullptr) continue;
    const MatMul mixing = *graph.as<MatMul>(id);
    if (mixing.bias || graph[mixing.a].shape.size() != graph[mixing.b].shape.size()) continue;
    if (replace_mixing(graph, id, mixing.a, false)) continue;
    // Convolutional networks keep their features ahead of their positions.
    if (const std::optional<ValueId> weights = before_transposition(graph, mixing.b))
      replace_mixing(graph, id, *weights, true);
  }
}

}  // namespace saccade::graph

// Passes that fit a quantised graph to the tensor cores: each rounding where an epilogue can do it, and only once.
#include <map>
#include <utility>

#include "graph/analysis/quantised.hpp"
#include "graph/passes/edit.hpp"
#include "graph/passes/passes.hpp"

namespace saccade::graph {
namespace {

/// Moves a rounding towards the values that something only picks its elements from.
class Hoister {
 public:
  Hoister(Graph& graph, const Users& users, const Quantisation& quantisation, DType dtype)
      : graph_(graph), users_(users), quantisation_(quantisation), dtype_(dtype) {}

  /// The definition of a value once it is rounded, unless the rounding has to stay behind it.
  std::optional<Definition> hoisted(ValueId id) {
    if (users_[id].size() > 1) return std::nullopt;
    if (const auto* given = graph_.as<Concat>(id)) {
      Concat concat = *given;
      for (ValueId& part : concat.parts) part = add_rounded(part);
      return concat;
    }
    const Expr body = body_of(graph_, id);
    const Expr element = body && body->op == Op::ReduceMax ? pooled_term(body) : Expr();
    if (!element || element->op != Op::Load || users_[element->value].size() > 1 || !is_float(element->dtype)) {
      return std::nullopt;
    }
    const ValueId rounded = add_rounded(element->value);
    return Compute{rewrite(body, [&](const Expr& x) { return x == element ? graph_.load(rounded, x->arguments) : x; })};
  }

 private:
  ValueId add_rounded(ValueId id) {
    Value rounded{graph_[id].name, dtype_, graph_[id].shape};
    if (std::optional<Definition> definition = hoisted(id)) {
      rounded.definition = *std::move(definition);
    } else {
      Expr element = graph_.load(id, axis_variables(rounded.shape));
      if (element->op == Op::Load && copied_element(graph_, id)) element = expand_load(graph_, element);
      rounded.definition = Compute{quantised(element, quantisation_)};
    }
    return graph_.add(std::move(rounded));
  }

  Graph& graph_;
  const Users& users_;
  Quantisation quantisation_;
  DType dtype_;
};

/// A GEMM's input with the channels of each group twice over.
ValueId add_doubled(Graph& graph, const Gemm& gemm, std::int64_t members) {
  Value doubled = graph[gemm.input];
  const bool is_one_group = doubled.shape[gemm.channel_axis] == members;
  doubled.shape[gemm.channel_axis] *= 2;
  if (is_one_group) {
    doubled.definition = Concat{{gemm.input, gemm.input}, gemm.channel_axis};
  } else {
    Indices at = axis_variables(doubled.shape);
    at[1] = floor_div(at[1], 2 * members) * members + floor_mod(at[1], members);
    doubled.definition = Compute{graph.load(gemm.input, at)};
  }
  return graph.add(std::move(doubled));
}

/// The lesser half of each code, and then the rest.
ValueId add_halved_weights(Graph& graph, const Gemm& gemm, int depth_axis, const std::vector<float>& scales) {
  const ValueId scale_of = graph.add_constant("", Tensor::of_floats({std::ssize(scales)}, scales));
  Shape shape = graph[gemm.weights].shape;
  const std::int64_t members = std::exchange(shape[depth_axis], shape[depth_axis] * 2);
  return add_folded(graph, graph[gemm.weights].name, DType::Float32, shape, [&](Indices at) {
    const Expr is_first = less(at[depth_axis], members);
    at[depth_axis] = floor_mod(at[depth_axis], members);
    const Expr scale = graph.load(scale_of, {at[gemm.filter_axis]});
    const Expr code = apply(Op::Round, {graph.load(gemm.weights, at) / scale});
    const Expr half = apply(Op::Floor, {code * 0.5F});
    return select(is_first, half, code - half) * scale;
  });
}

}  // namespace

void drop_repeated_quantisation(Graph& graph) {
  std::map<std::pair<const ExprNode*, Shape>, ValueId> first_with_body;
  for (ValueId id = 0; id < graph.size(); ++id) {
    const Expr body = body_of(graph, id);
    if (!body || !quantisation_of(body)) continue;
    if (quantisation_of(graph, body->arguments[0]) == quantisation_of(body)) {
      graph.values[id].definition = Compute{body->arguments[0]};
    } else if (const auto [first, is_new] = first_with_body.try_emplace({body.node(), graph[id].shape}, id); !is_new) {
      graph.values[id].definition = Compute{graph.load(first->second, axis_variables(graph[id].shape))};
    }
  }
  inline_copies(graph);
}

void hoist_quantisation(Graph& graph) {
  const Users users = users_of(graph);
  // Backwards, so that no value is met that this pass has added.
  for (ValueId id = graph.size() - 1; id >= 0; --id) {
    const Expr body = body_of(graph, id);
    const std::optional<Quantisation> quantisation = body ? quantisation_of(body) : std::nullopt;
    if (!quantisation || !is_same_position(graph, body->arguments[0], graph[id].shape)) continue;
    Hoister hoister(graph, users, *quantisation, graph[id].dtype);
    if (std::optional<Definition> definition = hoister.hoisted(body->arguments[0]->value)) {
      graph.values[id].definition = *std::move(definition);
    }
  }
}

void split_wide_weights(Graph& graph, DType half) {
  std::map<std::pair<ValueId, std::int64_t>, ValueId> doubled;
  for (ValueId id = 0, end = graph.size(); id < end && half != DType::Float32; ++id) {
    const std::optional<Gemm> gemm = gemm_of(graph, id);
    const std::optional<Quantisation> type = gemm ? graph[gemm->input].quantisation : std::nullopt;
    if (!gemm || !gemm->has_fixed_weights || !type || type->code == Quantisation::Code::Float8) continue;
    const Tensor& weights = *graph.constant(gemm->weights);
    const auto codes =
        find_filter_codes(weights, WeightCode::Int8) ? nullptr : find_filter_codes(weights, WeightCode::Int9);
    if (!codes) continue;
    const int depth_axis = 1 - gemm->filter_axis;
    const auto [input, is_new] = doubled.try_emplace({gemm->input, weights.shape[depth_axis]});
    if (is_new) input->second = add_doubled(graph, *gemm, weights.shape[depth_axis]);
    const ValueId halved = add_halved_weights(graph, *gemm, depth_axis, codes->scales);
    for_each_operand(graph.values[id].definition, [&, twice = input->second](ValueId& operand) {
      operand = operand == gemm->input ? twice : operand == gemm->weights ? halved : operand;
    });
  }
}

}  // namespace saccade::graph

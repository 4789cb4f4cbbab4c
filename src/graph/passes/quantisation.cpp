// Passes that leave each quantisation where a GEMM's epilogue can do it, and only once.
#include <map>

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

}  // namespace saccade::graph

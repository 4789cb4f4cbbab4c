// What a GEMM's kernel does besides the GEMM: the element-wise steps after it, and its siblings' work.
#include <algorithm>
#include <map>
#include <set>

#include "graph/joined_names.hpp"
#include "graph/passes/edit.hpp"
#include "graph/passes/passes.hpp"

namespace saccade::graph {
namespace {

/// Follows a GEMM's users for as long as they are element-wise, and gives the last that all the others lead to the
/// formula of them all.
void collapse_epilogue(Graph& graph, const Users& users, ValueId gemm, std::vector<bool>& taken) {
  const Shape& shape = graph[gemm].shape;
  std::map<ValueId, Expr> formulas{{gemm, graph.load(gemm, axis_variables(shape))}};
  std::set<ValueId> waiting(users[gemm].begin(), users[gemm].end());
  while (!waiting.empty()) {
    const ValueId id = waiting.extract(waiting.begin()).value();
    if (taken[id] || !body_of(graph, id) || graph[id].shape != shape) return;
    bool stays_in_place = true;
    const Expr formula = rewrite(body_of(graph, id), [&](const Expr& x) {
      if (x->op != Op::Load || !formulas.contains(x->value)) return x;
      stays_in_place = stays_in_place && is_same_position(graph, x, shape);
      return formulas.at(x->value);
    });
    if (!stays_in_place || !is_epilogue(graph, convert(formula, Scalar::Float), gemm)) return;
    formulas.emplace(id, formula);
    if (waiting.empty() && is_float(graph[id].dtype)) {
      graph.values[id].definition = Compute{formula};
      for (const auto& member : formulas) taken[member.first] = true;
    }
    if (users[id].empty()) return;
    waiting.insert(users[id].begin(), users[id].end());
  }
}

/// A GEMM with constant weights, and the value that holds its result after the epilogue.
struct Sibling {
  ValueId gemm;
  ValueId result;
  Expr epilogue;  ///< Of a load with no indices.
};

bool can_merge(const Graph& graph, const Sibling& a, const Sibling& b) {
  const auto* conv_a = graph.as<Conv>(a.gemm);
  const auto* conv_b = graph.as<Conv>(b.gemm);
  if (a.epilogue != b.epilogue || (conv_a == nullptr) != (conv_b == nullptr)) return false;
  return conv_a == nullptr || (conv_a->window == conv_b->window &&
                               std::ranges::equal(graph[a.gemm].shape.begin() + 2, graph[a.gemm].shape.end(),
                                                  graph[b.gemm].shape.begin() + 2, graph[b.gemm].shape.end()));
}

void merge(Graph& graph, const std::vector<Sibling>& siblings) {
  Value merged = graph[siblings[0].gemm];
  const Gemm first = *gemm_of(graph, siblings[0].gemm);
  Value weights{merged.name, DType::Float32, graph[first.weights].shape, Concat{{}, first.filter_axis}};
  Value bias{merged.name, DType::Float32, {0}, Concat{}};
  for (const Sibling& sibling : siblings) {
    const Gemm gemm = *gemm_of(graph, sibling.gemm);
    const std::int64_t filters = graph[sibling.gemm].shape[first.channel_axis];
    std::get<Concat>(weights.definition).parts.push_back(gemm.weights);
    std::get<Concat>(bias.definition)
        .parts.push_back(gemm.bias ? *gemm.bias : graph.add_constant("", Tensor::zeros(DType::Float32, {filters})));
    bias.shape[0] += filters;
    if (&sibling != siblings.data()) merged.name.append(kSiblingJoint).append(graph[sibling.gemm].name);
  }
  merged.shape[first.channel_axis] = weights.shape[first.filter_axis] = bias.shape[0];
  const auto folded = [&](const Value& parts) {
    return add_folded(graph, parts.name, parts.dtype, parts.shape,
                      [&](const Indices&) { return as_expression(graph, parts); });
  };
  merged.definition = with_weights(merged.definition, folded(weights), folded(bias));
  const ValueId gemm = graph.add(merged);
  const ValueId result = graph.add_compute(merged.name, merged.dtype, merged.shape, [&](const Indices& at) {
    return rewrite(siblings[0].epilogue, [&](const Expr& x) { return x->op == Op::Load ? graph.load(gemm, at) : x; });
  });

  std::int64_t start = 0;
  for (const Sibling& sibling : siblings) {
    Indices at = axis_variables(graph[sibling.result].shape);
    at[first.channel_axis] = at[first.channel_axis] + start;
    graph.values[sibling.result].definition = Compute{graph.load(result, at)};
    start += graph[sibling.result].shape[first.channel_axis];
  }
}

}  // namespace

void collapse_epilogues(Graph& graph) {
  const Users users = users_of(graph);
  std::vector<bool> taken(graph.size());
  for (const ValueId gemm : gemms_by_depth(graph)) collapse_epilogue(graph, users, gemm, taken);
}

void merge_sibling_gemms(Graph& graph) {
  const Users users = users_of(graph);
  const std::vector<ValueId> epilogues = find_epilogues(graph, users);
  const auto writes_in_place = [&](ValueId user) {
    return graph.as<Concat>(user) != nullptr || is_output(graph, user);
  };
  std::vector<std::vector<Sibling>> families;
  for (ValueId input = 0; input < graph.size(); ++input) {
    const std::size_t first_family = families.size();
    for (const ValueId id : users[input]) {
      const std::optional<Gemm> gemm = gemm_of(graph, id);
      if (!gemm || !gemm->has_fixed_weights || gemm->input != input) continue;
      if (graph.as<Conv>(id) != nullptr && graph.as<Conv>(id)->groups > 1) continue;
      Sibling sibling{id, id, load(0, DType::Float32, {})};
      if (epilogues[users[id][0]] == id) {
        sibling.result = users[id][0];
        if (loads_in(body_of(graph, sibling.result)).size() != 1) continue;
        sibling.epilogue = rewrite(body_of(graph, sibling.result),
                                   [&](const Expr& x) { return x->op == Op::Load ? sibling.epilogue : x; });
      }
      if (is_output(graph, sibling.result) || std::ranges::any_of(users[sibling.result], writes_in_place)) continue;
      if (graph[id].shape[gemm->channel_axis] % channel_alignment(graph[sibling.result]) != 0) continue;
      const auto family = std::find_if(families.begin() + first_family, families.end(),
                                       [&](const auto& others) { return can_merge(graph, others[0], sibling); });
      (family != families.end() ? *family : families.emplace_back()).push_back(sibling);
    }
  }
  for (const std::vector<Sibling>& family : families) {
    if (family.size() > 1) merge(graph, family);
  }
}

}  // namespace saccade::graph

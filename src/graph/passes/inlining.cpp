// Fusion of Computes: a value's formula takes the place of its loads.
#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "core/numeric.hpp"
#include "graph/passes/edit.hpp"
#include "graph/passes/passes.hpp"

namespace saccade::graph {
namespace {

// Costs are in arithmetic operations of one thread.
constexpr double kLoadCost = 6;
constexpr double kStoreAndLoadCost = 30;
constexpr double kLaunchCost = 1e7;
constexpr std::size_t kMostNodes = 600;

std::size_t node_count(const Expr& x) {
  std::size_t count = 0;
  visit(x, [&](const Expr&) { ++count; });
  return count;
}

double cost_of(const Expr& body) {
  double cost = 0;
  visit(body, [&](const Expr& x) {
    if (x->op == Op::Load) cost += kLoadCost;
    if (x->op > Op::Load)
      cost += x->op == Op::Div || x->op == Op::Pow || (x->op >= Op::Sqrt && x->op <= Op::Atan) ? 8 : 1;
  });
  return cost;
}

/// How often one element of `body` evaluates its part `x`.
double repetitions(const Expr& body, const Expr& x) {
  std::map<int, std::int64_t> extents;
  for (const Expr& reduction : reductions_in(body)) {
    if (depends_on(x, reduction->arguments[1]))
      extents[reduction->arguments[1]->integer] = extent_of_reduction(reduction);
  }
  double count = 1;
  for (const auto& entry : extents) count *= static_cast<double>(entry.second);
  return count;
}

/// Two copies of one formula may round differently, which would break a search for the greatest element.
bool tests_equality(const Expr& body) {
  bool found = false;
  visit(body, [&](const Expr& x) { found = found || (x->op == Op::Equal && x->arguments[0]->type == Scalar::Float); });
  return found;
}

/// A window's taps are one thread's work. However small the tensor, a few loads for each take longer than a launch.
bool overloads_window(const Graph& graph, ValueId id, ValueId reader) {
  constexpr std::ptrdiff_t kMostLoadsForTap = 3;
  const Expr outer = body_of(graph, reader);
  const auto is_data = [&](const Expr& load) { return graph.constant(load->value) == nullptr; };
  const auto is_term = [&](const Expr& load) { return is_data(load) && uses_bound_variable(load); };
  const auto is_tap = [&](const Expr& load) {
    const double reads = repetitions(outer, load) * static_cast<double>(element_count(graph[reader].shape));
    return uses_bound_variable(load) && reads > 2 * static_cast<double>(element_count(graph[id].shape));
  };
  const std::ptrdiff_t added = std::ranges::count_if(loads_of(outer, id), is_tap) *
                               (std::ranges::count_if(loads_in(body_of(graph, id)), is_data) - 1);
  return added > 0 && std::ranges::count_if(loads_in(outer), is_term) + added > kMostLoadsForTap;
}

bool is_worth_recomputing(const Graph& graph, ValueId id, const std::vector<ValueId>& readers) {
  const Expr body = body_of(graph, id);
  double evaluations = 0;
  for (const ValueId reader : readers) {
    const Expr outer = body_of(graph, reader);
    const std::vector<Expr> loads = loads_of(outer, id);
    if (node_count(outer) + loads.size() * node_count(body) > kMostNodes) return false;
    if (overloads_window(graph, id, reader)) return false;
    if (body->type == Scalar::Float && loads.size() + readers.size() > 2 && tests_equality(outer)) return false;
    for (const Expr& element : loads) {
      evaluations += static_cast<double>(element_count(graph[reader].shape)) * repetitions(outer, element);
    }
  }
  const auto count = static_cast<double>(element_count(graph[id].shape));
  return (evaluations - count) * (cost_of(body) - kLoadCost) <= count * kStoreAndLoadCost + kLaunchCost;
}

/// A reduction moves into its only reader if it is then still computed once: by one thread for each element, or by the
/// threads that go on to finish its row, as in a layer norm.
bool can_share_reduction(const Graph& graph, ValueId id, ValueId reader) {
  const Expr body = body_of(graph, id);
  const Expr outer = body_of(graph, reader);
  const std::vector<Expr> loads = loads_of(outer, id);
  if (loads.size() != 1 || uses_bound_variable(loads[0]) || loads_in(loads[0]).size() != 1) return false;
  if (node_count(outer) + node_count(body) > kMostNodes) return false;
  const auto has_other_rows = [&](const Expr& x) { return x->free_variables != loads[0]->free_variables; };
  if (std::ranges::any_of(reductions_in(outer), has_other_rows)) return false;

  const std::int64_t rows = element_count(graph[id].shape);
  std::int64_t columns = element_count(graph[reader].shape);
  if (columns <= rows) return true;
  for (const int axis : loads[0]->free_variables) columns /= graph[reader].shape[axis];
  std::int64_t extent = 0;
  for (const Expr& x : reductions_in(body)) extent = std::max(extent, extent_of_reduction(x));
  return element_count(graph[reader].shape) == rows * columns && columns <= 4 * extent &&
         extent <= (rows >= 128 ? 16384 : 1024);
}

/// For each element-wise step after a reduction that nothing else reads, such as a depthwise convolution's activation,
/// that reduction. Else -1.
/// The reduction can join them, so storing one of them takes no kernel more than storing the reduction would.
std::vector<ValueId> find_heads(const Graph& graph, const Users& users) {
  std::vector<ValueId> heads(graph.size(), -1);
  for (ValueId id = 0; id < graph.size(); ++id) {
    const Expr body = body_of(graph, id);
    if (!body) continue;
    if (!reductions_in(body).empty()) {
      heads[id] = id;
      continue;
    }
    std::set<ValueId> sources;
    for (const Expr& element : loads_in(body)) {
      if (graph.constant(element->value) != nullptr) continue;
      sources.insert(is_same_position(graph, element, graph[id].shape) ? heads[element->value] : -1);
    }
    if (sources.size() == 1) heads[id] = *sources.begin();
  }
  std::vector<bool> has_other_readers(graph.size());
  for (ValueId id = 0; id < graph.size(); ++id) {
    has_other_readers[id] = std::ranges::any_of(users[id], [&](ValueId user) { return heads[user] != id; });
  }
  for (ValueId id = 0; id < graph.size(); ++id) {
    if (heads[id] == id || (heads[id] >= 0 && has_other_readers[heads[id]])) heads[id] = -1;
  }
  return heads;
}

}  // namespace

void inline_copies(Graph& graph) {
  std::vector<ValueId> originals(graph.size());
  std::iota(originals.begin(), originals.end(), 0);
  std::vector<bool> is_copy(graph.size());
  for (ValueId id = 0; id < graph.size(); ++id) {
    Value& value = graph.values[id];
    if (auto* compute = std::get_if<Compute>(&value.definition)) {
      compute->body = rewrite(compute->body, [&](const Expr& x) {
        return x->op == Op::Load && is_copy[x->value] ? expand_load(graph, x) : x;
      });
    } else {
      for_each_operand(value.definition, [&](ValueId& operand) { operand = originals[operand]; });
    }
    const Expr element = copied_element(graph, id);
    is_copy[id] = static_cast<bool>(element);
    // Every kind of definition takes floats of any width.
    if (is_same_position(graph, element, value.shape) && (element->dtype == value.dtype || is_float(value.dtype))) {
      originals[id] = element->value;
    }
  }
}

void inline_computes(Graph& graph) {
  Users users = users_of(graph);
  const std::vector<ValueId> epilogues = find_epilogues(graph, users);
  const auto is_plain = [&](ValueId id) { return graph.as<Compute>(id) != nullptr && epilogues[id] < 0; };
  const std::vector<ValueId> heads = find_heads(graph, users);
  // Backwards, so that a value's readers are in their final form when its turn comes.
  for (ValueId id = graph.size() - 1; id >= 0; --id) {
    const std::vector<ValueId> readers = users[id];
    if (!is_plain(id) || readers.empty() || !std::ranges::all_of(readers, is_plain)) continue;
    const auto has_same_head = [&](ValueId reader) { return heads[reader] == heads[id]; };
    if (heads[id] >= 0 && readers.size() > 1 && std::ranges::none_of(readers, has_same_head)) continue;
    // Its codes are less to store than the reduction's floats, and are not rounded twice.
    if (heads[id] >= 0 && quantisation_of(body_of(graph, id)) && std::ranges::none_of(readers, has_same_head)) continue;
    const bool reduces = !reductions_in(body_of(graph, id)).empty();
    if (reduces ? readers.size() != 1 || !can_share_reduction(graph, id, readers[0])
                : !is_worth_recomputing(graph, id, readers)) {
      continue;
    }
    for (const ValueId reader : readers) {
      graph.values[reader].definition = Compute{expand_loads(graph, body_of(graph, reader), id)};
    }
    for (const ValueId operand : operands_of(graph[id].definition)) {
      std::set<ValueId> merged(users[operand].begin(), users[operand].end());
      merged.erase(id);
      merged.insert(readers.begin(), readers.end());
      users[operand].assign(merged.begin(), merged.end());
    }
  }
}

void split_reductions(Graph& graph) {
  constexpr std::int64_t kShortest = 4097;
  constexpr std::int64_t kMostRows = 4096;
  // So many rows fill a GPU if a block takes each few, and then the block is done soon enough with so many terms.
  constexpr std::int64_t kManyRows = 2048;
  constexpr std::int64_t kLongestOfMany = 16384;
  for (ValueId id = 0, end = graph.size(); id < end; ++id) {
    const Shape shape = graph[id].shape;
    if (!body_of(graph, id) || element_count(shape) >= kMostRows) continue;
    Expr body = rewrite(body_of(graph, id), [&](const Expr& x) {
      if (!is_reduction(x->op) || uses_bound_variable(x) || extent_of_reduction(x) < kShortest) return x;
      if (!reductions_in(x->arguments[0]).empty() || x->type != Scalar::Float) return x;
      const std::int64_t extent = extent_of_reduction(x);
      if (element_count(shape) >= kManyRows && extent <= kLongestOfMany) return x;
      const std::int64_t run = std::max<std::int64_t>(256, round_up(extent / 1024, 256));
      Shape parts = shape;
      parts.push_back(ceil_div(extent, run));
      const Expr neutral = reduce(x->op, 0, [](const Expr&) { return Expr(0.0F); });
      const ValueId first_stage = graph.add_compute(graph[id].name, DType::Float32, parts, [&](const Indices& at) {
        return reduce(x->op, run, [&](const Expr& i) {
          const Expr position = at.back() * run + i;
          return select(less(position, extent), substitute(x->arguments[0], x->arguments[1], position), neutral);
        });
      });
      return reduce(x->op, parts.back(), [&](const Expr& part) {
        Indices at = axis_variables(shape);
        at.push_back(part);
        return graph.load(first_stage, at);
      });
    });
    graph.values[id].definition = Compute{std::move(body)};
  }
}

}  // namespace saccade::graph

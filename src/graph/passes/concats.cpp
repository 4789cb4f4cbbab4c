// Passes that let concatenations cost nothing: their parts are to be written in place, or read where they lie.
#include <algorithm>
#include <numeric>

#include "graph/passes/edit.hpp"
#include "graph/passes/passes.hpp"

namespace saccade::graph {
namespace {

struct Slice {
  ValueId source;
  std::int64_t begin;
  std::int64_t end;
};

std::optional<Slice> as_slice(const Graph& graph, ValueId id, int axis) {
  const Expr element = copied_element(graph, id);
  Shape shape = graph[id].shape;
  if (!element || element->arguments.size() != shape.size() || element->dtype != graph[id].dtype) return std::nullopt;
  Indices at = axis_variables(shape);
  const std::int64_t begin = integer_literal(element->arguments[axis] - at[axis]).value_or(-1);
  const Slice slice{element->value, begin, begin + shape[axis]};
  at[axis] = at[axis] + begin;
  shape[axis] = graph[slice.source].shape[axis];
  const bool fits =
      begin >= 0 && slice.end <= shape[axis] && at == element->arguments && shape == graph[slice.source].shape;
  return fits ? std::optional(slice) : std::nullopt;
}

void set_parts(Graph& graph, ValueId id, Concat concat) {
  if (concat.parts.size() > 1) {
    graph.values[id].definition = std::move(concat);
  } else {
    graph.values[id].definition = Compute{graph.load(concat.parts[0], axis_variables(graph[id].shape))};
  }
}

}  // namespace

void join_adjacent_slices(Graph& graph) {
  for (ValueId id = 0, end = graph.size(); id < end; ++id) {
    if (graph.as<Concat>(id) == nullptr) continue;
    const auto [parts, given_axis] = *graph.as<Concat>(id);
    const int axis = given_axis;
    Concat joined{{}, axis};
    for (const ValueId part : parts) {
      const std::optional<Slice> before =
          joined.parts.empty() ? std::nullopt : as_slice(graph, joined.parts.back(), axis);
      const std::optional<Slice> slice = as_slice(graph, part, axis);
      if (!before || !slice || before->source != slice->source || before->end != slice->begin) {
        joined.parts.push_back(part);
        continue;
      }
      Shape shape = graph[part].shape;
      shape[axis] = slice->end - before->begin;
      joined.parts.back() = graph.add_compute(graph[part].name, graph[part].dtype, shape, [&](Indices at) {
        at[axis] = at[axis] + before->begin;
        return graph.load(slice->source, at);
      });
    }
    set_parts(graph, id, std::move(joined));
  }
}

void share_concat_prefixes(Graph& graph) {
  std::vector<std::vector<std::pair<ValueId, Concat>>> by_first_part(graph.size());
  for (ValueId id = 0; id < graph.size(); ++id) {
    if (graph.as<Concat>(id) == nullptr) continue;
    const Concat concat = *graph.as<Concat>(id);
    auto& earlier = by_first_part[concat.parts[0]];
    for (auto other = earlier.rbegin(); other != earlier.rend(); ++other) {
      const auto [rest, end] = std::ranges::mismatch(concat.parts, other->second.parts);
      if (other->second.axis != concat.axis || end != other->second.parts.end()) continue;
      Concat shorter{{other->first}, concat.axis};
      shorter.parts.insert(shorter.parts.end(), rest, concat.parts.end());
      set_parts(graph, id, std::move(shorter));
      break;
    }
    earlier.emplace_back(id, concat);
  }
}

/// Convolutions take their channels in any order, so parts of odd sizes go last, where they misalign no other.
void align_concat_parts(Graph& graph) {
  const Users users = users_of(graph);
  const auto is_dense_convolution = [&](ValueId id) {
    return graph.as<Conv>(id) != nullptr && graph.as<Conv>(id)->groups == 1;
  };
  for (ValueId id = 0; id < std::ssize(users); ++id) {
    const auto is_even = [&](ValueId part) { return graph[part].shape[1] % channel_alignment(graph[id]) == 0; };
    const auto* concat = graph.as<Concat>(id);
    if (concat == nullptr || concat->axis != 1 || !std::ranges::all_of(users[id], is_dense_convolution) ||
        std::ranges::is_partitioned(concat->parts, is_even)) {
      continue;
    }
    std::vector<std::int64_t> even_channels;
    std::vector<std::int64_t> odd_channels;
    std::int64_t channel = 0;
    for (const ValueId part : concat->parts) {
      for (std::int64_t i = 0; i < graph[part].shape[1]; ++i)
        (is_even(part) ? even_channels : odd_channels).push_back(channel++);
    }
    even_channels.insert(even_channels.end(), odd_channels.begin(), odd_channels.end());
    std::ranges::stable_partition(std::get<Concat>(graph.values[id].definition).parts, is_even);
    const ValueId order = graph.add_constant(graph[id].name, Tensor::of_integers({channel}, even_channels));
    for (const ValueId user : users[id]) {
      const ValueId old = graph.as<Conv>(user)->weights;
      const ValueId weights =
          add_folded(graph, graph[old].name, graph[old].dtype, graph[old].shape, [&](const Indices& at) {
            return graph.load(old, {at[0], graph.load(order, {at[1]}), at[2], at[3]});
          });
      std::get<Conv>(graph.values[user].definition).weights = weights;
    }
  }
}

void dissolve_concats(Graph& graph) {
  const Users users = users_of(graph);
  const std::vector<ValueId> epilogues = find_epilogues(graph, users);
  const auto needs_own_kernel = [&](ValueId id) {
    const Expr body = body_of(graph, id);
    // A GEMM's kernel can store its result a second time, rounded to another type.
    const Expr rounded = body && quantisation_of(body) ? body->arguments[0] : Expr();
    if (is_same_position(graph, rounded, graph[id].shape) && epilogues[rounded->value] >= 0) return true;
    if (body) return epilogues[id] >= 0 || !reductions_in(body).empty();
    return graph.as<Input>(id) == nullptr && graph.constant(id) == nullptr;
  };
  const auto is_light = [&](ValueId id) { return !needs_own_kernel(id); };
  for (ValueId id = 0; id < graph.size(); ++id) {
    const auto* concat = graph.as<Concat>(id);
    if (concat == nullptr) continue;
    const auto light_parts = std::ranges::count_if(concat->parts, is_light);
    const bool is_one_kernel = light_parts == std::ssize(concat->parts) && light_parts <= 32;
    const bool is_read_in_passing =
        light_parts > 0 && concat->parts.size() <= 8 && std::ranges::all_of(users[id], is_light);
    if (is_one_kernel || is_read_in_passing) graph.values[id].definition = Compute{as_expression(graph, graph[id])};
  }
}

}  // namespace saccade::graph

// Passes that use the linearity of pointwise convolutions to store less. Either may add a kernel, so they leave small
// tensors alone.
#include <algorithm>
#include <numeric>

#include "graph/passes/edit.hpp"
#include "graph/passes/passes.hpp"

namespace saccade::graph {
namespace {

/// Writing and reading so many elements takes about as long as a kernel does to start.
constexpr std::int64_t kLeastElementsSaved = 1 << 21;

/// Null unless the value is a 1x1 convolution that reads no padding. A quantised one must keep its exact sums.
const Conv* as_pointwise(const Graph& graph, ValueId id) {
  const auto* conv = graph.as<Conv>(id);
  if (conv == nullptr || conv->groups > 1 || conv->window != Window{.stride = conv->window.stride}) return nullptr;
  if (graph[conv->input].quantisation) return nullptr;
  for (int axis = 0; axis < 2; ++axis) {
    if ((graph[id].shape[2 + axis] - 1) * conv->window.stride[axis] >= graph[conv->input].shape[2 + axis])
      return nullptr;
  }
  return conv;
}

ValueId add_concat(Graph& graph, const std::string& name, std::vector<ValueId> parts) {
  if (parts.size() == 1) return parts[0];
  Value value{name, graph[parts[0]].dtype, graph[parts[0]].shape};
  value.shape[1] = 0;
  for (const ValueId part : parts) value.shape[1] += graph[part].shape[1];
  value.definition = Concat{std::move(parts), 1};
  return graph.add(std::move(value));
}

/// The pixels that a pointwise convolution reads, as `dtype`.
ValueId add_read_pixels(Graph& graph, ValueId id, DType dtype) {
  const Conv conv = *graph.as<Conv>(id);
  Shape shape = graph[id].shape;
  shape[1] = graph[conv.input].shape[1];
  if (shape == graph[conv.input].shape && dtype == graph[conv.input].dtype) return conv.input;
  return graph.add_compute(graph[id].name, dtype, shape, [&](const Indices& at) {
    return graph.load(conv.input, {at[0], at[1], at[2] * conv.window.stride[0], at[3] * conv.window.stride[1]});
  });
}

}  // namespace

void merge_summed_convolutions(Graph& graph) {
  const Users users = users_of(graph);
  for (ValueId id = 0; id < std::ssize(users); ++id) {
    const Expr body = body_of(graph, id);
    const Value sum = graph[id];
    const auto can_merge = [&](const Expr& x) {
      if (!is_same_position(graph, x, sum.shape) || as_pointwise(graph, x->value) == nullptr ||
          users[x->value].size() > 1)
        return false;
      // At worst the input is copied, which must cost less than the result that is saved.
      const std::int64_t channels = graph[graph.as<Conv>(x->value)->input].shape[1];
      return channels % 8 == 0 && channels < sum.shape[1];
    };
    if (!body || body->op != Op::Add || element_count(sum.shape) < kLeastElementsSaved || is_output(graph, id) ||
        body->arguments[0] == body->arguments[1] || !std::ranges::all_of(body->arguments, can_merge)) {
      continue;
    }
    const Conv first = *graph.as<Conv>(body->arguments[0]->value);
    const Conv second = *graph.as<Conv>(body->arguments[1]->value);
    std::vector<ValueId> inputs;
    for (const Expr& term : body->arguments) inputs.push_back(add_read_pixels(graph, term->value, sum.dtype));
    const ValueId input = add_concat(graph, sum.name, inputs);
    const std::int64_t boundary = graph[first.input].shape[1];
    // Each load gives 0 where the other has the weight.
    const ValueId weights = add_folded(
        graph, sum.name, DType::Float32, {sum.shape[1], graph[input].shape[1], 1, 1}, [&](const Indices& at) {
          return graph.load(first.weights, at) + graph.load(second.weights, {at[0], at[1] - boundary, 0, 0});
        });
    const ValueId bias = add_folded(graph, sum.name, DType::Float32, {sum.shape[1]}, [&](const Indices& at) {
      return (first.bias ? graph.load(*first.bias, at) : 0.0F) + (second.bias ? graph.load(*second.bias, at) : 0.0F);
    });
    graph.values[id].definition = Conv{.input = input, .weights = weights, .bias = bias};
  }
}

void convolve_before_enlarging(Graph& graph) {
  const Users users = users_of(graph);
  for (ValueId id = 0; id < std::ssize(users); ++id) {
    if (as_pointwise(graph, id) == nullptr) continue;
    const Conv conv = *graph.as<Conv>(id);
    const auto* concat = graph.as<Concat>(conv.input);
    if (concat == nullptr || concat->axis != 1 || conv.window != Window() || users[conv.input].size() > 1) continue;
    std::vector<ValueId> parts = concat->parts;
    const auto enlarged = std::ranges::find_if(parts, [&](ValueId part) {
      return is_enlargement(graph, copied_element(graph, part), graph[part].shape) && users[part].size() == 1 &&
             element_count(graph[part].shape) >= kLeastElementsSaved && graph[part].shape[1] * 2 > graph[id].shape[1];
    });
    if (enlarged == parts.end()) continue;
    const ValueId small = copied_element(graph, *enlarged)->value;
    const std::int64_t channels = graph[small].shape[1];
    const std::int64_t start =
        std::accumulate(parts.begin(), enlarged, std::int64_t{0},
                        [&](std::int64_t total, ValueId part) { return total + graph[part].shape[1]; });
    parts.erase(enlarged);

    const Value whole = graph[id];
    const auto add_convolution = [&](ValueId input, std::optional<ValueId> bias,
                                     const std::function<Expr(const Expr&)>& channel) {
      Shape shape = graph[input].shape;
      const ValueId weights = add_folded(graph, whole.name, graph[conv.weights].dtype, {whole.shape[1], shape[1], 1, 1},
                                         [&](const Indices& at) {
                                           return graph.load(conv.weights, {at[0], channel(at[1]), 0, 0});
                                         });
      shape[1] = whole.shape[1];
      return graph.add({whole.name, whole.dtype, shape, Conv{.input = input, .weights = weights, .bias = bias}});
    };
    const ValueId coarse = add_convolution(small, std::nullopt, [&](const Expr& channel) { return channel + start; });
    const ValueId fine = add_convolution(add_concat(graph, whole.name, parts), conv.bias, [&](const Expr& channel) {
      return select(less(channel, start), channel, channel + channels);
    });
    const Indices at = axis_variables(whole.shape);
    graph.values[id].definition =
        Compute{graph.load(fine, at) + graph.load(coarse, {at[0], at[1], floor_div(at[2], 2), floor_div(at[3], 2)})};
  }
}

}  // namespace saccade::graph

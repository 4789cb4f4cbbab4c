// Passes that rewrite a GEMM's weights.
#include <algorithm>
#include <cmath>
#include <limits>

#include "core/numeric.hpp"
#include "graph/passes/edit.hpp"
#include "graph/passes/filter_rounding.hpp"
#include "graph/passes/passes.hpp"

namespace saccade::graph {
namespace {

float largest_magnitude(const Tensor& tensor) {
  float largest = 0;
  for (const float x : tensor.floats()) largest = std::isnan(x) ? INFINITY : std::max(largest, std::abs(x));
  return largest;
}

void make_formula(Graph& graph, ValueId id, DType half) {
  Value value = graph[id];
  ValueId& weights = std::get<Conv>(value.definition).weights;
  // They are read for every pixel, so their width matters. But a quantised layer must round as its model does.
  constexpr float kLargestHalf = 65504;
  const bool is_quantised = graph[graph.as<Conv>(id)->input].quantisation.has_value();
  if (half != DType::Float32 && !is_quantised && largest_magnitude(*graph.constant(weights)) <= kLargestHalf) {
    weights = graph.add_constant(graph[weights].name, rounded_filters(*graph.constant(weights), half));
  }
  graph.values[id].definition = Compute{as_expression(graph, value)};
}

/// Joins neighbouring groups, with zeros between them, until each has whole tiles of filters and aligned channels.
void widen_groups(Graph& graph, ValueId id) {
  Conv conv = *graph.as<Conv>(id);
  Shape shape = graph[conv.weights].shape;
  const std::int64_t filters = shape[0] / conv.groups;
  const std::int64_t members = shape[1];
  const std::int64_t alignment = channel_alignment(graph[conv.input]);
  std::int64_t joined = 1;
  while (joined < conv.groups &&
         (conv.groups % joined != 0 || joined * filters % 32 != 0 || joined * members % alignment != 0)) {
    ++joined;
  }
  if (joined == 1) return;
  shape[1] *= joined;
  conv.weights = add_folded(graph, graph[conv.weights].name, graph[conv.weights].dtype, shape, [&](const Indices& at) {
    const Expr first_member = floor_mod(floor_div(at[0], filters), joined) * members;
    return graph.load(conv.weights, {at[0], at[1] - first_member, at[2], at[3]});
  });
  conv.groups /= joined;
  graph.values[id].definition = conv;
}

/// A tensor core takes 32 bytes of channels at a time, and a picture has three. So neighbouring pixels become channels:
/// along each axis either one stride's worth, or the whole window. Bytes have room for two strides' worth across.
void fold_pixels_into_channels(Graph& graph, ValueId id) {
  const Conv conv = *graph.as<Conv>(id);
  const Window& window = conv.window;
  const Shape filter = graph[conv.weights].shape;
  const auto taps_left = [&](int axis, std::int64_t folded) { return ceil_div(window.size[axis], folded); };
  const std::int64_t depth = 2 * channel_alignment(graph[conv.input]);
  Shape block;
  std::int64_t least_cost = std::numeric_limits<std::int64_t>::max();
  for (const std::int64_t down : {std::min(window.stride[0], window.size[0]), window.size[0]}) {
    for (const std::int64_t across : {std::min(window.stride[1], window.size[1]), window.size[1],
                                      std::min(window.stride[1] * depth / 16, window.size[1])}) {
      // Writing and reading a channel takes about as long as six taps.
      const std::int64_t cost =
          round_up(down * across * filter[1], depth) * (taps_left(0, down) * taps_left(1, across) + 6);
      if (cost < least_cost) std::tie(least_cost, block) = std::pair(cost, Shape{down, across, filter[1]});
    }
  }
  const std::int64_t channels = round_up(element_count(block), depth);
  const Shape out = graph[id].shape;
  Conv folded{.window = {.size = {taps_left(0, block[0]), taps_left(1, block[1])}}, .bias = conv.bias};
  const auto [down, across] = folded.window.size;
  if (across > 1) folded.window.dilation[1] = block[1] / window.stride[1];

  const Shape input_shape{out[0], channels, out[2] + down - 1, out[3] + (across - 1) * folded.window.dilation[1]};
  folded.input = graph.add_compute(graph[id].name + " (input)", graph[id].dtype, input_shape, [&](const Indices& at) {
    const Indices place = unravel(at[1], block);
    const auto source = [&](int axis) { return at[2 + axis] * window.stride[axis] + place[axis] - window.pad[axis]; };
    return select(less(place[0], block[0]), graph.load(conv.input, {at[0], place[2], source(0), source(1)}), 0.0F);
  });
  const Value& weights = graph[conv.weights];
  folded.weights =
      add_folded(graph, weights.name, weights.dtype, {filter[0], channels, down, across}, [&](const Indices& at) {
        const Indices place = unravel(at[1], block);
        const Indices source{at[0], place[2], at[2] * block[0] + place[0], at[3] * block[1] + place[1]};
        return select(less(place[0], block[0]), graph.load(conv.weights, source), 0.0F);
      });
  graph.values[id].definition = folded;
}

/// Where `relu` is a GEMM's ReLU and positive factors for each channel follow it, as calibration leaves them, the two
/// change places.
void scale_before_relu(Graph& graph, const Users& users, ValueId gemm, ValueId relu) {
  const Shape shape = graph[gemm].shape;
  const Expr x = graph.load(gemm, axis_variables(shape));
  if (body_of(graph, relu) != maximum(x, 0.0F) || users[relu].size() != 1) return;
  const ValueId scaled = users[relu][0];
  const Expr body = body_of(graph, scaled);
  const Expr y = graph.load(relu, x->arguments);
  if (!body || body->op != Op::Mul || graph[scaled].shape != shape || std::ranges::count(body->arguments, y) != 1)
    return;
  const int axis = gemm_of(graph, gemm)->channel_axis;
  const std::optional<ChannelMap> map =
      as_channel_map(body, y, axis, [&](ValueId term) { return graph.constant(term) != nullptr; });
  if (!map) return;
  const ValueId factors = add_folded(graph, graph[scaled].name, DType::Float32, {shape[axis]}, [&](const Indices& at) {
    return substitute(map->scale, Indices(shape.size(), at[0]));
  });
  if (!std::ranges::all_of(graph.constant(factors)->floats(), [](float factor) { return factor > 0; })) return;
  graph.values[relu].definition = Compute{x * map->scale};
  graph.values[scaled].definition = Compute{maximum(y, 0.0F)};
}

}  // namespace

void fold_into_weights(Graph& graph) {
  const Users users = users_of(graph);
  for (ValueId id = 0; id < std::ssize(users); ++id) {
    const std::optional<Gemm> gemm = gemm_of(graph, id);
    if (!gemm || !gemm->has_fixed_weights || users[id].size() != 1) continue;
    const ValueId user = users[id][0];
    const Shape shape = graph[id].shape;
    if (!body_of(graph, user) || graph[user].shape != shape || is_output(graph, user)) continue;
    if (graph[gemm->input].quantisation) scale_before_relu(graph, users, id, user);
    const Expr x = graph.load(id, axis_variables(shape));
    const std::optional<ChannelMap> map = as_channel_map(body_of(graph, user), x, gemm->channel_axis,
                                                         [&](ValueId term) { return graph.constant(term) != nullptr; });
    if (!map) continue;

    const auto by_channel = [&](const char* role, const Expr& formula) {
      return add_folded(graph, graph[id].name + role, DType::Float32, {shape[gemm->channel_axis]},
                        [&](const Indices& at) { return substitute(formula, Indices(shape.size(), at[0])); });
    };
    const Expr channel = x->arguments[gemm->channel_axis];
    const ValueId bias =
        by_channel(" (bias)", gemm->bias ? graph.load(*gemm->bias, {channel}) * map->scale + map->offset : map->offset);
    ValueId weights = gemm->weights;
    if (map->scale != Expr(1.0F)) {
      const ValueId scale = by_channel(" (scale)", map->scale);
      if (std::isinf(largest_magnitude(*graph.constant(scale)))) continue;
      weights = add_folded(graph, graph[weights].name, DType::Float32, graph[weights].shape, [&](const Indices& at) {
        return graph.load(weights, at) * graph.load(scale, {at[gemm->filter_axis]});
      });
    }
    graph.values[user].definition = with_weights(graph[id].definition, weights, bias);
  }
}

void absorb_padding(Graph& graph) {
  for (Value& value : graph.values) {
    auto* conv = std::get_if<Conv>(&value.definition);
    const Expr element = conv != nullptr ? copied_element(graph, conv->input) : Expr();
    if (!element || element->arguments.size() != 4) continue;
    const Shape& padded = graph[conv->input].shape;
    const Indices at = axis_variables(padded);
    Window window = conv->window;
    bool only_pads = true;
    for (int axis = 0; axis < 4; ++axis) {
      const std::int64_t before = integer_literal(at[axis] - element->arguments[axis]).value_or(-1);
      const std::int64_t growth = padded[axis] - graph[element->value].shape[axis];
      only_pads = only_pads && before >= 0 && before <= growth && (axis >= 2 || growth == 0);
      if (axis >= 2) window.pad[axis - 2] += before;
    }
    if (only_pads) std::tie(conv->input, conv->window) = std::pair(element->value, window);
  }
}

void reshape_convolutions(Graph& graph, DType half) {
  for (ValueId id = 0, end = graph.size(); id < end; ++id) {
    const auto* conv = graph.as<Conv>(id);
    if (conv == nullptr) continue;
    const Shape& filter = graph[conv->weights].shape;
    if (conv->groups > 1 && filter[1] == 1) {
      make_formula(graph, id, half);
    } else if (filter[0] == 1 && element_count(filter) <= 128) {
      make_formula(graph, id, DType::Float32);
    } else if (conv->groups > 1) {
      widen_groups(graph, id);
    } else if (filter[1] <= 4 && filter[2] * filter[3] > 1 && conv->window.dilation == Window().dilation) {
      fold_pixels_into_channels(graph, id);
    }
  }
}

}  // namespace saccade::graph

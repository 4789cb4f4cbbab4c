#include "graph/schedule/patterns.hpp"

#include <algorithm>
#include <cmath>

#include "graph/analysis/values.hpp"
#include "graph/interpreter.hpp"

namespace saccade::graph {
namespace {

constexpr int kChannelAxis = 3;

MapStep with_result_as_pixels(MapStep step, int channel_axis) {
  const int rank = step.result.rank();
  step.result = step.result.as_pixels(channel_axis);
  const Indices pixel = axis_variables(step.result.shape);
  Indices at(pixel.end() - rank, pixel.end());
  std::rotate(at.begin() + channel_axis, at.end() - 1, at.end());
  step.body = substitute(step.body, at);
  return step;
}

/// What a load reads, in the shape of the step's result.
std::optional<View> view_of(const MapStep& step, const Expr& element) {
  if (uses_bound_variable(element)) return std::nullopt;
  return step.operands[element->value].through(element->arguments, step.result.shape);
}

std::optional<View> aligned_pixels(const MapStep& step, const Expr& element) {
  std::optional<View> view = element->op == Op::Load ? view_of(step, element) : std::nullopt;
  if (!view || view->dtype != step.result.dtype || view->quantisation || !view->has_aligned_runs(kChannelAxis)) {
    return std::nullopt;
  }
  for (int axis = 0; axis < view->rank(); ++axis) {
    if (view->shape[axis] > 1 && view->strides[axis] <= 0) return std::nullopt;
  }
  return view;
}

/// The step as a formula of its part `main`.
std::optional<Formula> formula_of(const MapStep& step, const Expr& main) {
  const Expr placeholder = load(-1, DType::Float32, {});
  const Expr rest = rewrite(step.body, [&](const Expr& x) { return x == main ? placeholder : x; });
  if (rest->type != Scalar::Float || !reductions_in(rest).empty()) return std::nullopt;
  Formula formula;
  bool fits = true;
  formula.body = rewrite(rest, [&](const Expr& x) {
    if (x->op != Op::Load) return x;
    if (x == placeholder) return load(0, DType::Float32, {});
    const std::optional<View> view = x->type == Scalar::Float && fits ? view_of(step, x) : std::nullopt;
    fits = view && std::ssize(formula.operands) < kMostEpilogueOperands;
    if (!fits) return x;
    formula.operands.push_back(*view);
    return load(static_cast<ValueId>(formula.operands.size()), DType::Float32, {});
  });
  return fits && formula.body->free_variables.empty() ? std::optional(formula) : std::nullopt;
}

/// The sum in x, if x is a sum over the number of its terms.
Expr sum_in_mean(const Expr& x) {
  if (x->op != Op::Mul || x->arguments[0]->op != Op::ReduceSum) return {};
  const auto count = static_cast<float>(extent_of_reduction(x->arguments[0]));
  return x->arguments[1] == Expr(1 / count) ? x->arguments[0] : Expr();
}

bool is_mean_of(const Expr& x, const Expr& term, const Expr& along) {
  const Expr sum = sum_in_mean(x);
  return sum && is_reduction_of(sum, Op::ReduceSum, term, along);
}

/// The element and the epsilon, if x is (element - mean) / sqrt(variance + epsilon) along `channel`.
std::optional<std::pair<Expr, float>> as_standardized(const Expr& x, const Expr& channel) {
  if (x->op != Op::Div && x->op != Op::Mul) return std::nullopt;
  const Expr& deviation = x->arguments[0];
  Expr root = x->arguments[1];
  if (x->op == Op::Mul) {
    if (root->op != Op::Div || root->arguments[0] != Expr(1.0F)) return std::nullopt;
    root = Expr(root->arguments[1]);
  }
  if (deviation->op != Op::Sub || root->op != Op::Sqrt || root->arguments[0]->op != Op::Add) return std::nullopt;
  const std::vector<Expr>& terms = root->arguments[0]->arguments;
  const bool matches = terms[1]->op == Op::Literal && is_mean_of(terms[0], deviation * deviation, channel) &&
                       is_mean_of(deviation->arguments[1], deviation->arguments[0], channel);
  return matches ? std::optional(std::pair(deviation->arguments[0], terms[1]->real)) : std::nullopt;
}

/// The value of x for each channel. It loads only constants.
std::vector<float> by_channel(const Expr& x, const MapStep& step, const std::vector<Storage>& storages) {
  const auto contents = [&](ValueId operand) -> const Tensor& {
    return *storages[step.operands[operand].storage].contents;
  };
  const Expr stored = rewrite(x, [&](const Expr& node) {
    if (node->op != Op::Load) return node;
    const View& view = step.operands[node->value];
    const Expr position = dot(node->arguments, view.strides) + view.offset;
    const Expr element = load(node->value, node->dtype, unravel(position, contents(node->value).shape));
    return select(in_bounds(node->arguments, view.shape), element, convert(0, node->type));
  });
  const Shape shape{1, 1, 1, step.result.shape[kChannelAxis]};
  return interpret(stored, DType::Float32, shape, contents).floats();
}

/// The taps of a window, in the order of a reduction's variable.
Indices window_indices(const Sliding& sliding, const Expr& tap) {
  const Window& window = sliding.window;
  Indices at = axis_variables(sliding.step.result.shape);
  const Indices place = unravel(tap, {window.size[0], window.size[1]});
  for (int axis = 0; axis < 2; ++axis)
    at[1 + axis] = at[1 + axis] * window.stride[axis] + place[axis] - window.pad[axis];
  return at;
}

/// The step's only reduction, if that runs once over the window.
Expr reduction_over_window(const Sliding& sliding) {
  const std::vector<Expr> reductions = reductions_in(sliding.step.body);
  if (reductions.size() != 1 || extent_of_reduction(reductions[0]) != sliding.window.size[0] * sliding.window.size[1]) {
    return {};
  }
  const Indices& indices = loads_of(sliding.step.body, 0)[0]->arguments;
  return indices == window_indices(sliding, reductions[0]->arguments[1]) ? reductions[0] : Expr();
}

/// Makes `element` read operand 0, as pixels.
MapStep with_operand_as_pixels(MapStep step, const Expr& element, int channel_axis) {
  const int operand = element->value;
  step.operands[operand] = step.operands[operand].as_pixels(channel_axis);
  std::swap(step.operands[0], step.operands[operand]);
  step.body = rewrite(step.body, [&](const Expr& x) {
    if (x->op != Op::Load || (x->value != 0 && x->value != operand)) return x;
    Indices at = x->arguments;
    if (x->value == operand) std::rotate(at.begin() + channel_axis, at.begin() + channel_axis + 1, at.end());
    return load(operand - x->value, x->dtype, std::move(at));
  });
  return step;
}

}  // namespace

bool are_alike(const View& a, const View& b) {
  if (a.storage != b.storage || a.dtype != b.dtype || a.offset != b.offset || a.shape != b.shape) return false;
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (a.shape[axis] > 1 && a.strides[axis] != b.strides[axis]) return false;
  }
  return true;
}

std::optional<MapStep> writing_pixels(const MapStep& step, const View& pixels) {
  for (int axis = step.result.rank() - 1; axis >= 0 && step.result.rank() <= 4; --axis) {
    if (are_alike(step.result.as_pixels(axis), pixels)) return with_result_as_pixels(step, axis);
  }
  return std::nullopt;
}

std::optional<Mapped<Formula>> as_elementwise(const MapStep& step) {
  if (!reductions_in(step.body).empty()) return std::nullopt;
  for (const Expr& element : loads_in(step.body)) {
    const std::optional<View> input = aligned_pixels(step, element);
    if (!input) continue;
    std::optional<Formula> formula = formula_of(step, element);
    return formula ? std::optional(Mapped<Formula>{*input, *std::move(formula)}) : std::nullopt;
  }
  return std::nullopt;
}

std::optional<Mapped<LayerNorm>> as_layer_norm(const MapStep& step, const std::vector<Storage>& storages) {
  const Expr channel = variable(kChannelAxis, step.result.shape[kChannelAxis]);
  const auto is_constant = [&](ValueId operand) {
    return storages[step.operands[operand].storage].kind == Storage::Kind::Constant;
  };
  std::optional<Mapped<LayerNorm>> norm;
  visit(step.body, [&](const Expr& x) {
    const auto standardized = as_standardized(x, channel);
    if (!standardized) return;
    const std::optional<View> input = aligned_pixels(step, standardized->first);
    const std::optional<ChannelMap> map = as_channel_map(step.body, x, kChannelAxis, is_constant);
    if (!input || !map) return;
    norm = {*input,
            {standardized->second, by_channel(map->scale, step, storages), by_channel(map->offset, step, storages)}};
  });
  return norm;
}

std::optional<Sliding> as_sliding(const MapStep& step, int storage) {
  std::vector<Expr> loads = loads_in(step.body);
  std::erase_if(loads, [&](const Expr& x) { return step.operands[x->value].storage != storage; });
  if (loads.size() != 1 || step.result.rank() != 4 || loads[0]->arguments.size() != 4) return std::nullopt;
  const View& operand = step.operands[loads[0]->value];
  const int source_axis = operand.strides[1] == 1 && operand.shape[1] > 1 ? 1 : kChannelAxis;
  const Expr& channel = loads[0]->arguments[source_axis];
  if (channel->op != Op::Variable || uses_bound_variable(channel)) return std::nullopt;

  Sliding sliding{
      with_result_as_pixels(with_operand_as_pixels(step, loads[0], source_axis), static_cast<int>(channel->integer))};
  const Indices at = axis_variables(sliding.step.result.shape);
  const Indices indices = loads_of(sliding.step.body, 0)[0]->arguments;
  const Shape& shape = sliding.step.operands[0].shape;
  if (indices[0] != at[0] || shape[0] != sliding.step.result.shape[0] || shape[kChannelAxis] != extent_of(channel))
    return std::nullopt;
  for (int axis = 0; axis < 2; ++axis) {
    Window& window = sliding.window;
    window.stride[axis] = std::max<std::int64_t>(least_step(indices[1 + axis], at[1 + axis]), 1);
    const Expr shift = indices[1 + axis] - at[1 + axis] * window.stride[axis];
    const bool follows_pixel = !shift->free_variables.empty() && shift->free_variables[0] < kFirstBoundVariable;
    if (follows_pixel || !loads_in(shift).empty() || shift->range.low > 0) return std::nullopt;
    window.pad[axis] = -shift->range.low;
    window.size[axis] = shift->range.high - shift->range.low + 1;
  }
  return sliding;
}

bool is_max_pool(const Sliding& sliding) {
  const Expr& body = sliding.step.body;
  if (body->op != Op::ReduceMax || reduction_over_window(sliding) != body) return false;
  const Expr element = loads_of(body, 0)[0];
  return body->arguments[0] ==
         select(in_bounds(element->arguments, sliding.step.operands[0].shape), element, -INFINITY);
}

std::optional<PyramidStep> as_pyramid(const MapStep& step) {
  if (step.body->op != Op::ReduceMax || step.operands.size() != 1) return std::nullopt;
  const std::optional<Sliding> sliding = as_sliding(step, step.operands[0].storage);
  if (!sliding || !is_max_pool(*sliding)) return std::nullopt;
  const View& input = sliding->step.operands[0];
  const View& result = sliding->step.result;
  const std::int64_t reach = sliding->window.pad[0];
  const bool is_centred = sliding->window == Window{.size = {2 * reach + 1, 2 * reach + 1}, .pad = {reach, reach}};
  if (!is_centred || result.shape != input.shape || result.dtype != input.dtype ||
      result.quantisation != input.quantisation || !input.has_aligned_runs(kChannelAxis) ||
      !result.has_aligned_runs(kChannelAxis)) {
    return std::nullopt;
  }
  return PyramidStep{input, {{result, reach}}};
}

std::optional<Depthwise> as_depthwise(const MapStep& step) {
  const std::vector<Expr> reductions = reductions_in(step.body);
  if (reductions.size() != 1 || reductions[0]->op != Op::ReduceSum) return std::nullopt;
  const Expr& term = reductions[0]->arguments[0];
  if (term->op != Op::Mul || term->arguments[0]->op != Op::Load || term->arguments[1]->op != Op::Load)
    return std::nullopt;
  const std::optional<Sliding> sliding = as_sliding(step, step.operands[term->arguments[0]->value].storage);
  const Expr sum = sliding ? reduction_over_window(*sliding) : Expr();
  if (!sum || sliding->window.stride[0] != sliding->window.stride[1]) return std::nullopt;

  const MapStep& pixels = sliding->step;
  const Expr& weight = sum->arguments[0]->arguments[1];
  const Shape filter{1, sliding->window.size[0], sliding->window.size[1], pixels.result.shape[kChannelAxis]};
  const Indices place = axis_variables(filter);
  const Indices at = substitute(weight, sum->arguments[1], place[1] * filter[2] + place[2])->arguments;
  const std::optional<Formula> epilogue = formula_of(pixels, sum);
  const auto follows_channel = [](const View& view) {
    return view.strides[0] == 0 && view.strides[1] == 0 && view.strides[2] == 0 && !view.quantisation;
  };
  if (weight->free_variables.size() != 2 || weight->free_variables[0] != kChannelAxis || !epilogue ||
      !std::ranges::all_of(epilogue->operands, follows_channel)) {
    return std::nullopt;
  }
  const std::optional<View> weights = pixels.operands[weight->value].through(at, filter);
  if (!weights) return std::nullopt;
  return Depthwise{pixels.operands[0], pixels.result, *weights, sliding->window, *epilogue};
}

std::optional<View> as_means_of(const MapStep& step, const View& pixels) {
  const Expr sum = sum_in_mean(step.body);
  const Shape& shape = pixels.shape;
  if (!sum || sum->arguments[0]->op != Op::Load || extent_of_reduction(sum) != shape[1] * shape[2] ||
      element_count(step.result.shape) != shape[0] * shape[3] || step.result.shape[0] != shape[0]) {
    return std::nullopt;
  }
  const auto axis =
      std::find(step.result.shape.begin() + 1, step.result.shape.end(), shape[3]) - step.result.shape.begin();
  if (axis == step.result.rank() || step.result.strides[axis] != 1) return std::nullopt;
  const Expr& element = sum->arguments[0];
  const View& source = step.operands[element->value];
  const Indices at = axis_variables(step.result.shape);
  const Indices place = unravel(sum->arguments[1], {shape[1], shape[2]});
  if (source.storage != pixels.storage || in_bounds(element->arguments, source.shape) != Expr(true) ||
      dot(element->arguments, source.strides) + source.offset !=
          dot({at[0], place[0], place[1], at[axis]}, pixels.strides) + pixels.offset) {
    return std::nullopt;
  }
  return View{
      step.result.storage, step.result.dtype, {shape[0], shape[3]}, {step.result.strides[0], 1}, step.result.offset};
}

}  // namespace saccade::graph

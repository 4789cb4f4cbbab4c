#include "graph/graph.hpp"

#include <algorithm>
#include <span>

#include "core/error.hpp"
#include "core/overloaded.hpp"

namespace saccade::graph {
namespace {

Expr bias_at(const Graph& graph, const std::optional<ValueId>& bias, const Expr& channel) {
  return bias ? graph.load(*bias, {channel}) : Expr(0.0F);
}

Expr conv_expression(const Graph& graph, const Conv& conv, const Indices& at) {
  const Shape& filter = graph[conv.weights].shape;
  const Expr first_channel = floor_div(at[1], filter[0] / conv.groups) * filter[1];
  const Window& window = conv.window;
  return reduce(Op::ReduceSum, {filter[2], filter[3], filter[1]}, [&](const Indices& tap) {
    const auto source = [&](int axis) {
      return at[2 + axis] * window.stride[axis] + tap[axis] * window.dilation[axis] - window.pad[axis];
    };
    return graph.load(conv.input, {at[0], first_channel + tap[2], source(0), source(1)}) *
           graph.load(conv.weights, {at[1], tap[2], tap[0], tap[1]});
  });
}

Expr matmul_expression(const Graph& graph, const MatMul& matmul, const Indices& at) {
  return reduce(Op::ReduceSum, graph[matmul.a].shape.back(), [&](const Expr& k) {
    Indices in_a = at;
    in_a.back() = k;
    Indices in_b(at.end() - std::ssize(graph[matmul.b].shape), at.end());
    in_b[in_b.size() - 2] = k;
    return graph.load(matmul.a, in_a) * graph.load(matmul.b, in_b);
  });
}

/// Halves the list of parts, so that the expression's depth grows with the logarithm of their number.
Expr concat_expression(const Graph& graph, std::span<const ValueId> parts, int axis, Indices at) {
  if (parts.size() == 1) return graph.load(parts[0], std::move(at));
  const std::span<const ValueId> front = parts.first(parts.size() / 2);
  std::int64_t boundary = 0;
  for (const ValueId part : front) boundary += graph[part].shape[axis];
  Indices behind = at;
  behind[axis] = at[axis] - boundary;
  return select(less(at[axis], boundary), concat_expression(graph, front, axis, at),
                concat_expression(graph, parts.subspan(front.size()), axis, behind));
}

}  // namespace

ValueId Graph::add(Value value) {
  values.push_back(std::move(value));
  return size() - 1;
}

ValueId Graph::add_constant(std::string name, Tensor tensor) {
  auto shared = std::make_shared<const Tensor>(std::move(tensor));
  return add({std::move(name), shared->dtype, shared->shape, Constant{shared}});
}

ValueId Graph::add_compute(std::string name, DType dtype, Shape shape,
                           const std::function<Expr(const Indices&)>& body) {
  Compute compute{cast(body(axis_variables(shape)), dtype)};
  return add({std::move(name), dtype, std::move(shape), std::move(compute)});
}

Expr Graph::load(ValueId id, Indices indices) const {
  const Value& value = values[id];
  if (indices.size() != value.shape.size()) {
    fail("{} has the shape {}, but is read with {} indices", value.name, to_string(value.shape), indices.size());
  }
  Expr element = graph::load(id, value.dtype, std::move(indices));
  if (in_bounds(element->arguments, value.shape) == Expr(false) || element_count(value.shape) == 0) {
    return convert(0, element->type);
  }
  const Tensor* tensor = constant(id);
  if (tensor == nullptr ||
      !std::ranges::all_of(element->arguments, [](const Expr& i) { return i->op == Op::Literal; })) {
    return element;
  }
  const std::int64_t position = dot(element->arguments, dense_strides(value.shape))->integer;
  return is_float(value.dtype) ? Expr(tensor->float_at(position))
                               : convert(tensor->integer_at(position), element->type);
}

const Tensor* Graph::constant(ValueId id) const {
  const auto* constant = as<Constant>(id);
  return constant != nullptr ? constant->tensor.get() : nullptr;
}

void for_each_operand(Definition& definition, const std::function<void(ValueId&)>& visitor) {
  const Overloaded one{[&](ValueId& id) { visitor(id); },
                       [&](std::optional<ValueId>& id) {
                         if (id) visitor(*id);
                       }};
  const auto each = [&](auto&... ids) { (one(ids), ...); };
  std::visit(
      Overloaded{[](Input&) {}, [](Constant&) {},
                 [&](Compute& compute) {
                   compute.body = rewrite(compute.body, [&](const Expr& x) {
                     if (x->op != Op::Load) return x;
                     ValueId id = x->value;
                     visitor(id);
                     return id == x->value ? x : load(id, x->dtype, x->arguments);
                   });
                 },
                 [&](Conv& conv) { each(conv.input, conv.weights, conv.bias); },
                 [&](MatMul& matmul) { each(matmul.a, matmul.b, matmul.bias); },
                 [&](Attention& attention) { each(attention.query, attention.key, attention.value, attention.bias); },
                 [&](Concat& concat) { std::ranges::for_each(concat.parts, visitor); },
                 [&](ArgSort& sort) { each(sort.keys); },
                 [&](Suppress& nms) { each(nms.boxes, nms.scores, nms.iou_threshold_input); },
                 [&](Scatter& scatter) { each(scatter.base, scatter.positions, scatter.updates); }},
      definition);
}

std::vector<ValueId> operands_of(const Definition& definition) {
  std::vector<ValueId> operands;
  Definition copy = definition;
  for_each_operand(copy, [&](const ValueId id) {
    if (std::ranges::find(operands, id) == operands.end()) operands.push_back(id);
  });
  return operands;
}

Expr as_expression(const Graph& graph, const Value& value) {
  const Indices at = axis_variables(value.shape);
  return std::visit(
      Overloaded{[&](const Conv& conv) { return conv_expression(graph, conv, at) + bias_at(graph, conv.bias, at[1]); },
                 [&](const MatMul& matmul) {
                   return matmul_expression(graph, matmul, at) + bias_at(graph, matmul.bias, at.back());
                 },
                 [&](const Concat& concat) { return concat_expression(graph, concat.parts, concat.axis, at); },
                 [](const auto&) { return Expr(); }},
      value.definition);
}

std::string to_string(const Graph& graph) {
  static constexpr std::array kKinds{"input",     "constant", "compute",  "conv",     "matmul",
                                     "attention", "concat",   "arg_sort", "suppress", "scatter"};
  static_assert(kKinds.size() == std::variant_size_v<Definition>);
  std::string text;
  for (ValueId id = 0; id < graph.size(); ++id) {
    const Value& value = graph[id];
    text += fmt::format("%{} {}{}", id, name_of(value.dtype), to_string(value.shape));
    if (const std::optional<Quantisation>& type = value.quantisation) {
      text += fmt::format(" as {} * ({} - {})", type->scale, name_of(type->code), type->zero);
    }
    text += " = ";
    if (const auto* compute = graph.as<Compute>(id)) {
      text += to_string(compute->body);
    } else {
      text += kKinds.at(value.definition.index());
      for (const ValueId operand : operands_of(value.definition)) text += fmt::format(" %{}", operand);
    }
    text += fmt::format("  # {}\n", value.name);
  }
  for (const Output& output : graph.outputs) text += fmt::format("output {} = %{}\n", output.name, output.value);
  return text;
}

}  // namespace saccade::graph
